//! A counter's dealings with the log.
//!
//! The events that write records are opened at the first start, when there must be a log, and again
//! after a change of period, which Linux would not pass on to the threads that inherited them.

use pmc_abi::Flags;
use pmc_abi::rules::writes_to_log;

use super::{Counter, Gauge, Target};
use crate::linux::log::{Hub, Plan, Subject};
use crate::linux::perf::Figures;
use crate::{Error, Result};

impl Target {
    /// Starts or stops its own events, which rest while the log's give its figure.
    fn set_gauge_enabled(&self, on: bool) -> Result<()> {
        let Gauge::Perf(events) = &self.gauge else { return Ok(()) };
        let result = events.iter().try_for_each(|event| event.set_enabled(on));
        result.map_err(|cause| Error::system("cannot start or stop the counter", cause))
    }
}

impl Counter {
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
    pub fn declare(&mut self, hub: &mut Hub) -> Result<()> {
        self.unhook(hub)?;
        hub.declare(Plan {
            id: self.id,
            event: self.event,
            name: self.name.clone(),
            flags: self.flags,
            period: self.period,
            meter: self.meter.clone(),
        });
        Ok(())
    }

    /// Tells a new log all about itself, and feeds it if it is running.
    pub fn join_log(&mut self, hub: &mut Hub) -> Result<()> {
        self.declare(hub)?;
        self.pids().into_iter().for_each(|pid| hub.log_attach(self.id, pid));
        if self.progress.is_running() {
            self.hook(hub)?;
            hub.set_running(self.id, true)?;
        }
        Ok(())
    }

    /// Opens what its new targets need to be logged.
    pub fn hook(&mut self, hub: &mut Hub) -> Result<()> {
        // A mere member of a group is in the hooks of the group's sampling counter.
        let is_member = !writes_to_log(self.id.mode(), self.flags);
        if is_member || self.targets.iter().all(|target| target.hooked.is_some()) {
            return Ok(());
        }
        self.fold()?;
        let targets = &self.pids()[..];
        for target in self.targets.iter_mut().filter(|t| t.hooked.is_none() && t.is_alive()) {
            let subject = Subject { pid: target.pid(), awaits_exec: target.awaits_exec, targets };
            let events = hub.hook(self.id, subject)?;
            if !events.is_empty() {
                if target.awaits_exec {
                    // The exec would start it again.
                    target.gauge = Gauge::Final(0);
                }
                target.set_gauge_enabled(false)?;
                target.base = Figures::default();
            }
            target.is_split_by_cpu = !events.is_empty() && target.pid().is_some();
            target.hooked = Some(events);
        }
        Ok(())
    }

    /// Closes those events, and goes back to counting with its own.
    fn unhook(&mut self, hub: &mut Hub) -> Result<()> {
        hub.set_running(self.id, false)?;
        self.fold()?;
        hub.unhook(self.id, |_| true);
        for target in &mut self.targets {
            if target.hooked.take().is_some_and(|events| !events.is_empty()) {
                (target.base, target.is_split_by_cpu) = (Figures::default(), false);
                target
                    .advance()
                    .map_err(|cause| Error::system("cannot read the counter", cause))?;
                target.set_gauge_enabled(true)?;
            }
        }
        Ok(())
    }

    /// Closes the hooks of the targets that it has lost by the detach of `pid`.
    pub fn log_detach(&mut self, hub: &mut Hub, pid: i32) -> Result<()> {
        hub.unhook(self.id, |hooked| self.targets.iter().all(|target| target.pid() != hooked));
        hub.log_detach(self.id, pid);
        Ok(())
    }

    pub fn leave_log(&mut self, hub: &mut Hub, with_totals: bool) -> Result<()> {
        let result = self.unhook(hub);
        hub.unhook(self.id, |_| true);
        let events = self.meter.in_ticks(self.events_before + self.sum.events);
        hub.retire(self.id, with_totals.then_some(events));
        result
    }
}
