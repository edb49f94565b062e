//! A counter: the sum of differences over its targets' perf events.

mod gauge;
mod group;
mod logged;
mod watched;

use std::fs::File;

use pmc_abi::rules::{Progress, Refusal, Start, check_count, check_value};
use pmc_abi::{Caps, Class, CounterId, Flags};
use pmc_events::Event;

use self::gauge::{Gauge, Target};
use self::watched::Watches;
use crate::error::{IntoError, OrRefuse};
use crate::linux::pmu::meter::{Choice, Feed, Meter};
use crate::linux::rows::Entry;
use crate::linux::sys::perf::{Counts, Perf, Scope, denied, failure, unreadable};
use crate::linux::target::usage::Usage;
use crate::linux::target::{Process, ancestors, family, open_process, open_some, open_thread};
use crate::{Error, ErrorKind, Reading, Result};

/// How much of a process an attach takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part<'a> {
    Whole,
    /// All of a child that is about to exec, from then on.
    FromExec,
    Threads(&'a [i32]),
}

pub(crate) struct PerfCounter {
    pub id: CounterId,
    pub period: u64,
    pub progress: Progress,
    pub event: u32,
    name: String,
    flags: Flags,
    pub meter: Meter,
    /// Kept until there is a target: see [`Choice`].
    trial: Option<Perf>,
    targets: Vec<Target>,
    /// The directory that its meter names.
    cgroup: Option<File>,
    /// The value last written. The counter's value is this plus `sum`, the events counted since.
    offset: u64,
    sum: Counts,
    /// The events counted before that write, which the log's totals include.
    events_before: u64,
    incomplete: bool,
    throttled: bool,
}

/// An event's name, with the ring that it is confined to.
fn full_name(event: &Event) -> String {
    match event.caps.rings() {
        Caps::USER => format!("{},usr", event.name),
        Caps::SYSTEM => format!("{},os", event.name),
        _ => event.name.clone(),
    }
}

impl PerfCounter {
    pub fn new(
        id: CounterId,
        event: &Event,
        flags: Flags,
        (meter, trial): Choice,
        count: u64,
    ) -> Result<Self> {
        let mut targets = Vec::new();
        if let (Some(cpu), Feed::Perf(configs)) = (id.cpu(), &meter.feed) {
            let gauge = Gauge::Perf(open_thread(configs, Scope::Cpu(cpu))?);
            targets.push(Target { gauge, ..Target::default() });
        }
        let (offset, period) =
            if id.mode().is_sampling() { (0, meter.period_for(count)) } else { (count, 0) };
        let mut this = Self {
            id,
            period,
            progress: Progress::default(),
            event: event.code,
            name: full_name(event),
            events_before: 0,
            flags,
            meter,
            trial: trial.filter(|_| targets.is_empty()),
            targets,
            cgroup: None,
            offset,
            sum: Counts::default(),
            incomplete: false,
            throttled: false,
        };
        if this.is_raw() {
            this.offset = crate::arch::timestamp();
        }
        Ok(this)
    }

    /// Opens its events on `cpus`, for the cgroup that its meter is confined to.
    pub fn in_cgroup(mut self, directory: File, cpus: &[u32]) -> Result<Self> {
        let mut events = Vec::new();
        for (config, &cpu) in
            self.meter.configs().iter().flat_map(|it| cpus.iter().map(move |cpu| (it, cpu)))
        {
            events.push(config.open(Scope::Cpu(cpu)).map_err(|cause| match cause.raw_os_error() {
            Some(libc::EBADF | libc::ENOENT) => Error::new(ErrorKind::NoProcess, "it is not a cgroup that perf_event knows")
                .with_remedy("name a directory under the mount of cgroup2, or of the perf_event controller"),
            _ => failure(cause),
        })?);
        }
        self.targets.push(Target { gauge: Gauge::Perf(events), ..Target::default() });
        self.progress.attach(false);
        Ok(Self { cgroup: Some(directory), ..self })
    }

    /// Whether it is the TSC in system mode, whose value is the register and so cannot be stopped or set.
    fn is_raw(&self) -> bool {
        self.id.class() == Class::TSC && self.id.mode().is_system()
    }

