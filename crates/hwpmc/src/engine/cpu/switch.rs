//! Context switches: binding a thread's counters to its CPU, and unbinding them.

use core::ptr::NonNull;

use pmc_abi::Flags;
use pmc_abi::log::Record;

use super::runtime::{Cpu, Runtime};
use crate::engine::state::{Counter, Target};
use crate::{IrqOff, Kernel};

impl<K: Kernel> Runtime<K> {
    /// Makes the slots match the current process's attachments, so it can be repeated, and the
    /// driver calls it wherever those change.
    pub fn switch_in(&self, irq: &IrqOff) {
        let Some(process) = self.processes.current(irq) else { return };
        let Some((cpu, here)) = self.here(irq) else { return };
        let mut target = process.as_target.lock(irq);
        let (before, mut keep, mut rows) = (cpu.process.used(), 0, 0);
        for attachment in target.attachments.iter() {
            let counter = &*attachment.counter;
            if attachment.covers_thread(irq) {
                rows |= counter.row_bit;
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
        if target.has_late_reader || cpu.process.noticed(keep).any(|(it, _)| it.needs_user_reads())
        {
            let in_use = cpu.system.rows(u64::MAX) | cpu.process.live_rows();
            cpu.user_reads.allow(irq, &self.classes, !in_use);
        } else {
            cpu.user_reads.forbid::<K>(irq);
        }
        cpu.user_reads.note_use(rows);
        cpu.process.update(&here, keep);
        if before & !keep != 0 {
            self.leave(cpu, irq, &mut target, before & !keep, rows_before & !rows);
        }
        if (before == 0) != (keep == 0) {
            process.set_here(irq, &mut target, keep != 0);
            cpu.resident.set((keep != 0).then(|| NonNull::from(&**process)));
        }
    }

    pub fn switch_out(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq) else { return };
        if let Some(process) = cpu.resident.take() {
            // SAFETY: by `Cpu`'s invariant, a resident process is live.
            let process = unsafe { process.as_ref() };
            cpu.process.stop_all(&here);
            let mut target = process.as_target.lock(irq);
            self.leave(cpu, irq, &mut target, u64::MAX, cpu.bound_rows.take());
            process.set_here(irq, &mut target, false);
        }
        cpu.user_reads.forbid::<K>(irq);
    }

    /// Unbinds `slots`, which have stopped, and so frees `rows`.
    #[inline]
    fn leave(&self, cpu: &Cpu<K>, irq: &IrqOff, target: &mut Target<K>, slots: u64, rows: u64) {
        cpu.process.noticed(slots).for_each(|(it, events)| log_slice(irq, target, it, events));
        cpu.process.unbind(slots);
        self.classes.split(rows).for_each(|(class, rows)| class.ops.switch_out(irq, rows));
    }
}

/// Logs the `events` of a thread's time slice, or keeps them for its process's exit.
#[inline(never)]
fn log_slice<K: Kernel>(irq: &IrqOff, target: &mut Target<K>, counter: &Counter<K>, events: u64) {
    if counter.flags.contains(Flags::LOG_PROCEXIT)
        && let Some(attachment) = target.attachments.iter_mut().find(|a| a.counter.is(counter))
    {
        attachment.events = attachment.events.wrapping_add(events);
    }
    if counter.flags.contains(Flags::LOG_PROCCSW) && (events != 0 || counter.is_started()) {
        let (pid, tid) = (K::current_pid(), K::current_tid(irq));
        counter.owner.with_log(irq, |log| log.name_thread((pid, tid, &K::current_name(irq))));
        counter.log(irq, &Record::ProcCsw { id: counter.id, pid, tid, value: events });
    }
}
