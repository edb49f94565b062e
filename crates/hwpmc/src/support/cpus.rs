//! Running code on other CPUs, and state that belongs to one CPU.

use super::list::List;
use crate::{CpuSet, IrqOff, Kernel, Pinned, Result, Sleepable};

/// Every CPU that runs threads.
#[must_use]
pub fn active_cpus<K: Kernel>() -> CpuSet {
    let mut set = CpuSet::default();
    (0..K::cpu_count()).filter(|&cpu| K::cpu_is_active(cpu)).for_each(|cpu| set.insert(cpu));
    set
}

/// Runs `work` on each of `cpus`, with a cross-call only if one of them is not this one.
pub(crate) fn on_cpus<K: Kernel>(
    cx: &mut Sleepable,
    cpus: &CpuSet,
    work: &(dyn Fn(&IrqOff) + Sync),
) {
    let done = *cpus == CpuSet::default()
        || K::irq_off(cx, |irq| (*cpus == CpuSet::only(irq.cpu())).then(|| work(irq)).is_some());
    if !done {
        K::cross_call(cx, cpus, work);
    }
}

#[repr(align(64))]
struct CacheLine<T>(T);

/// One `T` for each CPU, which only that CPU reaches, with interrupts off.
pub(crate) struct PerCpu<K: Kernel, T>(List<K, CacheLine<T>>);

// SAFETY: `get` hands each value to one CPU, and only while nothing else but an NMI can run there.
// An NMI has no `IrqOff`, so it and other CPUs reach only what is `Sync`.
unsafe impl<K: Kernel, T: Send> Sync for PerCpu<K, T> {}

impl<K: Kernel, T> PerCpu<K, T> {
    pub fn new(
        cx: &mut Sleepable,
        mut make: impl FnMut(&mut Sleepable) -> Result<T>,
    ) -> Result<Self> {
        List::filled(cx, K::cpu_count() as usize, |cx| make(cx).map(CacheLine)).map(Self)
    }

    /// This CPU's value. Every CPU has one.
    #[inline]
    pub fn get<'a>(&'a self, irq: &'a IrqOff) -> Option<&'a T> {
        self.0.get(irq.cpu() as usize).map(|line| &line.0)
    }

    /// Runs `work` on this CPU's value. It is a few instructions shorter than `get`.
    #[inline]
    pub fn with<R: Default>(&self, irq: &IrqOff, work: impl FnOnce(&T) -> R) -> R {
        let cpu = irq.cpu() as usize;
        #[expect(clippy::indexing_slicing, reason = "the index is checked")]
        if cpu < self.0.len() { work(&self.0[cpu].0) } else { R::default() }
    }

    /// This CPU's value, even in an NMI.
    ///
    /// # Safety
    /// The caller must touch only the atomics in it.
    pub unsafe fn atomics<'a>(&'a self, cpu: &'a Pinned) -> Option<&'a T> {
        self.0.get(cpu.cpu() as usize).map(|line| &line.0)
    }
}

impl<K: Kernel, T: Sync> PerCpu<K, T> {
    pub fn of(&self, cpu: u32) -> Option<&T> {
        self.0.get(cpu as usize).map(|line| &line.0)
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|line| &line.0)
    }
}
