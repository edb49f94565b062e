//! Getting an event's counters: one that is attached to the processes, or one on each CPU.

use std::collections::BTreeSet;

use libpmc::{Abilities, Class, Counter, ErrorKind, Flags, Mode, Pmc, Request};

use crate::column::{Column, Cpus, Scope, Wanted};
use crate::error::{Error, Result};
use crate::figure::Unit;
use crate::machine::{check_cpu, phantom_counters};
use crate::processes::is_anothers;
use crate::services::Found;

/// About 1 kHz at 3 GHz. It is prime, so that it does not keep step with a loop.
const CYCLES_PERIOD: u64 = 2_999_999;

/// What counters in process mode cover, besides a command.
#[derive(Clone, Debug, Default)]
pub struct Targets {
    /// Running processes.
    pub pids: Vec<i32>,
    /// For those of them that do not count whole, each thread that does, after its pid.
    pub threads: Vec<(i32, i32)>,
    /// A cgroup or a jail, which takes the command's place.
    pub service: Option<Found>,
}

/// What all the counters of a measurement have in common.
#[derive(Clone, Copy)]
pub struct Allocator<'a> {
    /// The machine's counters.
    pub pmc: &'a Pmc,
    /// What counters in process mode are attached to.
    pub targets: &'a Targets,
    /// Whether counters that log nothing may share rows.
    pub multiplex: bool,
    /// Whether each counter logs each thread's share.
    pub per_thread: bool,
}

