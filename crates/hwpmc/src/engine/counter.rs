//! An allocated counter.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use pmc_abi::rules::Progress;
use pmc_abi::{CounterId, Flags, Mode};

use super::Registry;
use super::extras::Extras;
use super::info::Name;
use super::kinds::Encodings;
use super::process::{Attachment, Process};
use super::quota::Charge;
use super::sampling::Sampling;
use super::thread::ThreadScope;
use crate::classes::{ClassRef, Config, Exposure};
use crate::support::{List, Shared, SpinLock};
use crate::{CpuSet, IrqOff, Kernel, Result, Sleepable};

const PAGE_BYTES: usize = 4096;

pub(super) struct Counter<K: Kernel> {
    pub id: CounterId,
    pub event: u32,
    pub name: Name,
    pub flags: Flags,
    pub owner: Shared<K, Process<K>>,
    pub class: ClassRef,
    /// Its row, as its class numbers them.
    pub own_row: u32,
    pub encodings: Encodings,
    /// Whether it has one encoding, and nothing to do with samples.
    pub is_plain: bool,
    /// The bits of its register.
    pub mask: u64,
    pub exposure: Exposure,
    pub needs: Needs,
    pub thread: Option<ThreadScope<K>>,
    /// Whether its owner is its one target, and it always has its row.
    pub is_private: AtomicBool,
    /// Whether its value is a shared register's own, rather than a sum of differences.
    pub is_raw: bool,
    /// The sum of the intervals that have been folded in.
    pub total: AtomicU64,
    pub period: AtomicU64,
    /// For a multiplexed counter, the clock's ticks while it was started and lacked its row, and
    /// while it had it. An interval goes to only one, so a read between two additions cannot make
    /// an exact count look like an estimate.
    pub time_waiting: AtomicU64,
    pub time_running: AtomicU64,
    /// The set of its owner's started counters, in process mode or on its CPU. One word holds them,
    /// so that every CPU sees a group start or stop as one.
    pub gate: Shared<K, AtomicU64>,
    /// The set that holds this counter's place there.
    pub gate_bit: u64,
    /// Whether a process that it should cover has gone uncounted.
    pub incomplete: AtomicBool,
    pub sampling: Sampling<K>,
    pub extras: Extras<K>,
    pub control: SpinLock<K, Control<K>>,
    pub charge: Charge<K>,
}

bitflags::bitflags! {
    /// What a counter needs of a CPU, beyond being started and stopped. Most need nothing.
    #[derive(Clone, Copy)]
    pub(super) struct Needs: u8 {
        /// It is multiplexed, or one kind of core lacks its event.
        const TURNS = 1 << 0;
        /// Its register, or the energy that its samples carry, could wrap twice if it were left alone.
        const TICKS = 1 << 1;
        /// It is read from memory, so each software event is folded in at once.
        const EACH_EVENT = 1 << 2;
        /// It logs its count, or has a page.
        const NOTICE = 1 << 3;
    }
}

impl Needs {
    pub fn of(id: CounterId, flags: Flags, encodings: &Encodings, exposure: Exposure) -> Self {
        let (has_turns, has_page) =
            (id.turn() != 0 || encodings.is_partial(), id.serial().is_some());
        let is_in_memory = has_page || (id.mode() == Mode::SystemCounting && !has_turns);
        let logs = flags.intersects(Flags::LOG_PROCCSW | Flags::LOG_PROCEXIT);
        let mut needs = Self::empty();
        needs.set(Self::TURNS, has_turns);
        needs.set(Self::TICKS, encodings.configs[0].width < 64 || flags.contains(Flags::ENERGY));
        needs.set(Self::EACH_EVENT, is_in_memory && exposure == Exposure::Software);
        needs.set(Self::NOTICE, has_page || logs);
        needs
    }
}

pub(super) struct Control<K: Kernel> {
    pub progress: Progress,
    pub targets: List<K, Shared<K, Process<K>>>,
}

impl<K: Kernel> Counter<K> {
    /// Its encoding, as far as that is the same on every core.
    pub fn config(&self) -> &Config {
        &self.encodings.configs[0]
    }

    /// Has its user pay for its memory, with room for this many targets.
    pub fn pay_for(&self, registry: &Registry<K>, targets: usize) -> Result<()> {
        let page = if self.thread.is_some() { PAGE_BYTES } else { 0 };
        let own = size_of::<Self>() + page + self.sampling.bytes() + self.extras.bytes();
        // A target's list can be half empty too.
        let link = size_of::<Shared<K, Process<K>>>() + 2 * size_of::<Attachment<K>>();
        self.charge.raise_to(registry, own + targets * link)
    }

    pub fn is_partial(&self) -> bool {
        self.encodings.is_partial()
    }

    /// Whether it samples, or goes with samples.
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
            let is_private = !self.needs.contains(Needs::TURNS) && self.counts_only_owner(control);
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
