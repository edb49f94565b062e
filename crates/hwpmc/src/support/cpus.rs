//! Sets of CPUs, and state that belongs to one CPU.

use pmc_abi::rules::members;

use super::List;
use crate::{IrqOff, Kernel, Pinned, Result, Sleepable};

/// The most CPUs that the driver supports, which is FreeBSD's `MAXCPU`.
pub const MAX_CPUS: u32 = 1024;

/// A set of CPU numbers below [`MAX_CPUS`], laid out as FreeBSD's `cpuset_t`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct CpuSet([u64; MAX_CPUS as usize / 64]);

impl CpuSet {
    /// The set that holds `cpu` alone.
    #[must_use]
    pub fn only(cpu: u32) -> Self {
        let mut set = Self::default();
        set.insert(cpu);
        set
    }

    /// The members, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.0).flat_map(|(word, &bits)| members(bits).map(move |bit| word * 64 + bit))
    }

    pub(crate) fn insert(&mut self, cpu: u32) {
        if let Some(word) = self.0.get_mut(cpu as usize / 64) {
            *word |= 1 << (cpu % 64);
        }
    }

    pub(crate) fn remove(&mut self, cpu: u32) {
        if let Some(word) = self.0.get_mut(cpu as usize / 64) {
            *word &= !(1 << (cpu % 64));
        }
    }

    pub(crate) fn add_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }
}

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

    /// Runs `work` on it. This takes a few instructions fewer.
    #[inline]
    pub fn with<R: Default>(&self, irq: &IrqOff, work: impl FnOnce(&T) -> R) -> R {
        let cpu = irq.cpu() as usize;
        #[expect(clippy::indexing_slicing, reason = "the index is checked")]
        if cpu < self.0.len() { work(&self.0[cpu].0) } else { R::default() }
    }
}

impl<K: Kernel, T> PerCpu<K, T> {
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
