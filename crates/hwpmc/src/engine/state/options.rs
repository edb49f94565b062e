//! What a counter keeps for the options of sampling: precise samples, branches, energy, and
//! counting overflows.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use pmc_abi::{Caps, Flags};

use super::energy::EnergyAccounts;
use crate::support::{List, Shared};
use crate::{Kernel, Pinned};

/// The flags of a counter whose overflows are tallied.
pub(crate) const TALLIED: Flags = Flags::OVERFLOWS_ONLY.union(Flags::ROTATES);

/// A counter's overflows on one CPU. Only that CPU changes them.
#[derive(Default)]
pub(crate) struct Tally {
    pub overflows: AtomicU64,
    /// The overflows at the last rotation.
    seen: AtomicU64,
    rotations: AtomicU32,
}

pub(crate) struct SampleOptions<K: Kernel> {
    /// The rings that it counts in.
    pub rings: Caps,
    /// If its samples are precise, whether they have the event's own address.
    pub is_exact: Option<bool>,
    pub energy: Option<Shared<K, EnergyAccounts<K>>>,
    pub tallies: List<K, Tally>,
}

impl<K: Kernel> SampleOptions<K> {
    /// The memory that it has allocated, without what it shares.
    pub fn bytes(&self) -> usize {
        size_of_val::<[_]>(&self.tallies)
    }

    pub fn count_overflows(&self, cpu: &Pinned, overflows: u64) {
        if let Some(tally) = self.tallies.get(cpu.cpu() as usize) {
            tally.overflows.fetch_add(overflows, Relaxed);
        }
    }

    /// How often this counter's overflows have rotated its owner's multiplex groups on this CPU.
    /// Several overflows between two calls make one rotation, so that no group is skipped.
    pub fn rotations(&self, cpu: &Pinned) -> u32 {
        self.tallies.get(cpu.cpu() as usize).map_or(0, |tally| {
            let overflows = tally.overflows.load(Relaxed);
            let is_over = u32::from(tally.seen.swap(overflows, Relaxed) != overflows);
            tally.rotations.fetch_add(is_over, Relaxed).wrapping_add(is_over)
        })
    }
}
