//! The perf events behind each software event, and behind the TSC.

use perf_event_open_sys::bindings as sys;
use pmc_abi::{Caps, Class, EVENT_SOFT_FIRST};
use pmc_events::Event;

use super::directory::Pmu;
use super::tracepoint;
use crate::linux::sys::NANOSECONDS;
use crate::linux::sys::perf::Config;
use crate::linux::target::usage::UsageField;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// A software event that happens in both rings.
    Faults(u32, UsageField),
    /// One that happens only in the kernel.
    Scheduler(u32, Option<UsageField>),
    /// CPU time, in ticks of this many per second.
    Clock(u64),
    /// The page-fault tracepoints, with a filter on the x86's error code.
    FilteredFaults(&'static str),
    Tracepoint(&'static str, Option<&'static str>),
}

/// An event's code is its place here, so new ones go at the end.
const SOFT: &[(&str, Kind)] = &[
    ("PAGE_FAULT.ALL", Kind::Faults(sys::PERF_COUNT_SW_PAGE_FAULTS, UsageField::Faults)),
    // Bit 1 is a write, and bit 4 an instruction fetch.
    ("PAGE_FAULT.READ", Kind::FilteredFaults("!(error_code & 18)")),
    ("PAGE_FAULT.WRITE", Kind::FilteredFaults("error_code & 2")),
    ("PAGE_FAULT.MINOR", Kind::Faults(sys::PERF_COUNT_SW_PAGE_FAULTS_MIN, UsageField::MinorFaults)),
    ("PAGE_FAULT.MAJOR", Kind::Faults(sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ, UsageField::MajorFaults)),
    ("CLOCK.HARD", Kind::Clock(1000)),
    ("CLOCK.STAT", Kind::Clock(127)),
    ("CLOCK.PROF", Kind::Clock(8128)),
    ("CPU_TIME", Kind::Clock(NANOSECONDS)),
    (
        "CONTEXT_SWITCHES",
        Kind::Scheduler(sys::PERF_COUNT_SW_CONTEXT_SWITCHES, Some(UsageField::Switches)),
    ),
    ("CPU_MIGRATIONS", Kind::Scheduler(sys::PERF_COUNT_SW_CPU_MIGRATIONS, None)),
    ("LOCK.FAILED", Kind::Tracepoint("lock:contention_begin", None)),
    ("INTR.ALL", Kind::Tracepoint("irq:irq_handler_exit", None)),
    // A handler returns IRQ_NONE, IRQ_HANDLED or IRQ_WAKE_THREAD.
    ("INTR.ITHREAD", Kind::Tracepoint("irq:irq_handler_exit", Some("ret & 2"))),
    ("INTR.FILTER", Kind::Tracepoint("irq:irq_handler_exit", Some("ret == 1"))),
    ("INTR.STRAY", Kind::Tracepoint("irq:irq_handler_exit", Some("ret == 0"))),
];

pub(crate) fn soft_events() -> Vec<(String, u32)> {
    SOFT.iter().map(|(name, _)| (*name).to_owned()).zip(EVENT_SOFT_FIRST..).collect()
}

pub(crate) fn kind_of(event: &Event) -> Option<Kind> {
    let entry = SOFT.get(event.code.wrapping_sub(EVENT_SOFT_FIRST) as usize);
    entry.map(|entry| entry.1).filter(|_| event.class == Class::SOFT)
}

/// A clock's ticks per second.
pub(crate) fn clock_rate(event: &Event) -> Option<u64> {
    if let Some(Kind::Clock(rate)) = kind_of(event) { Some(rate) } else { None }
}

pub(crate) fn soft_configs(kind: Kind, caps: Caps, cpu: Option<u32>) -> Result<Vec<Config>> {
    let rings = caps.rings();
    let software = |config: u32| Config::new(sys::PERF_TYPE_SOFTWARE, config.into());
    if !matches!(kind, Kind::Faults(..) | Kind::FilteredFaults(_)) {
        check_both_rings(caps)?;
    }
    match kind {
        Kind::Faults(config, _) => Ok(vec![Config { rings, ..software(config) }]),
        Kind::FilteredFaults(filter) => [
            (Caps::USER, "exceptions:page_fault_user"),
            (Caps::SYSTEM, "exceptions:page_fault_kernel"),
        ]
        .into_iter()
        .filter(|&(ring, _)| rings.contains(ring))
        .map(|(_, name)| tracepoint(name, Some(filter)))
        .collect(),
        Kind::Scheduler(config, _) => Ok(vec![software(config)]),
        Kind::Clock(_) if cpu.is_some() => Ok(vec![software(sys::PERF_COUNT_SW_CPU_CLOCK)]),
        Kind::Clock(_) => Ok(vec![software(sys::PERF_COUNT_SW_TASK_CLOCK)]),
        Kind::Tracepoint(name, filter) => Ok(vec![tracepoint(name, filter)?]),
    }
}

fn tracepoint(name: &str, filter: Option<&'static str>) -> Result<Config> {
    Ok(Config { filter, ..tracepoint::config(name, ErrorKind::Unavailable)? })
}

/// Refuses `usr` or `os` for an event that Linux does not count by ring.
pub(super) fn check_both_rings(caps: Caps) -> Result<()> {
    let qualifier = match caps.rings() {
        Caps::USER => "usr",
        Caps::SYSTEM => "os",
        _ => return Ok(()),
    };
    let why = format!("Linux cannot honour the qualifier \"{qualifier}\" for this event");
    Err(Error::unsupported(why, "leave it out"))
}

pub(crate) fn tsc_config() -> Result<Config> {
    let why = "this kernel has no \"msr\" PMU to read the TSC with";
    let missing = || Error::new(ErrorKind::Unavailable, why).with_remedy("try CPU_TIME");
    Pmu::open("msr").map(|pmu| Config::new(pmu.number, 0)).ok_or_else(missing)
}
