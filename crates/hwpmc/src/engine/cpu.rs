//! One CPU's counters, and the hooks that change them: context switches and clock ticks.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use pmc_abi::log::Record;
use pmc_abi::rules::row_bit;
use pmc_abi::{CounterId, Flags};

use super::bank::{Bank, Here};
use super::counter::Counter;
use super::process::{Process, Target};
use super::thread::Rdpmc;
use super::{Driver, Statistic};
use crate::{IrqOff, Kernel, Result, Sleepable};

/// Invariant: a system-mode counter is in its bank from allocation until its release has unbound
/// it. A process-mode counter is in its bank only while `resident` is one of its targets, and a
/// detach rebinds each of that target's CPUs before it drops its reference. A process is resident
/// only while it has an attachment, so never when its record is freed.
pub(super) struct Cpu<K: Kernel> {
    system: Bank<K>,
    process: Bank<K>,
    resident: Cell<Option<NonNull<Process<K>>>>,
    ticks: Cell<u32>,
    /// The rows of `process`.
    bound_rows: Cell<u64>,
    rdpmc: Rdpmc,
}

// SAFETY: the pointers name values that are `Sync`.
unsafe impl<K: Kernel> Send for Cpu<K> {}

impl<K: Kernel> Cpu<K> {
    pub fn new(cx: &mut Sleepable, kind: usize) -> Result<Self> {
        Ok(Self {
            system: Bank::new(cx, kind)?,
            process: Bank::new(cx, kind)?,
            resident: Cell::new(None),
            ticks: Cell::new(0),
            bound_rows: Cell::new(0),
            rdpmc: Rdpmc::default(),
        })
    }

    pub fn resident(&self) -> *const Process<K> {
        self.resident.get().map_or(core::ptr::null(), |process| process.as_ptr())
    }
}

