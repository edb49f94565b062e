//! A counter's part in its owner's log, and its threads' unfinished periods.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use pmc_abi::log::Record;
use pmc_abi::{Flags, Mode, PERIOD_MAX};

use super::counter::Counter;
use super::log::{Appender, Room};
use crate::support::List;
use crate::{IrqOff, Kernel, Result, Sleepable};

/// How many threads' periods one counter can keep apart.
const THREADS: usize = 1024;
/// The bytes of a counter's last two records: its losses and its totals.
const CLOSING_BYTES: usize = 160;

pub(super) struct Sampling<K: Kernel> {
    /// By thread id: that id times [`PERIOD_MAX`], plus the events since the thread's last sample.
    threads: List<K, AtomicU64>,
    /// Such events of threads that have ended or been displaced. The next new thread takes them on,
    /// so that short-lived ones are sampled too.
    unclaimed: AtomicU64,

    // The rest changes only under the log's lock.
    is_announced: AtomicBool,
    taken: AtomicU64,
    lost: AtomicU64,
    /// Those of the lost that the log does not mention yet.
    unreported: AtomicU64,
}

impl<K: Kernel> Sampling<K> {
    pub fn new(cx: &mut Sleepable, mode: Mode, flags: Flags) -> Result<Self> {
        let is_by_thread =
            !mode.is_system() && (mode.is_sampling() || flags.contains(Flags::SAMPLE_COUNTS));
        let zero = || AtomicU64::new(0);
        let threads = List::filled(cx, if is_by_thread { THREADS } else { 0 }, |_| Ok(zero()))?;
        Ok(Self {
            threads,
            unclaimed: zero(),
            is_announced: AtomicBool::new(false),
            taken: zero(),
            lost: zero(),
            unreported: zero(),
        })
    }

    pub fn is_announced(&self) -> bool {
        self.is_announced.load(Relaxed)
    }

    /// The memory that it has allocated.
    pub fn bytes(&self) -> usize {
        size_of_val::<[_]>(&self.threads)
    }

    /// Takes the events that `tid` has kept, if it has.
    fn take_own(&self, tid: u32) -> Option<u64> {
        let place = self.threads.get(tid as usize % THREADS)?;
        let is_own = |kept: u64| (kept / PERIOD_MAX == u64::from(tid)).then_some(0);
        place.fetch_update(Relaxed, Relaxed, is_own).ok().map(|kept| kept % PERIOD_MAX)
    }

    /// How far into a period, and short of its end, `tid` goes on.
    pub fn resume(&self, tid: u32, period: u64) -> u64 {
        let claim = |unclaimed: u64| (unclaimed > 0).then(|| unclaimed.saturating_sub(period - 1));
        let events = self
            .take_own(tid)
            .or_else(|| self.unclaimed.fetch_update(Relaxed, Relaxed, claim).ok());
        events.unwrap_or(0).min(period - 1)
    }

    /// Keeps the `events` that `tid` has had since its last sample.
    pub fn suspend(&self, tid: u32, events: u64) {
        let kept = u64::from(tid).wrapping_mul(PERIOD_MAX) | events;
        let displaced = self
            .threads
            .get(tid as usize % THREADS)
            .map_or(events, |place| place.swap(kept, Relaxed) % PERIOD_MAX);
        if displaced != 0 {
            self.unclaimed.fetch_add(displaced, Relaxed);
        }
    }

    /// Takes all the events of a counter that samples carry which `tid` has had since its last sample.
    pub fn take_kept(&self, tid: u32) -> u64 {
        self.take_own(tid).unwrap_or_else(|| self.unclaimed.swap(0, Relaxed))
    }

    /// Keeps those, however many they are.
    pub fn keep(&self, tid: u32, events: u64) {
        if events < PERIOD_MAX {
            self.suspend(tid, events);
        } else {
            self.unclaimed.fetch_add(events, Relaxed);
        }
    }

    /// Passes on the events of a thread that is ending.
    pub fn retire(&self, tid: u32) {
        if let Some(events) = self.take_own(tid) {
            self.unclaimed.fetch_add(events, Relaxed);
        }
    }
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
                self.announce_extras(log);
            }
        }
        self.sampling.is_announced()
    }

    fn closing_bytes(&self) -> usize {
        CLOSING_BYTES + self.extra_log_bytes()
    }

    pub fn allocation(&self) -> Record<'_> {
        Record::allocation(
            self.id,
            self.event,
            self.flags & Flags::all(),
            self.period.load(Relaxed),
            self.name.text(),
        )
    }

    /// Logs a record that names this counter.
    pub fn log(&self, irq: &IrqOff, record: &Record<'_>) {
        self.owner.with_log(irq, |log| {
            if self.announce(log) { log.record(record) } else { log.count_lost_record() }
        });
    }

    /// Logs a sample with its time stamp and its addenda, or counts it as lost, and counts `dropped`
    /// more as lost.
    pub fn log_samples(
        &self,
        irq: &IrqOff,
        sample: Option<(u64, &Record<'_>, &[Option<Record<'_>>])>,
        dropped: u64,
    ) {
        self.owner.with_log(irq, |log| {
            let is_logged = sample.is_some_and(|(timestamp, sample, addenda)| {
                let mut addenda = addenda.iter().flatten();
                let room = Room::Sample(addenda.clone().map(Record::len).sum());
                self.announce(log)
                    && self.report_losses(irq, log, Room::Sample(0))
                    && log.append_at(timestamp, sample, room)
                    && addenda.all(|record| log.append_at(timestamp, record, Room::Kept))
            });
            let taken = dropped + u64::from(sample.is_some());
            add(&self.sampling.taken, taken);
            add(&self.sampling.lost, taken - u64::from(is_logged));
            add(&self.sampling.unreported, taken - u64::from(is_logged));
        });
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
        if self.id.mode().is_sampling() && self.announce(log) {
            self.report_losses(irq, log, Room::Kept);
            self.sign_off_extras(log);
            let (samples_taken, samples_lost) =
                (sampling.taken.load(Relaxed), sampling.lost.load(Relaxed));
            log.append(
                &Record::Totals {
                    id: self.id,
                    events: self.total.load(Relaxed),
                    samples_taken,
                    samples_lost,
                },
                Room::Kept,
            );
            log.give_back(self.closing_bytes());
        } else if sampling.lost.load(Relaxed) > 0 {
            log.count_lost_record();
        }
        self.forget_log();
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
