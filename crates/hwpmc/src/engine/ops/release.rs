//! Releasing counters.

use core::sync::atomic::Ordering;

use pmc_abi::CounterId;

use super::driver::Driver;
use crate::engine::state::{Counter, OpenLog, Process, Registry};
use crate::support::{active_cpus, on_cpus};
use crate::{CpuSet, Kernel, Result, Sleepable};

impl<K: Kernel> Driver<K> {
    pub(crate) fn release(&self, cx: &mut Sleepable, id: CounterId) -> Result<()> {
        self.registry.with(cx, |cx, registry| {
            let counter = self.callers_counter(cx, id)?;
            K::irq_off(cx, |irq| counter.spare_reader(irq));
            self.destroy(cx, registry, &counter, true);
            Ok(())
        })
    }

    /// Undoes an allocation, unless another of the owner's threads has guessed the id and released
    /// it.
    pub(crate) fn take_back(&self, cx: &mut Sleepable, counter: &Counter<K>) {
        self.registry.with(cx, |cx, registry| {
            if registry.counters.iter().any(|registered| registered.is(counter)) {
                self.destroy(cx, registry, counter, false);
            }
        });
    }

    /// Releases all that `owner` has, and returns its log for the caller to finish.
    pub(crate) fn disown(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        owner: &Process<K>,
    ) -> Option<OpenLog<K>> {
        while let Some(counter) = owner.owned.with(cx, |owned| owned.last().cloned()) {
            self.destroy(cx, registry, &counter, true);
        }
        self.end_late_reads(cx, registry, owner);
        self.take_log(cx, registry, owner)
    }

    /// Takes the registers from a process that had them only for the sake of a released counter.
    pub(crate) fn end_late_reads(
        &self,
        cx: &mut Sleepable,
        registry: &Registry<K>,
        process: &Process<K>,
    ) {
        if process.as_target.with(cx, |target| core::mem::take(&mut target.has_late_reader)) {
            on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| self.runtime.switch_in(irq));
            process.unwatch_if_idle(cx, registry);
        }
    }

    /// Takes `counter` out of everything that holds it. This allocates nothing, so it cannot fail.
    /// If its allocation failed, `was_granted` is false, and it is not announced to the log just to
    /// be ended.
    pub(super) fn destroy(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        counter: &Counter<K>,
        was_granted: bool,
    ) {
        drop(counter.owner.owned.with(cx, |owned| owned.take(|owned| owned.is(counter))));
        counter.control.with(cx, |control| control.progress.release());
        counter.thread.iter().for_each(|thread| thread.page.withdraw());
        // A CPU that finds the gate closed publishes no more, so its thread must see the
        // withdrawal.
        counter.gate.fetch_and(!counter.gate_bit, Ordering::Release);
        let survivors = K::irq_off(cx, |irq| counter.survivors(irq));
        while let Some(target) = counter.control.with(cx, |control| control.targets.last().cloned())
        {
            self.unlink(cx, registry, counter, &target);
        }
        if let Some(cpu) = counter.id.cpu() {
            on_cpus::<K>(cx, &CpuSet::only(cpu), &|irq| self.runtime.unbind_system(irq, counter));
        }
        if was_granted || counter.sampling.is_announced() {
            K::irq_off(cx, |irq| {
                counter.log_rest(irq, survivors);
                counter.owner.with_log(irq, |log| counter.sign_off(irq, log))
            });
        }
        counter.class.release(cx, counter.own_row, counter.config());
        counter.owner.unwatch_if_idle(cx, registry);
        drop(registry.counters.take(|registered| registered.is(counter)));
    }
}
