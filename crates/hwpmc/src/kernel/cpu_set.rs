//! Sets of CPUs.

use pmc_abi::rules::members;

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
