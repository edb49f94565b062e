//! What the driver knows of a process, as an owner and as a target.

use core::sync::atomic::Ordering;

use pmc_abi::CounterId;
use pmc_abi::rules::Refusal;

use super::objects::{Counter, Process, Registry, Target};
use crate::engine::log::Appender;
use crate::support::Shared;
use crate::{IrqOff, Kernel, Result, Sleepable};

impl<K: Kernel> Process<K> {
    pub fn handle<'a>(&'a self, _: &'a Registry<K>) -> &'a K::Process {
        // SAFETY: by the invariant, the process cannot pass its exit hook while the lock is held.
        unsafe { self.handle.as_ref() }
    }

    #[inline]
    pub fn cpu_count(&self) -> u32 {
        self.cpu_count.load(Ordering::Acquire)
    }

    /// Adds this CPU to those in `target`, which is its own, or takes it out.
    #[inline]
    pub fn set_here(&self, irq: &IrqOff, target: &mut Target<K>, is_here: bool) {
        let count = self.cpu_count.load(Ordering::Relaxed);
        if is_here {
            target.cpus.insert(irq.cpu());
        } else {
            target.cpus.remove(irq.cpu());
        }
        self.cpu_count.store(if is_here { count + 1 } else { count - 1 }, Ordering::Release);
    }

    /// The counter with this id that it owns.
    pub fn counter(&self, irq: &IrqOff, id: CounterId) -> Result<Shared<K, Counter<K>>> {
        find(&self.owned.lock(irq), id).cloned()
    }

    /// Its attachment at `index`, as the counter, whether it is dormant, and whether it is inherited.
    pub fn attachment(
        &self,
        cx: &mut Sleepable,
        index: usize,
    ) -> Option<(Shared<K, Counter<K>>, bool, bool)> {
        self.as_target.with(cx, |target| {
            target
                .attachments
                .get(index)
                .map(|found| (found.counter.clone(), found.is_dormant, found.is_inherited()))
        })
    }

    pub fn is_target_of(&self, cx: &mut Sleepable, counter: &Counter<K>) -> bool {
        self.as_target.with(cx, |target| target.attachments.iter().any(|a| a.counter.is(counter)))
    }

    pub fn is_target(&self, cx: &mut Sleepable) -> bool {
        self.as_target.with(cx, |target| !target.attachments.is_empty())
    }

    pub fn has_log(&self, irq: &IrqOff) -> bool {
        self.log.lock(irq).is_some()
    }

    /// Runs `work` on its log, if it has one that is not closed.
    pub fn with_log<R>(
        &self,
        irq: &IrqOff,
        work: impl FnOnce(&mut Appender<'_, K>) -> R,
    ) -> Option<R> {
        self.log.lock(irq).as_ref()?.with(irq, work)
    }

    /// Turns its hooks off if it is neither an owner nor a target, and may read no register.
    pub fn unwatch_if_idle(&self, cx: &mut Sleepable, registry: &Registry<K>) {
        if self.as_target.with(cx, |it| it.attachments.is_empty() && !it.has_late_reader)
            && K::irq_off(cx, |irq| self.owned.lock(irq).is_empty() && !self.has_log(irq))
        {
            K::unwatch(cx, self.handle(registry));
        }
    }
}

/// Looks for `id` among an owner's counters.
#[inline]
pub(crate) fn find<K: Kernel>(
    owned: &[Shared<K, Counter<K>>],
    id: CounterId,
) -> Result<&Shared<K, Counter<K>>> {
    let missing = if owned.is_empty() { Refusal::NotAnOwner } else { Refusal::NoSuchCounter };
    owned.iter().find(|counter| counter.id == id).ok_or(missing)
}
