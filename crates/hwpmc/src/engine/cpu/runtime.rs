//! Each CPU's counters, and the rest of what the driver uses with interrupts off.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use pmc_abi::CounterId;

use super::slots::{Here, Slots};
use super::user_reads::UserReads;
use crate::class::Classes;
use crate::engine::sample::Queue;
use crate::engine::state::{Counter, Process, Processes};
use crate::engine::stats::Stats;
use crate::support::{PerCpu, Shared};
use crate::{IrqOff, Kernel, Result, Sleepable};

/// Invariant: a system-mode counter is in a slot from allocation until its release has unbound
/// it. A process-mode counter is in a slot only while `resident` is one of its targets, and a
/// detach rebinds each of that target's CPUs before it drops its reference. A process is resident
/// only while it has an attachment, so never when its record is freed.
pub(crate) struct Cpu<K: Kernel> {
    pub(super) system: Slots<K>,
    pub(super) process: Slots<K>,
    pub(super) resident: Cell<Option<NonNull<Process<K>>>>,
    pub(super) ticks: Cell<u32>,
    /// How far its clock has gone back in all, by starting again after a sleep.
    pub(super) rewound: Cell<u64>,
    /// Its clock when it last went to sleep.
    pub(super) clock_at_sleep: Cell<u64>,
    /// The rows of `process`.
    pub(super) bound_rows: Cell<u64>,
    pub(super) user_reads: UserReads,
}

// SAFETY: the pointers name values that are `Sync`.
unsafe impl<K: Kernel> Send for Cpu<K> {}

impl<K: Kernel> Cpu<K> {
    pub fn new(cx: &mut Sleepable, kind: usize) -> Result<Self> {
        Ok(Self {
            system: Slots::new(cx, kind)?,
            process: Slots::new(cx, kind)?,
            resident: Cell::new(None),
            ticks: Cell::new(0),
            rewound: Cell::new(0),
            clock_at_sleep: Cell::new(0),
            bound_rows: Cell::new(0),
            user_reads: UserReads::default(),
        })
    }

    pub fn resident(&self) -> *const Process<K> {
        self.resident.get().map_or(core::ptr::null(), |process| process.as_ptr())
    }
}

/// All that the hot paths need. None of it is behind the driver's lock.
pub(crate) struct Runtime<K: Kernel> {
    pub classes: Classes<K>,
    pub cpus: PerCpu<K, Cpu<K>>,
    pub queues: PerCpu<K, Queue<K>>,
    /// See [`Arch::HAS_NMI`](crate::arch::Arch::HAS_NMI).
    pub has_nmi: bool,
    pub processes: Processes<K>,
    pub stats: Shared<K, Stats<K>>,
}

impl<K: Kernel> Runtime<K> {
    #[inline]
    pub(super) fn here<'a>(&'a self, irq: &'a IrqOff) -> Option<(&'a Cpu<K>, Here<'a, K>)> {
        let cpu = self.cpus.get(irq)?;
        Some((cpu, Here { irq, classes: &self.classes, queues: &self.queues, ticks: &cpu.ticks }))
    }

    /// The reading of a counter with which the caller counts itself alone, if no other thread of
    /// its is on a CPU and it is not multiplexed. This takes no lock and writes nothing.
    #[inline]
    pub(crate) fn read_here<R>(
        &self,
        irq: &IrqOff,
        id: CounterId,
        result: impl FnOnce(&Counter<K>, u64) -> R,
    ) -> Option<R> {
        let (counter, events) = self.cpus.get(irq)?.process.peek(irq, id, |counter| {
            // It is bound here, so its target is the caller.
            counter.is_private.load(Ordering::Acquire) && counter.owner.cpu_count() == 1
        })?;
        Some(result(counter, counter.total.load(Ordering::Relaxed).wrapping_add(events)))
    }

    /// Folds in a software event that `rows` have counted, where it is read from memory.
    #[inline]
    pub(crate) fn fold_software_event(&self, irq: &IrqOff, rows: u64) {
        let Some((cpu, here)) = self.here(irq) else { return };
        [&cpu.system, &cpu.process].into_iter().for_each(|slots| slots.fold_eager(&here, rows));
    }

    /// Adds to `counter` what it has counted on this CPU so far.
    #[inline]
    pub(crate) fn fold(&self, irq: &IrqOff, counter: &Counter<K>) {
        let Some((cpu, here)) = self.here(irq) else { return };
        if !counter.is_raw {
            let slots = if counter.id.mode().is_system() { &cpu.system } else { &cpu.process };
            slots.fold(&here, slots.find(u64::MAX, counter));
        } else if counter.id.cpu() == Some(irq.cpu()) {
            let rewound = cpu.rewound.get().wrapping_sub(counter.rewound.load(Ordering::Relaxed));
            let clock = counter.class.read(irq, counter.own_row);
            counter.total.store(clock.wrapping_add(rewound), Ordering::Relaxed);
        }
    }

    /// Starts or stops this CPU's counters as they now require.
    pub(crate) fn update(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq) else { return };
        for slots in [&cpu.system, &cpu.process].into_iter().filter(|slots| slots.used() != 0) {
            slots.update(&here, u64::MAX);
        }
    }

    /// Binds a system-mode counter to this CPU.
    pub(crate) fn bind_system(&self, irq: &IrqOff, counter: &Counter<K>) {
        let Some(cpu) = self.cpus.get(irq) else { return };
        if counter.is_raw {
            counter.rewound.store(cpu.rewound.get(), Ordering::Relaxed);
        } else {
            // SAFETY: by `Cpu`'s invariant, its release unbinds it.
            unsafe { cpu.system.bind(counter) };
        }
    }

    pub(crate) fn unbind_system(&self, irq: &IrqOff, counter: &Counter<K>) {
        if let Some((cpu, here)) = self.here(irq) {
            let slot = cpu.system.find(u64::MAX, counter);
            cpu.system.update(&here, !slot);
            cpu.user_reads.note_use(cpu.system.rows(slot));
            cpu.system.unbind(slot);
        }
    }
}
