//! The counters of a run. Each that counts is a column of the table.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use libpmc::{Class, Counter, ErrorKind, Flags, Machine, Mode, Pmc, Reading, Request};
use pmc_cli::{Context, Failure, Result, Status, check_cpu};

use crate::options::{Options, Scope, Wanted};

pub struct Column {
    /// `p/EVENT` or `s/00/EVENT`.
    pub heading: String,
    pub event: String,
    pub counter: Counter,
    cumulative: bool,
    /// The reading that the next figure is measured from, unless that is zero.
    base: Option<Reading>,
}

impl Column {
    /// Whether it samples user mode alone, though its event does not say so.
    pub fn misses_kernel_samples(&self) -> bool {
        self.counter.id().mode().is_sampling()
            && !self.event.to_ascii_lowercase().split(',').any(|part| part.trim() == "usr")
            && self
                .counter
                .read()
                .is_ok_and(|reading| reading.source == libpmc::Source::UserModeOnly)
    }

    /// Its event, with the qualifier that the system has imposed.
    pub fn name_in_log(&self) -> String {
        format!("{}{}", self.event, if self.misses_kernel_samples() { ",usr" } else { "" })
    }

    /// Gives the TSC in system mode a zero, since it has none of its own.
    pub fn zero(&mut self) -> Result<()> {
        if self.counter.id().class() == Class::TSC {
            self.base = Some(self.read()?);
        }
        Ok(())
    }

    /// The figure for the next line.
    pub fn next_figure(&mut self) -> Result<Reading> {
        let reading = self.read()?;
        let figure = self.base.map_or(reading, |base| reading.since(&base));
        if !self.cumulative {
            self.base = Some(reading);
        }
        Ok(figure)
    }

    fn read(&self) -> Result<Reading> {
        self.counter.read().context(format_args!("cannot read {}", self.heading))
    }
}

/// Allocates the counters, and attaches those in process mode to `pids`.
pub fn allocate(pmc: &Pmc, options: &Options, pids: &[i32]) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for wanted in &options.events {
        let verb = if wanted.period.is_some() { "sample" } else { "count" };
        let what = format!("cannot {verb} \"{}\"", wanted.event);
        if wanted.period.is_some() && means_tsc(pmc, &wanted.event) {
            return Err(Failure::new(
                Status::Unavailable,
                format!(
                    "{what}: it is the time-stamp counter, which cannot sample; core cycles are \"unhalted-cycles\", and CPU time is \"CLOCK.PROF\""
                ),
            ));
        }
        let request = request(wanted, options);
        // A space would make one heading look like two.
        let name = wanted.event.split(',').next().unwrap_or_default();
        let name = name.split_whitespace().collect::<Vec<_>>().join("_");
        let mut add = |heading, counter| {
            columns.push(Column {
                heading,
                event: wanted.event.clone(),
                counter,
                cumulative: wanted.cumulative,
                base: None,
            });
        };
        match &wanted.scope {
            Scope::Process => {
                add(format!("p/{name}"), allocate_attached(pmc, &request, pids, &what)?);
            }
            Scope::System(ranges) => {
                for cpu in cpus(pmc.machine(), ranges.as_deref())? {
                    let counter = allocate_one(pmc, &request.clone().cpu(cpu), &what)?;
                    add(format!("s/{cpu:02}/{name}"), counter);
                }
            }
        }
    }
    Ok(columns)
}

/// Whether `event` is `cycles`, and stands for the TSC.
pub fn means_tsc(pmc: &Pmc, event: &str) -> bool {
    let name = event.split(',').next().unwrap_or_default().trim();
    name.eq_ignore_ascii_case("cycles")
        && pmc.event(name).is_ok_and(|event| event.class == Class::TSC)
}

fn request(wanted: &Wanted, options: &Options) -> Request {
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

fn allocate_one(pmc: &Pmc, request: &Request, what: &str) -> Result<Counter> {
    match pmc.allocate(request) {
        Err(error) if error.kind() == ErrorKind::NoFreeRow => Err(Failure::new(
            Status::System,
            format!(
                "{what}: {error}; with --multiplex, up to 64 events that log nothing take turns"
            ),
        )),
        result => result.context(what),
    }
}

fn cpus(machine: &Machine, ranges: Option<&[RangeInclusive<u32>]>) -> Result<BTreeSet<u32>> {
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
fn allocate_attached(pmc: &Pmc, request: &Request, pids: &[i32], what: &str) -> Result<Counter> {
    let (mut held, mut counter) = (Vec::new(), allocate_one(pmc, request, what)?);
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
