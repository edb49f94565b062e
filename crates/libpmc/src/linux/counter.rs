//! A counter: the sum of differences over its targets' perf events.

use std::io;

use pmc_abi::rules::{Progress, Refusal, Start, check_value};
use pmc_abi::{Class, CounterId, Flags};

use super::events::{Feed, Meter, NANOSECONDS, denied};
use super::hardware::is_hardware;
use super::ledger::Entry;
use super::perf::{Figures, Perf, Scope};
use super::target::{Process, ancestors, open_process, open_thread};
use super::usage::Usage;
use crate::backend::Launch;
use crate::error::{IntoError, OrRefuse};
use crate::{Error, ErrorKind, Reading, Result, Turns};

/// Something whose figure only rises.
enum Gauge {
    Perf(Vec<Perf>),
    Usage(Usage),
    /// The last figure of a child that has been reaped.
    Final(u64),
}

/// A process or a CPU that is being counted.
pub(super) struct Target {
    /// Its pid, after those of the ancestors through which it was attached. A CPU has none.
    lineage: Vec<i32>,
    /// A process other than the owner.
    process: Option<Process>,
    gauge: Gauge,
    /// The gauge's figure when the present interval began.
    base: Figures,
}

impl Target {
    pub fn pid(&self) -> Option<i32> {
        self.lineage.last().copied()
    }

    fn is_alive(&self) -> bool {
        self.process.as_ref().is_none_or(Process::is_alive)
    }

    /// The events since the last call.
    fn advance(&mut self) -> io::Result<Figures> {
        let mut now = Figures::default();
        match &self.gauge {
            Gauge::Perf(events) => {
                for event in events {
                    now = now.combine(event.read()?, u64::wrapping_add);
                }
            }
            Gauge::Usage(usage) => now.events = usage.now()?,
            Gauge::Final(figure) => now.events = *figure,
        }
        let rise = now.combine(self.base, u64::saturating_sub);
        self.base = self.base.combine(now, u64::max);
        Ok(rise)
    }
}

pub(super) struct Counter {
    pub id: CounterId,
    pub period: u64,
    pub progress: Progress,
    event: u32,
    flags: Flags,
    meter: Meter,
    targets: Vec<Target>,
    /// The value last written, and the feed's events since.
    offset: u64,
    sum: Figures,
    incomplete: bool,
}

impl Counter {
    pub fn new(id: CounterId, event: u32, flags: Flags, meter: Meter, count: u64) -> Result<Self> {
        let mut targets = Vec::new();
        if let (Some(cpu), Feed::Perf(configs)) = (id.cpu(), &meter.feed) {
            let gauge = Gauge::Perf(open_thread(configs, Scope::Cpu(cpu))?);
            targets.push(Target {
                lineage: Vec::new(),
                process: None,
                gauge,
                base: Figures::default(),
            });
        }
        let (offset, period) = if id.mode().is_sampling() { (0, count.max(1)) } else { (count, 0) };
        let progress = Progress::default();
        let mut this = Self {
            id,
            period,
            progress,
            event,
            flags,
            meter,
            targets,
            offset,
            sum: Figures::default(),
            incomplete: false,
        };
        #[cfg(target_arch = "x86_64")]
        if this.is_raw() {
            // SAFETY: the instruction only reads a register.
            this.offset = unsafe { std::arch::x86_64::_rdtsc() };
        }
        Ok(this)
    }

    /// Whether it shows a register that is never stopped or written.
    fn is_raw(&self) -> bool {
        self.id.class() == Class::TSC && self.id.mode().is_system()
    }

    fn has_descendants(&self) -> bool {
        self.flags.contains(Flags::DESCENDANTS)
    }

    pub fn entry(&self, owner: i32) -> Entry {
        let targets = self
            .targets
            .iter()
            .filter(|target| target.is_alive())
            .filter_map(Target::pid)
            .collect();
        Entry { owner, id: self.id, event: self.event, period: self.period, targets }
    }

    pub fn has_target(&self, pid: i32) -> bool {
        self.targets.iter().any(|target| target.pid() == Some(pid) && target.is_alive())
    }

    /// Whether `pid` has this counter from a target that is its ancestor.
    fn is_inherited_by(&self, pid: i32) -> bool {
        self.has_descendants() && ancestors(pid).any(|ancestor| self.has_target(ancestor))
    }

    /// Ends the present interval, and adds its events if the counter was counting.
    fn fold(&mut self) -> Result<()> {
        let counts = self.progress.is_running() || self.is_raw();
        for target in &mut self.targets {
            let events = target
                .advance()
                .map_err(|cause| Error::system("cannot read the counter", cause))?;
            if counts {
                self.sum = self.sum.combine(events, u64::wrapping_add);
            }
        }
        Ok(())
    }

