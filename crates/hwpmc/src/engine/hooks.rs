//! What the kernel tells the driver, apart from context switches and mappings.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use pmc_abi::Flags;
use pmc_abi::log::Record;
use pmc_abi::rules::{Refusal, members};

use super::process::Process;
use super::queue::Queue;
use super::take::Due;
use super::{Driver, Statistic};
use crate::{Frame, IrqOff, Kernel, Nmi, Sleepable};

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
    /// The hook for every fork of a program, called by the parent before `child` first runs.
    pub fn fork(&self, cx: &mut Sleepable, child: &K::Process) {
        let inherits = K::irq_off(cx, |irq| {
            self.trace(
                irq,
                Flags::DESCENDANTS,
                &Record::ProcFork { parent: K::current_pid(), child: K::pid(child) },
            );
            self.processes.current(irq).is_some_and(|parent| {
                let target = parent.as_target.lock(irq);
                target.attachments.iter().any(|a| a.counter.flags.contains(Flags::DESCENDANTS))
            })
        });
        if !inherits {
            return;
        }
        self.registry.with(cx, |cx, registry| {
            let Some(parent) = self.processes.get(registry, K::current_pid()) else { return };
            for index in 0.. {
                let Some((counter, is_dormant)) = parent.attachment(cx, index) else { break };
                if counter.flags.contains(Flags::DESCENDANTS) {
                    K::watch(cx, child);
                    match self.link(cx, registry, &counter, child, is_dormant) {
                        Ok(_) | Err(Refusal::AlreadyAttached) => {}
                        Err(_) => counter.incomplete.store(true, Relaxed),
                    }
                }
            }
        });
    }

    /// The hook for a process that has completed an exec, called by its one thread.
    pub fn exec(&self, cx: &mut Sleepable, current: &K::Process, exec: &Exec) {
        let before = |cx: &mut Sleepable| {
            self.registry.with(cx, |cx, registry| {
                let process = self.processes.get(registry, K::current_pid())?;
                let log = self.disown(cx, registry, &process);
                let mut index = 0;
                while exec.gained_privilege
                    && let Some((counter, _)) = process.attachment(cx, index)
                {
                    if K::may_debug_privileged(cx, counter.owner.handle(registry)) {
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
        process
            .as_target
            .lock(irq)
            .attachments
            .iter_mut()
            .for_each(|attachment| attachment.is_dormant = is_dormant);
        self.switch_in(irq);
    }

    /// The hook for every exit, called by the process's last thread once no hold is left on it.
    pub fn exit(&self, cx: &mut Sleepable) {
        let (pid, exit) = (K::current_pid(), Record::SysExit { pid: K::current_pid() });
        if !self.processes.contains(pid) {
            return K::irq_off(cx, |irq| self.trace(irq, Flags::empty(), &exit));
        }
        let log = self.registry.with(cx, |cx, registry| {
            let process = self.processes.get(registry, pid)?;
            K::irq_off(cx, |irq| {
                // From here on it counts nothing, so what is logged is all that it adds to the total.
                self.set_dormant(irq, &process, true);
                self.thread_exit(irq);
                for attachment in process.as_target.lock(irq).attachments.iter() {
                    if attachment.counter.flags.contains(Flags::LOG_PROCEXIT) {
                        attachment.counter.log(
                            irq,
                            &Record::ProcExit {
                                id: attachment.counter.id,
                                pid,
                                value: attachment.events,
                            },
                        );
                    }
                }
                self.trace(irq, Flags::empty(), &exit);
            });
            let log = self.disown(cx, registry, &process);
            while let Some((counter, _)) = process.attachment(cx, 0) {
                self.lose_target(cx, registry, &counter, &process);
            }
            self.processes.remove_current(cx, registry);
            log
        });
        log.into_iter().for_each(|log| log.finish(cx, false));
    }

    /// The hook for a watched thread that is ending, after its last switch-out.
    pub fn thread_exit(&self, irq: &IrqOff) {
        if let Some(process) = self.processes.current(irq) {
            let tid = K::current_tid(irq);
            for attachment in process.as_target.lock(irq).attachments.iter_mut() {
                attachment.counter.sampling.retire(tid);
                // The kernel will give the thread's id to another.
                attachment.is_dormant |= attachment.counter.tid() == Some(tid);
            }
        }
    }

    /// The hook for a software event that has a user.
    pub fn software_event(&self, irq: &IrqOff, code: u32, frame: &Frame) {
        let mut classes = self.classes.entries().iter();
        let Some((class, hit)) = classes
            .find_map(|class| Some((class, class.ops.software_event(irq, code, frame.ring)?)))
        else {
            return;
        };
        if hit.counted != 0 {
            self.stats.count(irq, Statistic::InterruptsProcessed);
            self.fold_software_event(irq, hit.counted << class.first_row);
        }
        if hit.due != 0 {
            self.sample_software_event(irq, hit.due << class.first_row, frame);
        }
    }

    #[inline(never)]
    fn sample_software_event(&self, irq: &IrqOff, rows: u64, frame: &Frame) {
        let Some(queue) = self.queues.get(irq) else { return };
        for row in members(rows) {
            let due = Due { row, samples: 1, frame: Some(frame), origin: None };
            queue.take_now(irq, &self.classes, &due);
        }
        self.after_interrupt(irq);
    }

    /// Whether the NMI that has just been handled wants [`after_interrupt`](Self::after_interrupt).
    pub fn wants_after_interrupt(&self, nmi: &Nmi) -> bool {
        self.queues.of(nmi.cpu()).is_some_and(|queue| queue.has_ended_turn.load(Relaxed))
    }

    /// The hook for what an NMI cannot do: it ends the turns that a trigger's overflow has ended. The
    /// next tick or switch does so if this is not called first, and it may be called at any time.
    pub fn after_interrupt(&self, irq: &IrqOff) {
        let flag = self.queues.get(irq).map(|queue| &queue.has_ended_turn);
        if flag.is_some_and(|flag| flag.load(Relaxed) && flag.swap(false, SeqCst)) {
            self.update(irq);
        }
    }

    /// The hook for every NMI. Returns whether a counter raised it.
    pub fn interrupt(&self, nmi: &Nmi, frame: &Frame) -> bool {
        let Some(queue) = self.queues.of(nmi.cpu()) else { return false };
        let served = self.serve(nmi, queue, frame);
        let is_ours = queue.debt.settle(served.map_or(0, |served| served.max(1)));
        if is_ours {
            if served.is_none() {
                self.classes.entries().iter().for_each(|class| class.ops.late_interrupt(nmi));
            }
            K::unmask_overflow_interrupt(nmi);
            // An overflow that found the interrupt masked raises none, and may have frozen the counters.
            self.serve(nmi, queue, frame).inspect(|&more| queue.debt.add(more));
            queue.resume_branches(nmi, &self.classes);
        }
        self.stats.count_in_nmi(
            nmi,
            if is_ours { Statistic::InterruptsProcessed } else { Statistic::InterruptsIgnored },
        );
        is_ours
    }

    /// Serves each counter that has overflowed. Returns how many, if any class claims the NMI.
    #[inline(never)]
    fn serve(&self, nmi: &Nmi, queue: &Queue<K>, frame: &Frame) -> Option<u32> {
        let (pace, mut is_claimed, mut served) = (queue.throttle.pace(), false, 0);
        for class in self.classes.entries() {
            is_claimed |= class.ops.interrupt(nmi, pace, &mut |row, samples| {
                served += 1;
                let origin = class.ops.origin(nmi, row);
                let due = Due { row: class.first_row + row, samples, frame: Some(frame), origin };
                if samples > 0 && !queue.take_in_nmi(nmi, &self.classes, &due) {
                    self.stats.count_in_nmi(nmi, Statistic::SamplingStalls);
                }
            });
        }
        if served > 0 {
            queue.throttle.count(pace);
        }
        is_claimed.then_some(served)
    }
}
