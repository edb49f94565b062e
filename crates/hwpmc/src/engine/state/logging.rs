//! A counter's records in its owner's log: its allocation, its samples, its losses and its totals.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::Flags;
use pmc_abi::log::{Cause, Record};
use pmc_abi::op::Reading;
use pmc_abi::rules::writes_to_log;

use super::objects::Counter;
use crate::engine::log::{Appender, Room};
use crate::{IrqOff, Kernel, Pid, ThreadName};

/// The bytes of a counter's last two records: its losses and its totals.
const CLOSING_BYTES: usize = 160;

/// A sample on its way to a log.
#[derive(Clone, Copy)]
pub(crate) struct Logged<'a> {
    pub timestamp: u64,
    pub thread: (Pid, u32, &'a ThreadName),
    pub user: bool,
    pub addresses: &'a [u64],
    pub payload: &'a [Option<Record<'a>>],
}

fn add(figure: &AtomicU64, more: u64) {
    figure.store(figure.load(Relaxed).wrapping_add(more), Relaxed);
}

impl<K: Kernel> Counter<K> {
    /// Logs the allocation unless that has been done, and keeps room for the closing records.
    /// Nothing else of the counter's may be logged before.
    pub fn announce(&self, log: &mut Appender<'_, K>) -> bool {
        if !self.sampling.is_announced() {
            let closing = if self.id.mode().is_sampling() { self.closing_bytes() } else { 0 };
            if log.append(&self.allocation(), Room::AndKeep(closing)) {
                self.sampling.is_announced.store(true, Relaxed);
                if self.config().is_disturbed {
                    log.record(&Record::Gap { id: self.id, cause: Cause::DISTURBED, figure: 0 });
                }
                if let Some(exact) = self.options.is_exact {
                    log.append(&Record::Precise { id: self.id, exact }, Room::Kept);
                }
            }
        }
        self.sampling.is_announced()
    }

    /// Whether a log has records of it, or of its counts.
    pub fn is_logged(&self) -> bool {
        writes_to_log(self.id.mode(), self.flags) || self.is_queued()
    }

    fn closing_bytes(&self) -> usize {
        // The `Precise` and `Share` records need 96 more.
        let has_more = self.options.is_exact.is_some() || self.encodings.is_partial;
        CLOSING_BYTES + if has_more { 96 } else { 0 }
    }

