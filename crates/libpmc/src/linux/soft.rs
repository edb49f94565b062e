//! The perf events behind each software event, and behind the TSC.

use std::{fs, io};

use perf_event_open_sys::bindings as sys;
use pmc_abi::{Caps, Class, EVENT_SOFT_FIRST};
use pmc_events::Event;

use super::events::NANOSECONDS;
use super::perf::{Config, is_denial};
use super::usage::Figure;
use crate::{Error, ErrorKind, Result};

const TRACEFS: &str = "/sys/kernel/tracing";

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// A software event that happens in both rings.
    Faults(u32, Figure),
    /// One that happens only in the kernel.
    Scheduler(u32, Option<Figure>),
    /// CPU time, in ticks of this many per second.
    Clock(u64),
    /// The page-fault tracepoints, with a filter on the x86's error code.
    FilteredFaults(&'static str),
    Tracepoint(&'static str, Option<&'static str>),
}

/// An event's code is its place here, so new ones go at the end.
const SOFT: &[(&str, Kind)] = &[
    ("PAGE_FAULT.ALL", Kind::Faults(sys::PERF_COUNT_SW_PAGE_FAULTS, Figure::Faults)),
    // Bit 1 is a write, and bit 4 an instruction fetch.
    ("PAGE_FAULT.READ", Kind::FilteredFaults("!(error_code & 18)")),
    ("PAGE_FAULT.WRITE", Kind::FilteredFaults("error_code & 2")),
    ("PAGE_FAULT.MINOR", Kind::Faults(sys::PERF_COUNT_SW_PAGE_FAULTS_MIN, Figure::MinorFaults)),
    ("PAGE_FAULT.MAJOR", Kind::Faults(sys::PERF_COUNT_SW_PAGE_FAULTS_MAJ, Figure::MajorFaults)),
    ("CLOCK.HARD", Kind::Clock(1000)),
    ("CLOCK.STAT", Kind::Clock(127)),
    ("CLOCK.PROF", Kind::Clock(8128)),
    ("CPU_TIME", Kind::Clock(NANOSECONDS)),
    (
        "CONTEXT_SWITCHES",
        Kind::Scheduler(sys::PERF_COUNT_SW_CONTEXT_SWITCHES, Some(Figure::Switches)),
    ),
    ("CPU_MIGRATIONS", Kind::Scheduler(sys::PERF_COUNT_SW_CPU_MIGRATIONS, None)),
    ("LOCK.FAILED", Kind::Tracepoint("lock/contention_begin", None)),
    ("INTR.ALL", Kind::Tracepoint("irq/irq_handler_exit", None)),
    // A handler returns IRQ_NONE, IRQ_HANDLED or IRQ_WAKE_THREAD.
    ("INTR.ITHREAD", Kind::Tracepoint("irq/irq_handler_exit", Some("ret & 2"))),
    ("INTR.FILTER", Kind::Tracepoint("irq/irq_handler_exit", Some("ret == 1"))),
    ("INTR.STRAY", Kind::Tracepoint("irq/irq_handler_exit", Some("ret == 0"))),
];

pub(super) fn soft_events() -> Vec<(String, u32)> {
    SOFT.iter().map(|(name, _)| (*name).to_owned()).zip(EVENT_SOFT_FIRST..).collect()
}

pub(super) fn kind_of(event: &Event) -> Option<Kind> {
    let entry = SOFT.get(event.code.wrapping_sub(EVENT_SOFT_FIRST) as usize);
    entry.map(|entry| entry.1).filter(|_| event.class == Class::SOFT)
}

/// A clock's ticks per second.
pub(super) fn clock_rate(event: &Event) -> Option<u64> {
    if let Some(Kind::Clock(rate)) = kind_of(event) { Some(rate) } else { None }
}

pub(super) fn soft_configs(kind: Kind, caps: Caps, cpu: Option<u32>) -> Result<Vec<Config>> {
    let rings = caps.rings();
    let software = |config: u32| Config::new(sys::PERF_TYPE_SOFTWARE, config.into());
    match kind {
        Kind::Faults(config, _) => Ok(vec![Config { rings, ..software(config) }]),
        Kind::FilteredFaults(filter) => [
            (Caps::USER, "exceptions/page_fault_user"),
            (Caps::SYSTEM, "exceptions/page_fault_kernel"),
        ]
        .into_iter()
        .filter(|&(ring, _)| rings.contains(ring))
        .map(|(_, name)| tracepoint(name, Some(filter)))
        .collect(),
        _ if rings != Caps::USER | Caps::SYSTEM => {
            let qualifier = if rings == Caps::USER { "usr" } else { "os" };
            let message = format!(
                "Linux cannot honour the qualifier \"{qualifier}\" for this event; leave it out"
            );
            Err(Error::new(ErrorKind::Unsupported, message))
        }
        Kind::Scheduler(config, _) => Ok(vec![software(config)]),
        Kind::Clock(_) if cpu.is_some() => Ok(vec![software(sys::PERF_COUNT_SW_CPU_CLOCK)]),
        Kind::Clock(_) => Ok(vec![software(sys::PERF_COUNT_SW_TASK_CLOCK)]),
        Kind::Tracepoint(name, filter) => Ok(vec![tracepoint(name, filter)?]),
    }
}

fn read_number(path: &str) -> io::Result<u32> {
    fs::read_to_string(path)?.trim().parse().map_err(io::Error::other)
}

fn tracepoint(name: &str, filter: Option<&'static str>) -> Result<Config> {
    let id = read_number(&format!("{TRACEFS}/events/{name}/id")).map_err(|cause| {
        let (kind, why) = if is_denial(&cause) {
            (ErrorKind::Denied, format!("this user may not read {TRACEFS}; run as root"))
        } else if fs::exists(format!("{TRACEFS}/events")).unwrap_or(false) {
            (ErrorKind::Unavailable, "this kernel does not have it".to_owned())
        } else {
            (
                ErrorKind::Unavailable,
                format!(
                    "tracefs is not mounted; as root, run `mount -t tracefs tracefs {TRACEFS}`"
                ),
            )
        };
        Error::new(kind, format!("it needs the tracepoint {name}, and {why}"))
    })?;
    Ok(Config { filter, ..Config::new(sys::PERF_TYPE_TRACEPOINT, id.into()) })
}

pub(super) fn tsc_config() -> Result<Config> {
    let pmu = read_number("/sys/bus/event_source/devices/msr/type").map_err(|_| {
        Error::new(
            ErrorKind::Unavailable,
            "this kernel has no \"msr\" PMU to read the TSC with; try CPU_TIME",
        )
    })?;
    Ok(Config::new(pmu, 0))
}