    fn has_descendants(&self) -> bool {
        self.flags.contains(Flags::DESCENDANTS)
    }

    pub fn entry(&self, owner: i32) -> Entry {
        let targets = self.pids();
        Entry { owner, id: self.id, event: self.event, period: self.period, targets }
    }

    pub fn has_target(&self, pid: i32) -> bool {
        self.targets.iter().any(|target| target.pid() == Some(pid) && target.is_alive())
    }

    /// Whether `pid` has this counter from a target that is its ancestor.
    fn is_inherited_by(&self, pid: i32) -> bool {
        let can_be = self.has_descendants() && !self.targets.is_empty();
        can_be && ancestors(pid).any(|ancestor| self.has_target(ancestor))
    }

    /// Ends the present interval, and adds its events if the counter was counting.
    #[inline(always)]
    fn fold(&mut self) -> Result<()> {
        let counts = self.progress.is_running() || self.is_raw();
        for target in &mut self.targets {
            let events = target.advance().map_err(unreadable)?;
            self.incomplete |= target.watch.as_ref().is_some_and(|watch| watch.has_missed());
            if counts {
                self.sum = self.sum.combine(events, u64::wrapping_add);
            }
        }
        Ok(())
    }

    pub fn check_start(&self, has_log: bool) -> Result<Start> {
        let has_targets = self.targets.iter().any(Target::has_processes);
        if self.counts_overflows() && !has_log {
            let why = "Linux tells of overflows only through the rings of a log";
            return Err(Error::new(ErrorKind::NoLog, why).with_remedy("open one first"));
        }
        self.progress.check_start(self.id.mode(), self.flags, has_targets, has_log).or_refuse()
    }

    pub fn start(&mut self) -> Result<()> {
        self.fold()?;
        self.targets.iter_mut().for_each(|target| target.awaits_exec = false);
        self.progress.start();
        Ok(())
    }

    pub fn stop(&mut self) -> Result<()> {
        self.fold()?;
        self.progress.stop();
        Ok(())
    }

    #[inline(always)]
    pub fn read(&mut self) -> Result<Reading> {
        self.fold()?;
        let reading = self.meter.reading(self.sum, self.id.turn() != 0);
        Ok(Reading {
            value: self.offset.wrapping_add(reading.value),
            incomplete: self.incomplete,
            throttled: self.throttled,
            ..reading
        })
    }

    pub fn write(&mut self, value: u64) -> Result<u64> {
        check_value(self.id.turn(), value).and_then(|()| self.progress.check_idle()).or_refuse()?;
        let old = self.read()?.value;
        if !self.is_raw() {
            self.events_before += self.sum.events;
            (self.offset, self.sum) = (value, Counts::default());
        }
        Ok(old)
    }

    pub fn set_period(&mut self, period: u64) -> Result<()> {
        check_count(self.id.mode(), 0, period).and(self.progress.check_idle()).or_refuse()?;
        self.period = self.meter.period_for(period);
        Ok(())
    }

