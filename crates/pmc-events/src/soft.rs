//! The software events that FreeBSD or Linux has as shipped. The kernel says which it has now.

/// A software event's name, its other names, and what it counts.
type Known = (&'static str, &'static [&'static str], &'static str);

pub(crate) const KNOWN: &[Known] = &[
    ("PAGE_FAULT.ALL", &["page-faults", "faults"], "Page faults"),
    ("PAGE_FAULT.READ", &[], "Page faults on a read"),
    ("PAGE_FAULT.WRITE", &[], "Page faults on a write"),
    ("PAGE_FAULT.MINOR", &["minor-faults"], "Page faults served from memory"),
    ("PAGE_FAULT.MAJOR", &["major-faults"], "Page faults that waited for I/O"),
    (
        "CLOCK.HARD",
        &[],
        "Ticks of the system clock (kern.hz; on Linux 1000 per second of CPU time)",
    ),
    ("CLOCK.STAT", &[], "Ticks of the statistics clock (on Linux 127 per second of CPU time)"),
    ("CLOCK.PROF", &[], "Ticks of the profiling clock (on Linux 8128 per second of CPU time)"),
    ("CPU_TIME", &["task-clock", "cpu-clock"], "Nanoseconds on a CPU"),
    ("CONTEXT_SWITCHES", &["cs"], "Context switches"),
    ("CPU_MIGRATIONS", &["migrations"], "Moves of a thread to another CPU"),
    ("LOCK.FAILED", &[], "Attempts to take a kernel lock that was held"),
    ("INTR.ALL", &[], "Runs of a device's interrupt handler"),
    ("INTR.ITHREAD", &[], "Interrupts that a handler passed on to its thread"),
    ("INTR.FILTER", &[], "Interrupts that a handler dealt with at once"),
    ("INTR.STRAY", &[], "Interrupts that a handler did not recognise"),
    ("INTR.SCHEDULE", &[], "Wake-ups of an idle interrupt thread"),
    ("INTR.WAITING", &[], "Interrupts whose thread was still waiting for a CPU"),
];