    pub fn check_start(&self) -> Result<Start> {
        let has_targets = self.targets.iter().any(Target::is_alive);
        self.progress.check_start(self.id.mode(), self.flags, has_targets).or_refuse()
    }

    pub fn start(&mut self) -> Result<()> {
        self.fold()?;
        self.progress.start();
        Ok(())
    }

    pub fn stop(&mut self) -> Result<()> {
        self.fold()?;
        self.progress.stop();
        Ok(())
    }

    pub fn read(&mut self) -> Result<Reading> {
        self.fold()?;
        let Figures { events, running_ns, waiting_ns } = self.sum;
        let counted = match self.meter.ticks_per_second {
            Some(rate) => (u128::from(events) * u128::from(rate) / u128::from(NANOSECONDS)) as u64,
            None => events,
        };
        let may_wait = self.id.turn() != 0 || is_hardware(self.id.class());
        let turns =
            may_wait.then_some(Turns { counted, enabled_ns: running_ns + waiting_ns, running_ns });
        Ok(Reading {
            turns,
            value: self.offset.wrapping_add(turns.map_or(counted, |turns| turns.scaled())),
            source: self.meter.source,
            incomplete: self.incomplete,
        })
    }

    pub fn write(&mut self, value: u64) -> Result<u64> {
        check_value(self.id.turn(), value).and_then(|()| self.progress.check_idle()).or_refuse()?;
        let old = self.read()?.value;
        if !self.is_raw() {
            (self.offset, self.sum) = (value, Figures::default());
        }
        Ok(old)
    }

    /// Attaches to `pid`, which is about to run `launch` if there is one. `is_taken` says whether
    /// another counter has this row on a process.
    pub fn attach(
        &mut self,
        pid: i32,
        owner: i32,
        launch: Option<&Launch>,
        is_taken: impl Fn(i32) -> bool,
    ) -> Result<()> {
        self.progress.check_idle().or_refuse()?;
        if self.has_target(pid) || self.is_inherited_by(pid) {
            return Err(Refusal::AlreadyAttached.into_error());
        }
        let (mut found, mut missed) = (Vec::new(), false);
        let mut waiting = vec![vec![pid]];
        while let Some(lineage) = waiting.pop() {
            let is_first = lineage.len() == 1;
            match self.open(&lineage, owner, launch) {
                Ok((target, _)) if target.pid().is_some_and(&is_taken) => {
                    return Err(Refusal::TargetRowTaken.into_error());
                }
                Ok((target, children)) => {
                    let children = children.into_iter().filter(|&child| !self.has_target(child));
                    waiting.extend(children.map(|child| [&lineage[..], &[child]].concat()));
                    found.push(target);
                }
                Err(error) if !is_first && error.kind() == ErrorKind::NoProcess => {}
                Err(error) if !is_first && error.kind() == ErrorKind::Denied => missed = true,
                Err(error) => return Err(error),
            }
        }
        // Linux ends a process's perf events at an exec that changes its credentials.
        let ends_at_exec = launch.is_some_and(|launch| launch.changes_credentials);
        self.incomplete |= missed || (ends_at_exec && matches!(self.meter.feed, Feed::Perf(_)));
        self.progress.attach(found.iter().all(|target| target.pid() == Some(owner)));
        self.targets.append(&mut found);
        Ok(())
    }

    /// Opens the last process of `lineage`, and returns it with the children that it had before.
    fn open(
        &self,
        lineage: &[i32],
        owner: i32,
        launch: Option<&Launch>,
    ) -> Result<(Target, Vec<i32>)> {
        let (pid, descendants) = (lineage[lineage.len() - 1], self.has_descendants());
        let process = (pid != owner).then(|| Process::open(pid)).transpose()?;
        let (gauge, children) = match &self.meter.feed {
            Feed::Perf(configs) if launch.is_some() => {
                let scope = Scope::Thread { tid: pid, descendants, from_exec: true };
                (Gauge::Perf(open_thread(configs, scope)?), Vec::new())
            }
            Feed::Perf(configs) => {
                let (events, children) = open_process(configs, pid, descendants)?;
                (Gauge::Perf(events), children.into_iter().collect())
            }
            &Feed::Usage(figure) if launch.is_some() || pid == owner => {
                (Gauge::Usage(Usage { figure, pid, descendants }), Vec::new())
            }
            // Another parent would reap it, and take its last figure away.
            Feed::Usage(_) => return Err(denied("counting this event in a running process", 1)),
        };
        Ok((
            Target { lineage: lineage.to_vec(), process, gauge, base: Figures::default() },
            children,
        ))
    }

    /// Detaches `pid` and the descendants that came with it. Returns whether it was a target.
    pub fn detach(&mut self, pid: i32) -> Result<bool> {
        if !self.has_target(pid) && self.is_inherited_by(pid) {
            let message =
                "Linux cannot detach one child that has inherited a counter; detach its ancestor";
            return Err(Error::new(ErrorKind::Unsupported, message));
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
