//! Getting a counter from the library for what the command line wants.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use libpmc::{Counter, ErrorKind, Flags, Machine, Mode, Pmc, Request};
use pmc_cli::{Context, Failure, Result, Status, check_cpu};

use crate::options::{Options, Scope, Wanted};

pub fn request(wanted: &Wanted, options: &Options) -> Request {
    let mode = match (&wanted.scope, wanted.period) {
        (Scope::Process, None) => Mode::ProcessCounting,
        (Scope::Process, Some(_)) => Mode::ProcessSampling,
        (Scope::System(_), None) => Mode::SystemCounting,
        (Scope::System(_), Some(_)) => Mode::SystemSampling,
    };
    let logs =
        mode.is_sampling() || wanted.flags.intersects(Flags::LOG_PROCEXIT | Flags::LOG_PROCCSW);
    Request::new(&wanted.event, mode)
        .flags(wanted.flags)
        .count(wanted.period.unwrap_or(0))
        .multiplex(options.multiplex && !logs)
}

fn explain(result: libpmc::Result<Counter>, what: &str) -> Result<Counter> {
    match result {
        Err(error) if error.kind() == ErrorKind::NoFreeRow => Err(Failure::new(
            Status::System,
            format!(
                "{what}: {error}; with --multiplex, up to 64 events that log nothing take turns"
            ),
        )),
        result => result.context(what),
    }
}

/// A counter on each of `cpus`, and whether some lack the event. Energy gets one for
/// each package.
pub fn allocate_on_cpus(
    pmc: &Pmc,
    request: &Request,
    cpus: BTreeSet<u32>,
    what: &str,
) -> Result<(Vec<(u32, Counter)>, bool)> {
    let (mut counters, mut lacking) = (Vec::new(), None);
    for cpu in cpus {
        match pmc.allocate(&request.clone().cpu(cpu)) {
            Err(error) if error.kind() == ErrorKind::AlreadyAttached && !counters.is_empty() => {}
            Err(error) if error.kind() == ErrorKind::CpuOffline && is_online(pmc, cpu) => {
                lacking = Some(error);
            }
            result => counters.push((cpu, explain(result, what)?)),
        }
    }
    match lacking {
        Some(error) if counters.is_empty() => {
            Err(Failure::new(Status::Unavailable, format!("{what}: {error}")))
        }
        _ => Ok((counters, lacking.is_some())),
    }
}

fn is_online(pmc: &Pmc, cpu: u32) -> bool {
    pmc.machine().active_cpus.contains(&cpu)
}

pub fn cpus(machine: &Machine, ranges: Option<&[RangeInclusive<u32>]>) -> Result<BTreeSet<u32>> {
    match ranges {
        None => Ok(machine.active_cpus.iter().copied().collect()),
        Some(ranges) => ranges
            .iter()
            .cloned()
            .flatten()
            .map(|cpu| check_cpu(machine, cpu).map(|()| cpu))
            .collect(),
    }
}

/// If someone else counts one of `pids` on the row that we get, this holds that row and takes the next.
pub fn allocate_attached(
    pmc: &Pmc,
    request: &Request,
    pids: &[i32],
    what: &str,
) -> Result<Counter> {
    let (mut held, mut counter) = (Vec::new(), explain(pmc.allocate(request), what)?);
    'row: loop {
        let mut attached = false;
        for &pid in pids {
            match counter.attach(pid) {
                Ok(()) => attached = true,
                // It has exited since it was found, or came along as another's descendant.
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::NoProcess | ErrorKind::AlreadyAttached
                    ) => {}
                Err(error) => {
                    if error.kind() == ErrorKind::Busy
                        && let Ok(next) = pmc.allocate(request)
                    {
                        held.push(std::mem::replace(&mut counter, next));
                        continue 'row;
                    }
                    return Err(error).context(format_args!("{what} in process {pid}"));
                }
            }
        }
        return match pids {
            [pid, ..] if !attached => Err(Failure::new(
                Status::Data,
                format!("{what} in process {pid}: there is no such process"),
            )),
            _ => Ok(counter),
        };
    }
}