    /// Attaches to a `part` of `pid`. `is_taken` says whether another counter has this row on a
    /// process. Returns the new targets.
    pub fn attach(
        &mut self,
        pid: i32,
        owner: i32,
        part: Part<'_>,
        watches: &Watches,
        is_taken: impl Fn(i32) -> bool,
    ) -> Result<Vec<i32>> {
        self.progress.check_idle().or_refuse()?;
        if self.has_target(pid) || self.is_inherited_by(pid) || self.cgroup.is_some() {
            return Err(Refusal::AlreadyAttached.into_error());
        }
        // Resource usage survives any exec, and the owner's own exec ends its counters anyway.
        let is_watched =
            matches!(self.meter.feed, Feed::Perf(_)) && (pid != owner || self.has_descendants());
        // The watch's thread must be there first, or it would inherit the events and be counted.
        let of_owner =
            (is_watched && pid == owner).then(|| self.watch(&family(pid), false, watches));
        let (mut found, mut missed) = (Vec::new(), false);
        let mut waiting = vec![vec![pid]];
        while let Some(lineage) = waiting.pop() {
            let is_first = lineage.len() == 1;
            match self.open(&lineage, owner, part) {
                Ok((target, ..)) if target.pid().is_some_and(&is_taken) => {
                    return Err(Refusal::TargetRowTaken.into_error());
                }
                Ok((target, children, is_whole)) => {
                    missed |= !is_whole;
                    let children = children.into_iter().filter(|&child| !self.has_target(child));
                    waiting.extend(children.map(|child| [&lineage[..], &[child]].concat()));
                    found.push(target);
                }
                Err(error) if !is_first && error.kind() == ErrorKind::NoProcess => {}
                Err(error) if !is_first && error.kind() == ErrorKind::Denied => missed = true,
                Err(error) => return Err(error),
            }
        }
        self.incomplete |= missed;
        let added = Vec::from_iter(found.iter().filter_map(Target::pid));
        if let Some(first) = found.first_mut().filter(|_| is_watched) {
            first.watch = of_owner.or_else(|| Some(self.watch(&added, first.awaits_exec, watches)));
        }
        self.progress.attach(added == [owner]);
        self.targets.append(&mut found);
        self.trial = None;
        Ok(added)
    }

    /// Opens the last process of `lineage`, and returns it with the children that it had before, and
    /// whether it is certain that no thread was missed.
    fn open(
        &self,
        lineage: &[i32],
        owner: i32,
        part: Part<'_>,
    ) -> Result<(Target, Vec<i32>, bool)> {
        let (pid, descendants) = (lineage[lineage.len() - 1], self.has_descendants());
        let process = (pid != owner).then(|| Process::open(pid)).transpose()?;
        let (from_exec, mut is_whole) = (part == Part::FromExec, true);
        let threads = if let Part::Threads(threads) = part { threads.to_vec() } else { Vec::new() };
        let (gauge, children) = match &self.meter.feed {
            Feed::Perf(configs) if !threads.is_empty() => {
                (Gauge::Perf(open_some(configs, pid, &threads)?), Vec::new())
            }
            Feed::Perf(configs) if from_exec => {
                let scope = Scope::Thread { tid: pid, descendants, from_exec: true };
                (Gauge::Perf(open_thread(configs, scope)?), Vec::new())
            }
            Feed::Perf(configs) => {
                let found = open_process(configs, pid, descendants)?;
                is_whole = found.is_whole;
                (Gauge::Perf(found.events), found.children.into_iter().collect())
            }
            &Feed::Usage(figure) if from_exec || (pid == owner && threads.is_empty()) => {
                (Gauge::Usage(Usage { figure, pid, descendants }), Vec::new())
            }
            // Another parent would reap it, and take its last figure away.
            Feed::Usage(_) => return Err(denied("counting this event in a running process", 1)),
        };
        let (lineage, awaits_exec) = (lineage.to_vec(), from_exec);
        Ok((
            Target { lineage, threads, process, gauge, awaits_exec, ..Target::default() },
            children,
            is_whole,
        ))
    }

    /// Detaches `pid` and the descendants that came with it. Returns whether it was a target.
    pub fn detach(&mut self, pid: i32) -> Result<bool> {
        if !self.has_target(pid) && self.is_inherited_by(pid) {
            let why = "Linux cannot detach one child that has inherited a counter";
            return Err(Error::unsupported(why, "detach its ancestor"));
        }
        let was_target = self.has_target(pid) || self.has_descendants();
        self.fold()?;
        self.targets.retain(|target| !target.lineage.contains(&pid));
        Ok(was_target)
    }

    /// Takes the last resource usage of a child that is about to be reaped.
    pub fn settle(&mut self, pid: i32) {
        for target in self.targets.iter_mut().filter(|target| target.pid() == Some(pid)) {
            if let Gauge::Usage(usage) = target.gauge {
                let figure = usage.at_exit();
                self.incomplete |= figure.is_err();
                target.gauge = Gauge::Final(figure.unwrap_or(target.base.events));
            }
        }
    }
}