impl<K: Kernel> Driver<K> {
    #[inline]
    fn here<'a>(&'a self, irq: &'a IrqOff) -> Option<(&'a Cpu<K>, Here<'a, K>)> {
        let cpu = self.cpus.get(irq)?;
        Some((cpu, Here { irq, classes: &self.classes, queues: &self.queues, ticks: &cpu.ticks }))
    }

    /// The reading of a counter with which the caller counts itself alone, if no other thread of its
    /// is on a CPU and it is not multiplexed. This takes no lock and writes nothing.
    #[inline]
    pub(super) fn read_here<R>(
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
    pub(super) fn fold_software_event(&self, irq: &IrqOff, rows: u64) {
        let Some((cpu, here)) = self.here(irq) else { return };
        [&cpu.system, &cpu.process].into_iter().for_each(|bank| bank.fold_eager(&here, rows));
    }

    /// Adds to `counter` what it has counted on this CPU so far.
    #[inline]
    pub(super) fn fold(&self, irq: &IrqOff, counter: &Counter<K>) {
        let Some((cpu, here)) = self.here(irq) else { return };
        if !counter.is_raw {
            let bank = if counter.id.mode().is_system() { &cpu.system } else { &cpu.process };
            bank.fold(&here, bank.find(u64::MAX, counter));
        } else if counter.id.cpu() == Some(irq.cpu()) {
            counter.total.store(counter.class.read(irq, counter.own_row), Ordering::Relaxed);
        }
    }

    /// Starts or stops this CPU's counters as they now require.
    pub(super) fn update(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq) else { return };
        for bank in [&cpu.system, &cpu.process].into_iter().filter(|bank| bank.used() != 0) {
            bank.update(&here, u64::MAX);
        }
    }

    /// Folds in every counter of this CPU's, and logs its samples.
    pub(super) fn catch_up(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq) else { return };
        [&cpu.system, &cpu.process].into_iter().for_each(|bank| bank.fold(&here, u64::MAX));
        self.sweep(cpu, &here);
    }

    /// Logs what the NMIs have left, and ends the rest of throttled counters. Returns whether there
    /// were any samples.
    fn sweep(&self, cpu: &Cpu<K>, here: &Here<'_, K>) -> bool {
        let Some(queue) = self.queues.get(here.irq) else { return false };
        let had_samples = queue.drain(here.irq);
        if queue.throttle.take_resting() {
            [&cpu.system, &cpu.process].into_iter().for_each(|bank| bank.rearm(here));
        }
        had_samples
    }

    /// Binds a system-mode counter to this CPU.
    pub(super) fn bind_system(&self, irq: &IrqOff, counter: &Counter<K>) {
        if let Some(cpu) = self.cpus.get(irq).filter(|_| !counter.is_raw) {
            // SAFETY: by `Cpu`'s invariant, its release unbinds it.
            unsafe { cpu.system.bind(counter) };
        }
    }

    pub(super) fn unbind_system(&self, irq: &IrqOff, counter: &Counter<K>) {
        if let Some((cpu, here)) = self.here(irq) {
            let slot = cpu.system.find(u64::MAX, counter);
            cpu.system.update(&here, !slot);
            cpu.rdpmc.note_use(cpu.system.rows(slot));
            cpu.system.unbind(slot);
        }
    }

    /// The hook for a watched thread that has come onto this CPU, or runs for the first time.
    ///
    /// It makes the bank match the current process's attachments, so it can be repeated, and the
    /// driver calls it wherever those change.
    pub fn switch_in(&self, irq: &IrqOff) {
        let Some(process) = self.processes.current(irq) else { return };
        let Some((cpu, here)) = self.here(irq) else { return };
        let mut target = process.as_target.lock(irq);
        let (before, mut keep, mut rows) = (cpu.process.used(), 0, 0);
        for attachment in target.attachments.iter() {
            let counter = &*attachment.counter;
            if !attachment.is_dormant && counter.covers_thread(irq) {
                rows |= row_bit(counter.id.row());
                keep |= match if before == 0 { 0 } else { cpu.process.find(before, counter) } {
                    // SAFETY: by `Cpu`'s invariant, a detach unbinds it.
                    0 => unsafe { cpu.process.bind(counter) },
                    slot => slot,
                };
            }
        }
        let rows_before = cpu.bound_rows.replace(rows);
        for (class, rows) in self.classes.split(rows & !rows_before) {
            class.ops.switch_in(irq, rows);
        }
        let needs_rdpmc = cpu.process.noticed(keep).any(|(counter, _)| counter.needs_rdpmc());
        if needs_rdpmc {
            let in_use = cpu.system.rows(u64::MAX) | cpu.process.live_rows();
            cpu.rdpmc.allow(irq, &self.classes, !(in_use | self.reserved_rows(irq.cpu())));
        }
        cpu.rdpmc.note_use(rows);
        cpu.process.update(&here, keep);
        if before & !keep != 0 {
            self.leave(cpu, irq, &mut target, before & !keep, rows_before & !rows, needs_rdpmc);
        }
        if (before == 0) != (keep == 0) {
            process.set_here(irq, &mut target, keep != 0);
            cpu.resident.set((keep != 0).then(|| NonNull::from(&**process)));
        }
    }

    /// The hook for a watched thread that is leaving this CPU, or exiting.
    pub fn switch_out(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq) else { return };
        let Some(process) = cpu.resident.take() else { return };
        // SAFETY: by `Cpu`'s invariant, a resident process is live.
        let process = unsafe { process.as_ref() };
        cpu.process.stop_all(&here);
        let mut target = process.as_target.lock(irq);
        self.leave(cpu, irq, &mut target, u64::MAX, cpu.bound_rows.take(), false);
        process.set_here(irq, &mut target, false);
    }

    /// Unbinds `slots`, which have stopped, and so frees `rows`.
    #[inline]
    fn leave(
        &self,
        cpu: &Cpu<K>,
        irq: &IrqOff,
        target: &mut Target<K>,
        slots: u64,
        rows: u64,
        needs_rdpmc: bool,
    ) {
        cpu.process.noticed(slots).for_each(|(it, events)| log_slice(irq, target, it, events));
        cpu.process.unbind(slots);
        if !needs_rdpmc {
            cpu.rdpmc.forbid::<K>(irq);
        }
        self.classes.split(rows).for_each(|(class, rows)| class.ops.switch_out(irq, rows));
    }

    /// The hook for a clock tick that the driver has asked for. It folds in each counter long before
    /// it could wrap twice, ends the turn of multiplexed ones, and logs the NMIs' samples.
    pub fn tick(&self, irq: &IrqOff) {
        self.cpus.get(irq).inspect(|cpu| cpu.ticks.update(|ticks| ticks.wrapping_add(1)));
        let Some((cpu, here)) = self.here(irq) else { return };
        K::want_ticks(irq, false);
        if self.sweep(cpu, &here) {
            self.stats.count(irq, Statistic::LogSweeps);
        }
        self.queues.get(irq).inspect(|queue| queue.watch_energy(irq, &self.classes));
        for bank in [&cpu.system, &cpu.process].into_iter().filter(|bank| bank.needs_ticks()) {
            bank.fold(&here, u64::MAX);
            bank.update(&here, u64::MAX);
        }
    }
}

/// Logs the `events` of a thread's turn on a CPU, or keeps them for its process's exit.
#[inline(never)]
fn log_slice<K: Kernel>(irq: &IrqOff, target: &mut Target<K>, counter: &Counter<K>, events: u64) {
    if counter.flags.contains(Flags::LOG_PROCEXIT)
        && let Some(attachment) = target.attachments.iter_mut().find(|a| a.counter.is(counter))
    {
        attachment.events = attachment.events.wrapping_add(events);
    }
    if counter.flags.contains(Flags::LOG_PROCCSW) && (events != 0 || counter.is_started()) {
        let (pid, tid) = (K::current_pid(), K::current_tid(irq));
        counter.log(irq, &Record::ProcCsw { id: counter.id, pid, tid, value: events });
    }
}
