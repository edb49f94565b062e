//! What a CPU can add to a sample, and where it is in the machine.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// How many kinds of energy a package can count: its own, its cores' and its memory's, in that
/// order.
pub const ENERGY_DOMAINS: usize = 3;
/// The code of the event for the first of them.
pub const EVENT_ENERGY_FIRST: u32 = 0x30000;

/// The argument of [`GETFEATURES`](crate::op::GETFEATURES).
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct Features {
    /// The CPU that is asked about. The fields after `core` are the same for all.
    pub cpu: u32,
    /// Its package. They are numbered from 0, in the order of their first CPUs.
    pub package: u32,
    /// One of the `CORE_` constants. A third kind of core is 3, and so on.
    pub core: u32,
    /// One of the `PRECISION_` constants.
    pub precision: u32,
    /// The most branches that a sample can have, or 0.
    pub branches: u32,
    /// The set of energy domains that are counted.
    pub energy: u32,
}

impl Features {
    /// The machine has one kind of core.
    pub const CORE_UNIFORM: u32 = 0;
    /// A hybrid CPU's performance core.
    pub const CORE_PERFORMANCE: u32 = 1;
    /// A hybrid CPU's efficiency core.
    pub const CORE_EFFICIENCY: u32 = 2;

    /// There are no precise samples.
    pub const PRECISION_NONE: u32 = 0;
    /// A precise sample has the address of the instruction that ran after the event's.
    pub const PRECISION_NEXT: u32 = 1;
    /// It has that of the event's own instruction.
    pub const PRECISION_EXACT: u32 = 2;
    /// There are none while the kernel can run virtual machines.
    pub const PRECISION_BLOCKED: u32 = 3;
}