impl Allocator<'_> {
    /// Allocates one event's counters.
    pub fn columns(&self, wanted: &Wanted) -> Result<Vec<Column>> {
        let (pmc, per_thread) = (self.pmc, self.per_thread);
        let verb = match wanted.period {
            _ if wanted.flags.contains(Flags::ROTATES) => "rotate on",
            _ if wanted.flags.contains(Flags::OVERFLOWS_ONLY) => "count the overflows of",
            _ if wanted.flags.contains(Flags::OFF_CPU) => "sample the time",
            Some(_) => "sample",
            None => "count",
        };
        let manner = if per_thread { " per thread" } else { "" };
        let what = format!("cannot {verb} \"{}\"{manner}", wanted.typed);
        let request = self.request(wanted, &what)?;
        let allocated = match &wanted.scope {
            Scope::Process => self.attached(&request, &what).map(|counter| (vec![counter], false)),
            Scope::System(cpus) => self.on_cpus(&request, cpus, &what),
        };
        let (counters, lacks_cpus) =
            allocated.map_err(|error| self.explain_no_row(error, wanted))?;
        let is_time = || pmc.event(&wanted.event).is_ok_and(|event| event.name == "CPU_TIME");
        let column = |(place, counter): (usize, Counter)| Column {
            unit: match counter.id().class() {
                Class::ENERGY => Unit::Microjoules,
                Class::SOFT if is_time() => Unit::Nanoseconds,
                _ => Unit::Events,
            },
            domain: counter
                .id()
                .cpu()
                .filter(|_| {
                    !matches!(
                        counter.id().class(),
                        Class::SOFT | Class::TSC | Class::IAP | Class::IAF
                    )
                })
                .and_then(|cpu| pmc.domain(&wanted.event, cpu)),
            misses_slices: wanted.scope == Scope::Process
                && !pmc.machine().can(Abilities::COUNT_WHOLE_PROCESS),
            wanted: wanted.clone(),
            counter,
            lacks_cpus,
            had_children: false,
            per_thread,
            continues: place > 0,
            first: None,
            base: None,
        };
        Ok(counters.into_iter().enumerate().map(column).collect())
    }

    /// Samples the best measure of CPU time, core cycles or else the profiling clock, with the scope,
    /// flags and period of `wanted`. With `needs_clock`, or a frequency, it is never cycles.
    pub fn cpu_time_samplers(&self, wanted: &Wanted, needs_clock: bool) -> Result<Vec<Column>> {
        let (machine, mut flags) = (self.pmc.machine(), wanted.flags);
        // The time in a system call should show under the function that made the call.
        if flags.contains(Flags::CALLCHAIN) && machine.can(Abilities::ADD_USER_CALLCHAIN) {
            flags |= Flags::USERCALLCHAIN;
        }
        let sample = |event, default| {
            let period = wanted.period.filter(|&period| period > 0).or(Some(default));
            self.columns(&Wanted {
                period,
                frequency: wanted.frequency,
                ..Wanted::new(event, wanted.scope.clone(), flags)
            })
        };
        // Only a clock that ticks in nanoseconds can have any frequency.
        if wanted.frequency.is_some() && self.pmc.clock_rate("CPU_TIME").is_some() {
            return sample("CPU_TIME", 0);
        }
        let has_cycles =
            phantom_counters(machine).is_none() && !needs_clock && wanted.frequency.is_none();
        let cycles = has_cycles.then(|| sample("unhalted-cycles", CYCLES_PERIOD).ok());
        cycles.flatten().map_or_else(|| sample("CLOCK.PROF", 0), Ok)
    }

    /// Samples the waits of the threads whose time on the CPU `clock` samples.
    pub fn wait_samplers(&self, clock: &Wanted) -> Result<Vec<Column>> {
        let what = format!("cannot add the time off the CPU to \"{}\"", clock.typed);
        let period = clock.period_ns(self.pmc).ok_or_else(|| {
            Error::unavailable(&what, "it is no clock", "sample CLOCK.PROF, or name no event")
        })?;
        let flags = clock.flags & (Flags::DESCENDANTS | Flags::USER_STACK)
            | Flags::OFF_CPU
            | Flags::CALLCHAIN
            | Flags::USERCALLCHAIN;
        self.columns(&Wanted {
            typed: "off-cpu".into(),
            period: Some(period),
            ..Wanted::new("CLOCK.HARD", Scope::Process, flags)
        })
    }

    fn request(&self, wanted: &Wanted, what: &str) -> Result<Request> {
        if wanted.frequency.is_some() && self.pmc.clock_rate(&wanted.event).is_none() {
            self.pmc.event(&wanted.event).map_err(|error| Error::of_library(what, &error))?;
            return Err(Error::unavailable(
                what,
                "only a clock has a frequency",
                "give its period with -n, or name no event",
            ));
        }
        let mode = match (&wanted.scope, wanted.period) {
            (Scope::Process, None) => Mode::ProcessCounting,
            (Scope::Process, Some(_)) => Mode::ProcessSampling,
            (Scope::System(_), None) => Mode::SystemCounting,
            (Scope::System(_), Some(_)) => Mode::SystemSampling,
        };
        let period = wanted.ticks(self.pmc).or(wanted.period).unwrap_or(0);
        let mut request =
            Request::new(&wanted.event, mode).flags(wanted.flags).count(period).turn(wanted.turn);
        if let Some(found) = self.targets.service.as_ref().filter(|_| !mode.is_system()) {
            request = request.service(found.service.clone());
        }
        let is_hardware = || self.pmc.event(&wanted.event).is_ok_and(|it| it.class.is_hardware());
        let (cause, remedy) = if mode.is_sampling() && means_tsc(self.pmc, &wanted.event) {
            let remedy = "core cycles are \"unhalted-cycles\", and CPU time is \"CLOCK.PROF\"";
            ("it is the time-stamp counter, which cannot sample", remedy)
        } else if !self.per_thread {
            let traces = wanted.flags.intersects(Flags::LOG_PROCEXIT | Flags::LOG_PROCCSW);
            return Ok(request.multiplex(self.multiplex && !mode.is_sampling() && !traces));
        } else if !self.pmc.machine().can(Abilities::COUNT_EACH_THREAD) {
            let cause =
                "the loaded hwpmc is FreeBSD's own, which misses a thread's first time on a CPU";
            (cause, "load this project's")
        } else if cfg!(target_os = "linux") && is_hardware() {
            let cause = "Linux does not say whether a thread had a hardware counter all the time";
            (cause, "sample the event with -P")
        } else {
            return Ok(request.multiplex(false).log_threads());
        };
        Err(Error::unavailable(what, cause, remedy))
    }

    /// If `error` says that no row is free, gives it the remedies that can help.
    fn explain_no_row(&self, error: Error, wanted: &Wanted) -> Error {
        let (ErrorKind::NoFreeRow, Ok(event)) = (error.kind, self.pmc.event(&wanted.event)) else {
            return error;
        };
        let (machine, class) = (self.pmc.machine(), event.class);
        let (mut all, mut disabled) = (BTreeSet::new(), BTreeSet::new());
        let is_wanted = |cpu: &&u32| match &wanted.scope {
            Scope::System(Some(ranges)) => ranges.iter().any(|range| range.contains(*cpu)),
            _ => true,
        };
        for rows in machine.active_cpus.iter().filter(is_wanted).flat_map(|&cpu| self.pmc.rows(cpu))
        {
            for (number, row) in rows.iter().enumerate().filter(|(_, row)| row.class == class) {
                all.insert(number);
                disabled.extend((!row.enabled).then_some(number));
            }
        }
        let logs = Flags::LOG_PROCEXIT | Flags::LOG_PROCCSW | Flags::SAMPLE_COUNTS;
        let could_multiplex = disabled.len() < all.len()
            && !(self.multiplex
                || self.per_thread
                || wanted.period.is_some()
                || wanted.flags.intersects(logs))
            && machine.can(Abilities::USE_GROUPS);
        if disabled.is_empty() {
            return Error { could_multiplex, ..error };
        }
        let (disabled, all) = (disabled.len(), all.len());
        let cause =
            format!("no row is free, and {disabled} of the {all} {class} rows are disabled");
        let remedy = Some("enable them with `pmccontrol -e '*'`".to_owned());
        Error { cause, remedy, could_multiplex, ..error }
    }

    /// A counter on each of `cpus`, and whether some of them lack the event. An event of a whole
    /// package gets one counter for each package.
    fn on_cpus(&self, request: &Request, cpus: &Cpus, what: &str) -> Result<(Vec<Counter>, bool)> {
        let machine = self.pmc.machine();
        let cpus: BTreeSet<u32> = match cpus.clone() {
            None => machine.active_cpus.iter().copied().collect(),
            Some(ranges) => ranges
                .into_iter()
                .flatten()
                .map(|cpu| check_cpu(machine, cpu))
                .collect::<Result<_>>()?,
        };
        let (mut counters, mut lacking) = (Vec::new(), None);
        for cpu in cpus {
            let result = self.pmc.allocate(&request.clone().cpu(cpu));
            match result.map_err(|error| Error::of_library(what, &error)) {
                Err(error) if error.kind == ErrorKind::AlreadyAttached && !counters.is_empty() => {}
                // The CPU is online, so this means that its kind of core lacks the event.
                Err(error) if error.kind == ErrorKind::CpuOffline => lacking = Some(error),
                result => counters.push(result?),
            }
        }
        match lacking {
            Some(error) if counters.is_empty() => {
                Err(Error { kind: ErrorKind::Unavailable, ..error })
            }
            _ => Ok((counters, lacking.is_some())),
        }
    }

    /// A counter that is attached to the processes. If someone else counts one of them on the row
    /// that we get, this holds that row so that the next allocation gets another.
    fn attached(&self, request: &Request, what: &str) -> Result<Counter> {
        use ErrorKind::{AlreadyAttached, Busy, NoProcess};
        let first = self.pmc.allocate(request).map_err(|error| Error::of_library(what, &error))?;
        let (mut held, mut counter) = (Vec::new(), first);
        let what = |pid| format!("{what} in process {pid}");
        'row: loop {
            let mut attached = false;
            for &pid in &self.targets.pids {
                let threads = Vec::from_iter(
                    self.targets.threads.iter().filter(|it| it.0 == pid).map(|it| it.1),
                );
                match if threads.is_empty() {
                    counter.attach(pid)
                } else {
                    counter.attach_threads(pid, &threads)
                } {
                    Ok(()) => attached = true,
                    // It has exited since it was found, or came along as another's descendant.
                    Err(error) if matches!(error.kind(), NoProcess | AlreadyAttached) => {}
                    Err(error)
                        if error.kind() == Busy
                            && let Ok(next) = self.pmc.allocate(request) =>
                    {
                        held.push(std::mem::replace(&mut counter, next));
                        continue 'row;
                    }
                    Err(error) if error.kind() == ErrorKind::Denied && is_anothers(pid) => {
                        let remedy = Some("run as its user, or as root".to_owned());
                        return Err(Error {
                            remedy,
                            ..Error::new(
                                error.kind(),
                                what(pid),
                                "it is another user's, and only someone who may debug a process may count it",
                            )
                        });
                    }
                    Err(error) => return Err(Error::of_library(what(pid), &error)),
                }
            }
            return match *self.targets.pids {
                [pid, ..] if !attached => {
                    Err(Error::new(NoProcess, what(pid), "there is no such process"))
                }
                _ => Ok(counter),
            };
        }
    }
}

/// Whether `event` is `cycles`, and stands for the TSC.
pub fn means_tsc(pmc: &Pmc, event: &str) -> bool {
    let name = pmc_events::typed_name(event);
    name.eq_ignore_ascii_case("cycles")
        && pmc.event(name).is_ok_and(|event| event.class == Class::TSC)
}