    pub fn allocation(&self) -> Record<'_> {
        let (flags, period) = (self.flags & Flags::all(), self.period.load(Relaxed));
        Record::allocation(self.id, self.event, flags, period, self.name.text())
    }

    /// Logs a record that names this counter.
    pub fn log(&self, irq: &IrqOff, record: &Record<'_>) {
        self.owner.with_log(irq, |log| {
            if self.announce(log) { log.record(record) } else { log.count_lost_record() }
        });
    }

    /// Logs the events of a target that is exiting, if that is wanted.
    pub fn log_exit(&self, irq: &IrqOff, pid: Pid, value: u64) {
        if self.flags.contains(Flags::LOG_PROCEXIT) {
            self.accounted.fetch_add(value, Relaxed);
            self.log(irq, &Record::ProcExit { id: self.id, pid, value });
        }
    }

    /// How many targets it has, and the pid of the only one or else 0, unless that is its owner.
    pub fn survivors(&self, irq: &IrqOff) -> Option<(usize, Pid)> {
        match &*self.control.lock(irq).targets {
            [] => None,
            [only] => (!only.is(&self.owner)).then_some((1, only.pid)),
            all => Some((all.len(), 0)),
        }
    }

    /// Logs what the `survivors` have counted, so that the exit records add up to the count.
    pub fn log_rest(&self, irq: &IrqOff, survivors: Option<(usize, Pid)>) {
        if let Some((processes, pid)) =
            survivors.filter(|_| self.flags.contains(Flags::LOG_PROCEXIT))
        {
            let (id, figure) = (self.id, processes as u64);
            let value = self.total.load(Relaxed).wrapping_sub(self.accounted.load(Relaxed));
            self.log(irq, &Record::ProcExit { id, pid, value });
            self.log(irq, &Record::Gap { id, cause: Cause::STILL_RUNNING, figure });
        }
    }

    /// Logs a sample or counts it as lost, and counts `dropped` more as lost.
    pub fn log_samples(&self, irq: &IrqOff, sample: Option<&Logged<'_>>, dropped: u64) {
        self.owner.with_log(irq, |log| {
            let is_logged = sample.is_some_and(|sample| {
                (self.sampling.is_announced() || self.announce(log))
                    && self.report_losses(irq, log, Room::Sample(0))
                    && self.append_sample(irq, log, sample)
            });
            let taken = dropped + u64::from(sample.is_some());
            add(&self.sampling.taken, taken);
            add(&self.sampling.lost, taken - u64::from(is_logged));
            add(&self.sampling.unreported, taken - u64::from(is_logged));
        });
    }

    #[inline]
    fn append_sample(&self, irq: &IrqOff, log: &mut Appender<'_, K>, sample: &Logged<'_>) -> bool {
        let &Logged { timestamp, thread: thread @ (pid, tid, _), user, addresses, payload } =
            sample;
        let record =
            || Record::CallChain { pid, tid, id: self.id, cpu: irq.cpu(), user, addresses };
        log.name_thread(thread);
        match payload {
            [] => log.append_inline(timestamp, &record(), Room::Sample(0)),
            _ => log.append_with_payload(timestamp, &record(), payload),
        }
    }

    /// Returns whether the log now mentions every loss.
    fn report_losses(&self, irq: &IrqOff, log: &mut Appender<'_, K>, room: Room) -> bool {
        let samples = self.sampling.unreported.load(Relaxed);
        let cpu = self.id.cpu().unwrap_or(irq.cpu());
        let is_reported =
            samples == 0 || log.append(&Record::Lost { id: self.id, cpu, samples }, room);
        if is_reported {
            self.sampling.unreported.store(0, Relaxed);
        }
        is_reported
    }

    /// Ends the counter's part in a log, with its totals if it samples.
    pub fn sign_off(&self, irq: &IrqOff, log: &mut Appender<'_, K>) {
        let sampling = &self.sampling;
        if self.incomplete.load(Relaxed) && self.is_logged() && self.announce(log) {
            log.record(&Record::Gap { id: self.id, cause: Cause::PRIVILEGED, figure: 0 });
        }
        if self.id.mode().is_sampling() && self.announce(log) {
            self.report_losses(irq, log, Room::Kept);
            self.log_shares_and_overflows(log);
            let (samples_taken, samples_lost) =
                (sampling.taken.load(Relaxed), sampling.lost.load(Relaxed));
            let (id, events) = (self.id, self.total.load(Relaxed));
            log.append(&Record::Totals { id, events, samples_taken, samples_lost }, Room::Kept);
            log.give_back(self.closing_bytes());
        } else if sampling.lost.load(Relaxed) > 0 {
            log.count_lost_record();
        } else if self.is_logged() && self.encodings.is_partial && self.announce(log) {
            log.record(&self.share());
        }
        self.forget_log();
    }

    fn share(&self) -> Record<'_> {
        let Reading { id, enabled_ns, running_ns, .. } = self.reading();
        Record::Share { id, enabled_ns, running_ns }
    }

    /// Logs the share of the time that a partial count covers, and the overflows on each CPU.
    fn log_shares_and_overflows(&self, log: &mut Appender<'_, K>) {
        if self.encodings.is_partial {
            log.append(&self.share(), Room::Kept);
        }
        for (cpu, tally) in (0..).zip(self.options.tallies.iter()) {
            let overflows = tally.overflows.load(Relaxed);
            if overflows != 0 && self.flags.contains(Flags::OVERFLOWS_ONLY) {
                log.record(&Record::Overflows { id: self.id, cpu, overflows });
            }
        }
    }

    /// Readies the counter for another log.
    pub fn forget_log(&self) {
        let sampling = &self.sampling;
        sampling.is_announced.store(false, Relaxed);
        [&sampling.taken, &sampling.lost, &sampling.unreported]
            .into_iter()
            .for_each(|figure| figure.store(0, Relaxed));
    }
}
