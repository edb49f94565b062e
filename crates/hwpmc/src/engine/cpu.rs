//! One CPU's counters, and the hooks that change them: context switches and clock ticks.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use pmc_abi::Flags;
use pmc_abi::log::Record;

use super::bank::{Bank, Here};
use super::counter::Counter;
use super::process::{Process, Target};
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
}

// SAFETY: the pointers name values that are `Sync`.
unsafe impl<K: Kernel> Send for Cpu<K> {}

impl<K: Kernel> Cpu<K> {
    pub fn new(cx: &mut Sleepable) -> Result<Self> {
        Ok(Self {
            system: Bank::new(cx)?,
            process: Bank::new(cx)?,
            resident: Cell::new(None),
            ticks: Cell::new(0),
        })
    }

    pub fn resident(&self) -> *const Process<K> {
        self.resident.get().map_or(core::ptr::null(), |process| process.as_ptr())
    }

    fn set_resident(&self, irq: &IrqOff, target: &mut Target<K>, process: Option<&Process<K>>) {
        match (self.resident.replace(process.map(NonNull::from)), process) {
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
}

impl<K: Kernel> Driver<K> {
    #[inline]
    fn here<'a>(&'a self, irq: &'a IrqOff) -> Option<(&'a Cpu<K>, Here<'a, K>)> {
        let cpu = self.cpus.get(irq)?;
        // Each CPU begins with another turn.
        Some((
            cpu,
            Here {
                irq,
                classes: &self.classes,
                queue: self.queues.get(irq)?,
                ticks: cpu.ticks.get().wrapping_add(irq.cpu()),
            },
        ))
    }

    /// Adds to `counter` what it has counted on this CPU so far.
    #[inline]
    pub(super) fn fold(&self, irq: &IrqOff, counter: &Counter<K>) {
        let Some((cpu, here)) = self.here(irq) else { return };
        if !counter.is_raw {
            let bank = if counter.id.mode().is_system() { &cpu.system } else { &cpu.process };
            bank.fold(&here, bank.find(u64::MAX, counter));
        } else if counter.id.cpu() == Some(irq.cpu())
            && let Some(class) = self.classes.entries().get(counter.class)
        {
            let value = class.ops.read(irq, counter.id.row() - class.first_row);
            counter.total.store(value, Ordering::Relaxed);
        }
    }

    /// Starts or stops this CPU's counters as they now require.
    pub(super) fn update(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq) else { return };
        for bank in [&cpu.system, &cpu.process].into_iter().filter(|bank| bank.used() != 0) {
            bank.update(&here);
        }
    }

    /// Folds in every counter of this CPU's, and logs its samples.
    pub(super) fn catch_up(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq) else { return };
        [&cpu.system, &cpu.process].into_iter().for_each(|bank| bank.fold(&here, u64::MAX));
        here.queue.drain(irq);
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
            cpu.system.update_keeping(&here, !cpu.system.find(u64::MAX, counter), &mut |_, _| {});
        }
    }

    /// The hook for a watched thread that has come onto this CPU, or runs for the first time.
    ///
    /// It makes the bank match the current process's attachments, so it can be repeated, and the
    /// driver calls it wherever those change.
    pub fn switch_in(&self, irq: &IrqOff) {
        let (Some((cpu, here)), Some(process)) = (self.here(irq), self.processes.current(irq))
        else {
            return;
        };
        let mut target = process.as_target.lock(irq);
        let (before, mut keep) = (cpu.process.used(), 0);
        for attachment in target.attachments.iter().filter(|a| !a.is_dormant) {
            keep |= match cpu.process.find(before, &attachment.counter) {
                // SAFETY: by `Cpu`'s invariant, a detach unbinds it.
                0 => unsafe { cpu.process.bind(&attachment.counter) },
                slot => slot,
            };
        }
        self.change_slots(cpu, &here, &mut target, before, keep);
        cpu.set_resident(irq, &mut target, (keep != 0).then_some(&**process));
    }

    /// The hook for a watched thread that is leaving this CPU, or exiting.
    pub fn switch_out(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq) else { return };
        let Some(process) = cpu.resident.get() else { return };
        // SAFETY: by `Cpu`'s invariant, a resident process is live.
        let mut target = unsafe { process.as_ref() }.as_target.lock(irq);
        self.change_slots(cpu, &here, &mut target, cpu.process.used(), 0);
        cpu.set_resident(irq, &mut target, None);
    }

    fn change_slots(
        &self,
        cpu: &Cpu<K>,
        here: &Here<'_, K>,
        target: &mut Target<K>,
        before: u64,
        keep: u64,
    ) {
        let (arriving, leaving) =
            (cpu.process.rows(keep & !before), cpu.process.rows(before & !keep));
        self.classes.split(arriving).for_each(|(class, rows)| class.ops.switch_in(here.irq, rows));
        cpu.process.update_keeping(here, keep, &mut |counter, events| {
            if counter.flags.contains(Flags::LOG_PROCEXIT)
                && let Some(attachment) =
                    target.attachments.iter_mut().find(|a| a.counter.is(counter))
            {
                attachment.events = attachment.events.wrapping_add(events);
            }
            if counter.flags.contains(Flags::LOG_PROCCSW) && (events != 0 || counter.is_started()) {
                counter.log(
                    here.irq,
                    &Record::ProcCsw {
                        id: counter.id,
                        pid: K::current_pid(),
                        tid: K::current_tid(here.irq),
                        value: events,
                    },
                );
            }
        });
        self.classes.split(leaving).for_each(|(class, rows)| class.ops.switch_out(here.irq, rows));
    }

    /// The hook for a clock tick that the driver has asked for. It folds in each counter long before
    /// it could wrap twice, ends the turn of multiplexed ones, and logs the NMIs' samples.
    pub fn tick(&self, irq: &IrqOff) {
        self.cpus.get(irq).inspect(|cpu| cpu.ticks.update(|ticks| ticks.wrapping_add(1)));
        let Some((cpu, here)) = self.here(irq) else { return };
        K::want_ticks(irq, false);
        if here.queue.drain(irq) {
            self.stats.count(irq, Statistic::LogSweeps);
        }
        for bank in [&cpu.system, &cpu.process].into_iter().filter(|bank| bank.needs_ticks()) {
            bank.fold(&here, u64::MAX);
            bank.update(&here);
        }
    }
}
