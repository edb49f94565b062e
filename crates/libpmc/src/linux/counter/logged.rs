//! What a counter does when it writes to the log. To hook a target is to open its logging events.
//!
//! The events that write records are opened at the first start, when there must be a log, and again
//! after a change of period, which Linux would not pass on to the threads that inherited them.

use std::collections::BTreeSet;

use pmc_abi::Flags;
use pmc_abi::rules::writes_to_log;

use super::{Gauge, PerfCounter, Target};
use crate::linux::log::{Plan, Recorder, Subject};
use crate::linux::sys::perf::{Counts, unreadable};
use crate::{Error, Result};

impl Target {
    /// Starts or stops its own events, which are stopped while the log's are read instead.
    fn set_gauge_enabled(&self, on: bool) -> Result<()> {
        let Gauge::Perf(events) = &self.gauge else { return Ok(()) };
        let result = events.iter().try_for_each(|event| event.set_enabled(on));
        result.map_err(|cause| Error::system("cannot start or stop the counter", cause))
    }
}

impl PerfCounter {
    pub fn writes_to_log(&self) -> bool {
        writes_to_log(self.id.mode(), self.flags) || self.flags.contains(Flags::SAMPLE_COUNTS)
    }

    pub fn counts_overflows(&self) -> bool {
        self.flags.contains(Flags::OVERFLOWS_ONLY)
    }

    /// Whether it is running, and may not without a log.
    pub fn depends_on_log(&self) -> bool {
        self.progress.is_running()
            && (self.progress.needs_log(self.id.mode(), self.flags) || self.counts_overflows())
    }

    pub fn pids(&self) -> Vec<i32> {
        self.targets.iter().filter(|target| target.is_alive()).filter_map(Target::pid).collect()
    }

    /// Logs its allocation, with its present period.
    pub fn declare(&mut self, recorder: &mut Recorder) -> Result<()> {
        self.unhook(recorder)?;
        recorder.declare(Plan {
            id: self.id,
            event: self.event,
            name: self.name.clone(),
            flags: self.flags,
            period: self.period,
            meter: self.meter.clone(),
        });
        Ok(())
    }

    /// Logs its allocation and targets in a new log, and starts logging there if it is running.
    pub fn join_log(&mut self, recorder: &mut Recorder) -> Result<()> {
        self.declare(recorder)?;
        self.pids().into_iter().for_each(|pid| recorder.log_attach(self.id, pid));
        if self.progress.is_running() {
            self.hook(recorder)?;
            recorder.set_running(self.id, true)?;
        }
        Ok(())
    }

    /// Opens what its new targets need to be logged.
    pub fn hook(&mut self, recorder: &mut Recorder) -> Result<()> {
        // A counter whose counts only go with samples is opened with the sampling counter.
        let is_member = !writes_to_log(self.id.mode(), self.flags);
        if is_member || self.targets.iter().all(|target| target.hooked.is_some()) {
            return Ok(());
        }
        self.fold()?;
        let targets = &self.pids()[..];
        for target in self.targets.iter_mut().filter(|target| target.hooked.is_none()) {
            let mut roots = target.watch.as_ref().map_or(Vec::new(), |watch| watch.processes());
            roots.extend(target.pid().filter(|pid| target.is_alive() && !roots.contains(pid)));
            if roots.is_empty() && target.pid().is_some() {
                continue;
            }
            let (pid, awaits_exec) = (target.pid(), target.awaits_exec);
            let subject =
                Subject { pid, awaits_exec, targets, roots: &roots, threads: &target.threads };
            let events = recorder.hook(self.id, subject)?;
            if !events.is_empty() {
                if target.awaits_exec {
                    // The exec would start it again.
                    target.gauge = Gauge::Final(0);
                }
                target.set_gauge_enabled(false)?;
                target.base = Counts::default();
            }
            target.hooked = Some(events);
        }
        Ok(())
    }

    /// Notes whether the kernel has paused the sampling events, if those give its value.
    pub fn note_throttling(&mut self, recorder: &mut Recorder) -> Result<()> {
        let mut stand_ins = self.targets.iter().filter_map(|target| target.hooked.as_ref());
        if stand_ins.any(|events| !events.is_empty()) && !self.flags.contains(Flags::LOG_PROCEXIT) {
            self.throttled |= recorder.was_throttled(self.id);
        }
        Ok(())
    }

    /// Closes those events, and goes back to counting with its own.
    fn unhook(&mut self, recorder: &mut Recorder) -> Result<()> {
        recorder.set_running(self.id, false)?;
        self.fold()?;
        self.note_throttling(recorder)?;
        recorder.unhook(self.id, |_| true);
        for target in &mut self.targets {
            if target.hooked.take().is_some_and(|events| !events.is_empty()) {
                target.base = Counts::default();
                target.advance().map_err(unreadable)?;
                target.set_gauge_enabled(true)?;
            }
        }
        Ok(())
    }

    /// Closes the hooks of the targets that it has lost by the detach of `pid`.
    pub fn log_detach(&mut self, recorder: &mut Recorder, pid: i32) -> Result<()> {
        recorder.unhook(self.id, |hooked| self.targets.iter().all(|target| target.pid() != hooked));
        recorder.log_detach(self.id, pid);
        Ok(())
    }

    pub fn leave_log(&mut self, recorder: &mut Recorder, with_totals: bool) -> Result<()> {
        let result = self.unhook(recorder);
        recorder.unhook(self.id, |_| true);
        self.incomplete |= recorder.was_cut(self.id);
        if with_totals && let Ok(reading) = self.read() {
            recorder.mark(self.id, &reading);
        }
        let events = self.meter.in_ticks(self.events_before + self.sum.events);
        recorder.retire(self.id, with_totals.then_some(events));
        result
    }

    pub fn is_in_group(&self, cpu: Option<u32>) -> bool {
        self.flags.contains(Flags::SAMPLE_COUNTS) && self.id.cpu() == cpu
    }

    pub fn leads_group(&self, cpu: Option<u32>) -> bool {
        self.is_in_group(cpu) && self.id.mode().is_sampling()
    }

    /// Whether the events that feed the log are open on any target.
    pub fn is_hooked(&self) -> bool {
        self.targets.iter().any(|target| target.hooked.is_some())
    }

    /// The processes that were attached by name, and whether their descendants count too.
    pub fn coverage(&self) -> (BTreeSet<i32>, bool) {
        let attached = self.targets.iter().filter_map(|target| target.lineage.first());
        (attached.copied().collect(), self.has_descendants())
    }
}
