//! The kernel's hooks: context switches, ticks, interrupts, and the lives of processes.

use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::Flags;
use pmc_abi::log::Record;
use pmc_abi::rules::Refusal;

use crate::engine::ops::Driver;
use crate::engine::state::{Attachment, Process};
use crate::{Frame, IrqOff, Kernel, Pmi, Sleepable};

/// What the exec hook is told.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exec {
    /// Whether the process is watched. If not, only the system's logs want to know.
    pub is_watched: bool,
    /// Whether the program is set-user-ID or set-group-ID, and has changed the credentials.
    pub gained_privilege: bool,
    /// Where the dynamic linker is.
    pub interpreter_base: u64,
    /// How far a position-independent program has been moved.
    pub load_bias: u64,
}

impl<K: Kernel> Driver<K> {
    /// The hook for a watched thread that has come onto this CPU, or runs for the first time.
    #[inline]
    pub fn switch_in(&self, irq: &IrqOff) {
        self.runtime.switch_in(irq);
    }

    /// The hook for a watched thread that is leaving this CPU, or exiting.
    #[inline]
    pub fn switch_out(&self, irq: &IrqOff) {
        self.runtime.switch_out(irq);
    }

    /// The hook for a clock tick that the driver has asked for. It folds in each counter long
    /// before it could wrap twice, rotates multiplexed ones, and logs the NMIs' samples.
    #[inline]
    pub fn tick(&self, irq: &IrqOff) {
        self.runtime.tick(irq);
    }

    /// The hook for a software event that has a user.
    #[inline]
    pub fn software_event(&self, irq: &IrqOff, code: u32, frame: &Frame) {
        self.runtime.software_event(irq, code, frame);
    }

    /// The hook for an overflow interrupt, which on x86 gets every NMI. Returns whether a counter
    /// raised it.
    #[inline]
    pub fn interrupt(&self, pmi: &Pmi, frame: &Frame) -> bool {
        self.runtime.interrupt(pmi, frame)
    }

    /// The hook for the end of an overflow interrupt that is no NMI. It logs the samples at once.
    #[inline]
    pub fn end_interrupt(&self, irq: &IrqOff) {
        self.runtime.end_interrupt(irq);
    }

    /// Whether the NMI that has just been handled wants [`after_interrupt`](Self::after_interrupt).
    #[inline]
    pub fn wants_after_interrupt(&self, pmi: &Pmi) -> bool {
        self.runtime.wants_after_interrupt(pmi)
    }

    /// The hook for what an NMI cannot do: it rotates the multiplex groups after an overflow that
    /// asks for that. The next tick or switch does so if this is not called first, and it may be
    /// called at any time.
    #[inline]
    pub fn after_interrupt(&self, irq: &IrqOff) {
        self.runtime.after_interrupt(irq);
    }

    /// The hook for every fork of a program, called by the parent before `child` first runs.
    pub fn fork(&self, cx: &mut Sleepable, child: &K::Process) {
        let inherits = K::irq_off(cx, |irq| {
            let fork = Record::ProcFork { parent: K::current_pid(), child: K::pid(child) };
            self.trace(irq, Flags::DESCENDANTS, &fork);
            self.runtime.processes.current(irq).is_some_and(|parent| {
                let target = parent.as_target.lock(irq);
                target.attachments.iter().any(Attachment::is_inherited)
            })
        });
        if !inherits {
            return;
        }
        self.registry.with(cx, |cx, registry| {
            let Some(parent) = self.runtime.processes.get(registry, K::current_pid()) else {
                return;
            };
            for index in 0.. {
                let Some((counter, is_dormant, is_inherited)) = parent.attachment(cx, index) else {
                    break;
                };
                if is_inherited {
                    K::watch(cx, child);
                    match self.link(cx, registry, &counter, child, is_dormant) {
                        Ok(_) | Err(Refusal::AlreadyAttached) => {}
                        Err(_) => counter.incomplete.store(true, Relaxed),
                    }
                }
            }
        });
    }

    /// The hook for the current process, once it has moved into a jail.
    pub fn entered_jail(&self, cx: &mut Sleepable, current: &K::Process) {
        self.join_jails(cx, current);
    }

    /// The hook for a process that has completed an exec, called by its one thread.
    pub fn exec(&self, cx: &mut Sleepable, current: &K::Process, exec: &Exec) {
        let before = |cx: &mut Sleepable| {
            self.registry.with(cx, |cx, registry| {
                let process = self.runtime.processes.get(registry, K::current_pid())?;
                let log = self.disown(cx, registry, &process);
                let mut index = 0;
                while exec.gained_privilege
                    && let Some((counter, ..)) = process.attachment(cx, index)
                {
                    // A jail's counter took the privilege of system mode, which sees every program.
                    if counter.jail.is_some()
                        || K::may_debug_privileged(cx, counter.owner.handle(registry))
                    {
                        index += 1;
                    } else {
                        counter.incomplete.store(true, Relaxed);
                        self.lose_target(cx, registry, &counter, &process);
                    }
                }
                Some((process, log))
            })
        };
        let (process, log) = exec.is_watched.then(|| before(cx)).flatten().unzip();
        log.flatten().into_iter().for_each(|log| log.finish(cx, false));
        self.trace_exec(cx, current, exec.interpreter_base, exec.load_bias);
        process.inspect(|process| K::irq_off(cx, |irq| self.set_dormant(irq, process, false)));
    }

    fn set_dormant(&self, irq: &IrqOff, process: &Process<K>, is_dormant: bool) {
        for attachment in process.as_target.lock(irq).attachments.iter_mut() {
            attachment.is_dormant = is_dormant;
        }
        self.runtime.switch_in(irq);
    }

    /// The hook for every exit, called by the process's last thread once no hold is left on it.
    pub fn exit(&self, cx: &mut Sleepable) {
        let (pid, exit) = (K::current_pid(), Record::SysExit { pid: K::current_pid() });
        if !self.runtime.processes.contains(pid) {
            return K::irq_off(cx, |irq| self.trace(irq, Flags::empty(), &exit));
        }
        let log = self.registry.with(cx, |cx, registry| {
            let process = self.runtime.processes.get(registry, pid)?;
            K::irq_off(cx, |irq| {
                // From here on it counts nothing, so what is logged is all that it adds to the
                // total.
                self.set_dormant(irq, &process, true);
                self.thread_exit(irq);
                for attachment in process.as_target.lock(irq).attachments.iter() {
                    attachment.counter.log_exit(irq, pid, attachment.events);
                }
                self.trace(irq, Flags::empty(), &exit);
            });
            let log = self.disown(cx, registry, &process);
            while let Some((counter, ..)) = process.attachment(cx, 0) {
                self.lose_target(cx, registry, &counter, &process);
            }
            self.runtime.processes.remove_current(cx, registry);
            log
        });
        log.into_iter().for_each(|log| log.finish(cx, false));
    }

    /// The hook for a watched thread that is ending, after its last switch-out.
    pub fn thread_exit(&self, irq: &IrqOff) {
        if let Some(process) = self.runtime.processes.current(irq) {
            let tid = K::current_tid(irq);
            for attachment in process.as_target.lock(irq).attachments.iter_mut() {
                attachment.counter.sampling.retire(tid);
                // The kernel will give the thread's id to another.
                attachment.is_dormant |= attachment.counter.tid() == Some(tid);
                attachment
                    .threads
                    .iter_mut()
                    .filter(|it| **it == tid)
                    .for_each(|it| *it = u32::MAX);
            }
        }
    }
}
