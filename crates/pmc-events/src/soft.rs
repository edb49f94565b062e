//! The software events that FreeBSD or Linux has as shipped. The kernel says which it has now.

/// A software event's name, its other names, and what it counts.
pub(crate) struct Known {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub description: &'static str,
}

const fn event(
    name: &'static str,
    aliases: &'static [&'static str],
    description: &'static str,
) -> Known {
    Known { name, aliases, description }
}

pub(crate) const KNOWN: &[Known] = &[
    event("PAGE_FAULT.ALL", &["page-faults", "faults"], "Page faults"),
    event("PAGE_FAULT.READ", &[], "Page faults on a read"),
    event("PAGE_FAULT.WRITE", &[], "Page faults on a write"),
    event("PAGE_FAULT.MINOR", &["minor-faults"], "Page faults served from memory"),
    event("PAGE_FAULT.MAJOR", &["major-faults"], "Page faults that waited for I/O"),
    event(
        "CLOCK.HARD",
        &[],
        "Ticks of the system clock (kern.hz; on Linux 1000 per second of CPU time)",
    ),
    event("CLOCK.STAT", &[], "Ticks of the statistics clock (on Linux 127 per second of CPU time)"),
    event("CLOCK.PROF", &[], "Ticks of the profiling clock (on Linux 8128 per second of CPU time)"),
    event("CPU_TIME", &["task-clock", "cpu-clock"], "Nanoseconds on a CPU"),
    event("CONTEXT_SWITCHES", &["cs"], "Context switches"),
    event("CPU_MIGRATIONS", &["migrations"], "Moves of a thread to another CPU"),
    event("LOCK.FAILED", &[], "Attempts to take a kernel lock that was held"),
    event("INTR.ALL", &[], "Runs of a device's interrupt handler"),
    event("INTR.ITHREAD", &[], "Interrupts that a handler passed on to its thread"),
    event("INTR.FILTER", &[], "Interrupts that a handler dealt with at once"),
    event("INTR.STRAY", &[], "Interrupts that a handler did not recognise"),
    event("INTR.SCHEDULE", &[], "Wake-ups of an idle interrupt thread"),
    event("INTR.WAITING", &[], "Interrupts whose thread was still waiting for a CPU"),
];
