//! One CPU's counters: which are bound to it, which are counting, and how their counts are folded in.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use pmc_abi::ROW_MAX;
use pmc_abi::rules::{members, row_bit};

use super::Driver;
use super::counter::Counter;
use super::process::{Process, Target};
use crate::classes::Entry;
use crate::support::List;
use crate::{IrqOff, Kernel, Result, Sleepable};

/// A row on one CPU.
struct Slot<K: Kernel> {
    counter: Cell<Option<NonNull<Counter<K>>>>,
    /// The register's value when the present interval began.
    base: Cell<u64>,
}

/// Invariant: the pointers are live. A system-mode counter is in its slot from allocation until its
/// release has unbound it. A process-mode counter is in a slot only while `resident` is one of its
/// targets, and a detach rebinds each of that target's CPUs before it drops its reference. A process
/// is resident only while it has an attachment, so never when its record is freed.
pub(super) struct Cpu<K: Kernel> {
    slots: List<K, Slot<K>>,
    resident: Cell<Option<NonNull<Process<K>>>>,
    /// The slots that hold the resident process's counters.
    bound: Cell<u64>,
    /// The slots that are counting.
    live: Cell<u64>,
}

// SAFETY: the pointers name values that are `Sync`.
unsafe impl<K: Kernel> Send for Cpu<K> {}

impl<K: Kernel> Cpu<K> {
    pub fn new(cx: &mut Sleepable) -> Result<Self> {
        let empty = |_: &mut Sleepable| Ok(Slot { counter: Cell::new(None), base: Cell::new(0) });
        let slots = List::filled(cx, ROW_MAX, empty)?;
        Ok(Self { slots, resident: Cell::new(None), bound: Cell::new(0), live: Cell::new(0) })
    }

    /// The occupied slots among `rows`.
    fn occupied(&self, rows: u64) -> impl Iterator<Item = (&Slot<K>, &Counter<K>)> {
        members(rows).filter_map(|row| {
            let slot = self.slots.get(row as usize)?;
            // SAFETY: by the invariant, a counter in a slot is live.
            Some((slot, unsafe { slot.counter.get()?.as_ref() }))
        })
    }

    fn put(&self, row: u32, counter: Option<&Counter<K>>) {
        if let Some(slot) = self.slots.get(row as usize) {
            slot.counter.set(counter.map(NonNull::from));
        }
    }

    /// The set that holds `counter`'s slot, if it is in one here.
    pub fn slot_of(&self, counter: &Counter<K>) -> u64 {
        let row = row_bit(counter.id.row());
        if self.occupied(row).any(|(_, found)| core::ptr::eq(found, counter)) { row } else { 0 }
    }

    pub fn resident(&self) -> *const Process<K> {
        self.resident.get().map_or(core::ptr::null(), |process| process.as_ptr())
    }
}

impl<K: Kernel> Slot<K> {
    /// Ends the present interval and begins the next.
    fn fold(&self, irq: &IrqOff, class: &Entry<K>, counter: &Counter<K>) {
        let now = class.ops.read(irq, counter.id.row() - class.first_row);
        let mask = u64::MAX.wrapping_shr(64u32.wrapping_sub(counter.config.width));
        let events = now.wrapping_sub(self.base.replace(now)) & mask;
        if events != 0 {
            counter.total.fetch_add(events, Ordering::Relaxed);
        }
    }
}

impl<K: Kernel> Driver<K> {
    /// Each class that has some of `rows`, with those rows as the class numbers them.
    fn by_class(&self, rows: u64) -> impl Iterator<Item = (&Entry<K>, u64)> {
        let classes = if rows == 0 { &[] } else { self.classes.entries() };
        classes.iter().map(move |class| (class, class.own_rows(rows))).filter(|&(_, own)| own != 0)
    }

    fn start_rows(&self, irq: &IrqOff, cpu: &Cpu<K>, rows: u64) {
        for (class, own) in self.by_class(rows) {
            for (slot, counter) in cpu.occupied(own << class.first_row) {
                let row = counter.id.row() - class.first_row;
                class.ops.configure(irq, row, Some(&counter.config));
                slot.base.set(class.ops.read(irq, row));
            }
            class.ops.start(irq, own);
        }
        cpu.live.update(|live| live | rows);
    }

    fn stop_rows(&self, irq: &IrqOff, cpu: &Cpu<K>, rows: u64) {
        for (class, own) in self.by_class(rows) {
            class.ops.stop(irq, own);
            for (slot, counter) in cpu.occupied(own << class.first_row) {
                slot.fold(irq, class, counter);
                class.ops.configure(irq, counter.id.row() - class.first_row, None);
            }
        }
        cpu.live.update(|live| live & !rows);
    }

