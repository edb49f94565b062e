//! What the kernel tells the driver, apart from context switches.

use core::sync::atomic::Ordering;

use pmc_abi::Flags;
use pmc_abi::rules::Refusal;

use super::{Driver, Statistic};
use crate::{IrqOff, Kernel, Nmi, Ring, Sleepable};

impl<K: Kernel> Driver<K> {
    /// The hook for every fork, called by the parent before `child` first runs.
    pub fn fork(&self, cx: &mut Sleepable, child: &K::Process) {
        let inherits = K::irq_off(cx, |irq| {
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
                let Some((counter, awaits_exec)) = parent.attachment(cx, index) else { break };
                if counter.flags.contains(Flags::DESCENDANTS) {
                    K::watch(cx, child);
                    match self.link(cx, registry, &counter, child, awaits_exec) {
                        Ok(_) | Err(Refusal::AlreadyAttached) => {}
                        Err(_) => counter.incomplete.store(true, Ordering::Relaxed),
                    }
                }
            }
        });
    }

    /// The hook for a watched process that has completed an exec, called by its one thread.
    pub fn exec(&self, cx: &mut Sleepable, gained_privilege: bool) {
        self.registry.with(cx, |cx, registry| {
            let Some(process) = self.processes.get(registry, K::current_pid()) else { return };
            self.release_all(cx, registry, &process);
            let mut index = 0;
            while gained_privilege && let Some((counter, _)) = process.attachment(cx, index) {
                if K::may_debug_privileged(cx, counter.owner.handle(registry)) {
                    index += 1;
                } else {
                    counter.incomplete.store(true, Ordering::Relaxed);
                    self.lose_target(cx, registry, &counter, &process);
                }
            }
            process.as_target.with(cx, |target| {
                target.attachments.iter_mut().for_each(|attachment| attachment.awaits_exec = false);
            });
            K::irq_off(cx, |irq| self.switch_in(irq));
        });
    }

    /// The hook for every exit, called by the process's last thread once no hold is left on it.
    pub fn exit(&self, cx: &mut Sleepable) {
        if !self.processes.contains(K::current_pid()) {
            return;
        }
        self.registry.with(cx, |cx, registry| {
            let Some(process) = self.processes.get(registry, K::current_pid()) else { return };
            self.release_all(cx, registry, &process);
            while let Some((counter, _)) = process.attachment(cx, 0) {
                self.lose_target(cx, registry, &counter, &process);
            }
            self.processes.remove_current(cx, registry);
        });
    }

    /// The hook for a software event that has a user.
    pub fn software_event(&self, irq: &IrqOff, code: u32, ring: Ring) {
        let mut classes = self.classes.entries().iter();
        if classes.find_map(|class| class.ops.software_event(irq, code, ring)) == Some(true) {
            self.stats.count(irq, Statistic::InterruptsProcessed);
        }
    }

    /// The hook for every NMI. Returns whether a counter raised it.
    pub fn interrupt(&self, nmi: &Nmi) -> bool {
        let handled =
            self.classes.entries().iter().filter(|class| class.ops.interrupt(nmi)).count() > 0;
        let statistic =
            if handled { Statistic::InterruptsProcessed } else { Statistic::InterruptsIgnored };
        self.stats.count_in_nmi(nmi, statistic);
        handled
    }
}
