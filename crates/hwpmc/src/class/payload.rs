//! What some classes can add to a sample. Each method that takes a [`Pinned`] works in an NMI.

use pmc_abi::log::Branch;
use pmc_abi::{Caps, ENERGY_DOMAINS};

use crate::{IrqOff, Pinned, Pmi};

/// Where a precise sample's event happened.
#[derive(Clone, Copy, Debug)]
pub struct PreciseRecord {
    /// The event's instruction, or on a CPU that does not say, the one after it.
    pub address: u64,
    /// The instruction pointer once that had retired.
    pub pc: u64,
    /// The frame pointer then.
    pub fp: u64,
    /// The stack pointer then.
    pub sp: u64,
}

/// A CPU's record of its last branches, which is frozen from an overflow until `resume`.
pub trait BranchRecords {
    /// Forgets every branch so far, and from now on records those that end in `rings`.
    fn restart(&self, irq: &IrqOff, rings: Caps);
    /// Records no more.
    fn stop(&self, irq: &IrqOff);
    /// Hands over each branch, newest first, until `visit` returns false.
    fn read(&self, cpu: &Pinned, visit: &mut dyn FnMut(Branch) -> bool);
    /// Goes on recording, once all of an NMI's samples have been taken.
    fn resume(&self, pmi: &Pmi);
}

/// The energy counters of every package.
pub trait EnergyMeter {
    /// The microjoules of a domain of this CPU's package, if that is counted. The figure only
    /// rises, whichever of the package's CPUs asks. It must be read at each clock tick, or the
    /// register could wrap unseen.
    fn microjoules(&self, cpu: &Pinned, domain: usize) -> Option<u64>;

    /// The microjoules of every domain.
    fn all(&self, cpu: &Pinned) -> [Option<u64>; ENERGY_DOMAINS] {
        core::array::from_fn(|domain| self.microjoules(cpu, domain))
    }
}
