//! A counter's value, and where it may be counting.

use core::sync::atomic::Ordering;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::Flags;
use pmc_abi::op::{DISTURBED, INCOMPLETE, PARTIAL, Reading};

use super::needs::Needs;
use super::objects::{Attachment, Control, Counter, Process, Registry};
use crate::class::Config;
use crate::support::Shared;
use crate::{CpuSet, IrqOff, Kernel, Result, Sleepable};

const PAGE_BYTES: usize = 4096;

impl<K: Kernel> Counter<K> {
    /// Its encoding, as far as that is the same on every core.
    pub fn config(&self) -> &Config {
        &self.encodings.common
    }

    pub fn has_row(&self, row: u32) -> bool {
        row.wrapping_sub(self.row) <= self.config().is_pair.into()
    }

    /// Has its user pay for its memory, with room for this many targets.
    pub fn pay_for(&self, registry: &Registry<K>, targets: usize) -> Result<()> {
        let page = if self.thread.is_some() { PAGE_BYTES } else { 0 };
        let own = size_of::<Self>()
            + page
            + self.sampling.bytes()
            + self.options.bytes()
            + self.encodings.bytes();
        // A target's list can be half empty too.
        let link = size_of::<Shared<K, Process<K>>>() + 2 * size_of::<Attachment<K>>();
        self.charge.raise_to(&registry.quotas, own + targets * link)
    }

    #[inline]
    pub(crate) fn reading(&self) -> Reading {
        let mut reading = Reading {
            id: self.id,
            status: if self.incomplete.load(Relaxed) { INCOMPLETE } else { 0 },
            value: self.total.load(Relaxed),
            ..Reading::default()
        };
        reading.status |= if self.config().is_disturbed { DISTURBED } else { 0 };
        if self.needs.contains(Needs::MULTIPLEXING) {
            reading.status |= if self.encodings.is_partial { PARTIAL } else { 0 };
            let running = self.time_running.load(Relaxed);
            reading.running_ns = nanoseconds::<K>(running);
            reading.enabled_ns =
                nanoseconds::<K>(running.wrapping_add(self.time_waiting.load(Relaxed)));
        }
        reading
    }

    /// Whether it samples, or its count goes into another counter's samples.
    pub fn is_queued(&self) -> bool {
        self.id.mode().is_sampling() || self.flags.contains(Flags::SAMPLE_COUNTS)
    }

    pub fn is_started(&self) -> bool {
        self.gate.load(Ordering::Relaxed) & self.gate_bit != 0
    }

    /// Whether it counts for the current thread of a process that is its target.
    #[inline]
    pub fn covers_thread(&self, irq: &IrqOff) -> bool {
        self.thread.as_ref().is_none_or(|thread| thread.tid == K::current_tid(irq))
    }

    /// Adds to the total. A counter that is on one CPU at a time needs no locked instruction.
    #[inline]
    pub fn add(&self, events: u64) {
        if self.id.mode().is_system() || self.thread.is_some() {
            let total = self.total.load(Ordering::Relaxed).wrapping_add(events);
            self.total.store(total, Ordering::Relaxed);
        } else {
            self.total.fetch_add(events, Ordering::Relaxed);
        }
    }

    /// Whether it may be in a slot of any CPU but this one, where `here` is resident.
    ///
    /// A CPU reads the gates before it lists itself, all under the target's lock. So whoever
    /// `has_moved_gate` must take that lock, for each CPU to either see the change or be seen.
    #[inline]
    pub fn is_elsewhere(
        &self,
        irq: &IrqOff,
        here: *const Process<K>,
        has_moved_gate: bool,
    ) -> bool {
        match self.id.cpu() {
            Some(cpu) => cpu != irq.cpu(),
            None if self.thread.is_some() => !self.covers_thread(irq),
            None => (self.control.lock(irq).targets.iter()).any(|target| {
                let _arrivals = has_moved_gate.then(|| target.as_target.lock(irq));
                target.cpu_count() > u32::from(core::ptr::eq(&**target, here))
            }),
        }
    }

    /// Takes note of a change of targets: a new one before it counts, and an old one after it is
    /// folded in.
    pub fn count_targets(&self, cx: &mut Sleepable) {
        self.control.with(cx, |control| {
            let is_private =
                !self.needs.contains(Needs::MULTIPLEXING) && self.counts_only_owner(control);
            self.is_private.store(is_private, Ordering::Release);
        });
    }

    pub fn counts_only_owner(&self, control: &Control<K>) -> bool {
        matches!(&*control.targets, [only] if only.is(&self.owner))
    }

    /// Adds each CPU on which it is in a slot.
    pub fn add_cpus(&self, irq: &IrqOff, cpus: &mut CpuSet) {
        if let Some(cpu) = self.id.cpu() {
            cpus.insert(cpu);
        }
        for target in self.control.lock(irq).targets.iter() {
            cpus.add_all(&target.as_target.lock(irq).cpus);
        }
    }
}

/// The product below fits for any clock slower than 18 GHz.
fn nanoseconds<K: Kernel>(ticks: u64) -> u64 {
    const PER_SECOND: u64 = 1_000_000_000;
    let rate = K::clock_rate().max(1);
    (ticks / rate)
        .wrapping_mul(PER_SECOND)
        .wrapping_add((ticks % rate).wrapping_mul(PER_SECOND) / rate)
}