    /// Starts or stops each of `rows` as its counter now requires, and folds in those that go on.
    pub(super) fn sync_rows(&self, irq: &IrqOff, cpu: &Cpu<K>, rows: u64) {
        let (live, mut wanted) = (cpu.live.get(), 0);
        for (slot, counter) in cpu.occupied(rows) {
            if counter.running.load(Ordering::Relaxed) {
                let row = row_bit(counter.id.row());
                wanted |= row;
                if let Some(class) = self.classes.entries().get(counter.class)
                    && live & row != 0
                {
                    slot.fold(irq, class, counter);
                }
            }
        }
        self.stop_rows(irq, cpu, rows & live & !wanted);
        self.start_rows(irq, cpu, wanted & !live);
    }

    /// Brings this CPU's part of `counter` up to date.
    #[inline]
    pub(super) fn sync(&self, irq: &IrqOff, counter: &Counter<K>) {
        if !counter.is_raw {
            if let Some(cpu) = self.cpus.get(irq) {
                self.sync_rows(irq, cpu, cpu.slot_of(counter));
            }
        } else if counter.id.cpu() == Some(irq.cpu())
            && let Some(class) = self.classes.entries().get(counter.class)
        {
            let value = class.ops.read(irq, counter.id.row() - class.first_row);
            counter.total.store(value, Ordering::Relaxed);
        }
    }

    /// Puts a system-mode counter into its slot on this CPU.
    pub(super) fn bind_system(&self, irq: &IrqOff, counter: &Counter<K>) {
        if let Some(cpu) = self.cpus.get(irq).filter(|_| !counter.is_raw) {
            cpu.put(counter.id.row(), Some(counter));
        }
    }

    /// Takes it out again.
    pub(super) fn unbind_system(&self, irq: &IrqOff, counter: &Counter<K>) {
        if let Some(cpu) = self.cpus.get(irq) {
            self.unbind(irq, cpu, cpu.slot_of(counter));
        }
    }

    fn unbind(&self, irq: &IrqOff, cpu: &Cpu<K>, rows: u64) {
        self.stop_rows(irq, cpu, rows & cpu.live.get());
        members(rows).for_each(|row| cpu.put(row, None));
    }

    /// Makes `rows` the resident process's slots. Those that are new have been filled.
    fn set_bound(&self, irq: &IrqOff, cpu: &Cpu<K>, rows: u64) {
        let before = cpu.bound.replace(rows);
        let (leaving, arriving) = (before & !rows, rows & !before);
        self.unbind(irq, cpu, leaving);
        self.by_class(leaving).for_each(|(class, own)| class.ops.switch_out(irq, own));
        self.by_class(arriving).for_each(|(class, own)| class.ops.switch_in(irq, own));
        self.sync_rows(irq, cpu, arriving);
    }

    /// The hook for a watched thread that has come onto this CPU, or runs for the first time.
    ///
    /// It makes the slots match the current process's attachments, so it can be repeated, and the
    /// driver calls it wherever those change.
    pub fn switch_in(&self, irq: &IrqOff) {
        let (Some(cpu), Some(process)) = (self.cpus.get(irq), self.processes.current(irq)) else {
            return;
        };
        let mut target = process.as_target.lock(irq);
        let mut rows = 0;
        for attachment in target.attachments.iter().filter(|a| !a.awaits_exec) {
            let row = attachment.counter.id.row();
            cpu.put(row, Some(&attachment.counter));
            rows |= row_bit(row);
        }
        self.set_bound(irq, cpu, rows);
        set_resident(irq, cpu, &mut target, (rows != 0).then_some(&**process));
    }

    /// The hook for a watched thread that is leaving this CPU, or exiting.
    pub fn switch_out(&self, irq: &IrqOff) {
        let Some(cpu) = self.cpus.get(irq) else { return };
        let Some(process) = cpu.resident.get() else { return };
        self.set_bound(irq, cpu, 0);
        // SAFETY: by `Cpu`'s invariant, a resident process is live.
        set_resident(irq, cpu, &mut unsafe { process.as_ref() }.as_target.lock(irq), None);
    }
}

fn set_resident<K: Kernel>(
    irq: &IrqOff,
    cpu: &Cpu<K>,
    target: &mut Target<K>,
    process: Option<&Process<K>>,
) {
    match (cpu.resident.replace(process.map(NonNull::from)), process) {
        (None, Some(_)) => {
            target.cpus.insert(irq.cpu());
            target.cpu_count += 1;
        }
        (Some(_), None) => {
            target.cpus.remove(irq.cpu());
            target.cpu_count -= 1;
        }
        _ => {}
    }
}
