//! The items of the lists that follow a sample.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::CounterId;

/// The most branches that follow one sample.
pub const BRANCHES_MAX: usize = 32;
/// The most counts that follow one sample.
pub const COUNTS_MAX: usize = crate::GROUP_MAX;

/// The most words in one part of a call chain.
pub const PART_MAX: usize = 255;

/// The most bytes of a stack that follow one sample.
pub const STACK_MAX: usize = 60 << 10;

/// The most bytes in one piece of a file's names.
pub const NAMES_MAX: usize = 4000;

/// Where a thread is in user mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// Its instruction pointer.
    pub pc: u64,
    /// Its stack pointer, or 0 if its stack cannot be followed.
    pub sp: u64,
    /// Its frame pointer.
    pub fp: u64,
    /// Its link register, or 0 on an architecture that has none.
    pub link: u64,
}

/// A branch that was taken.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct Branch {
    /// Its address.
    pub from: u64,
    /// Its target.
    pub to: u64,
    /// [`MISPREDICTED`](Self::MISPREDICTED), or 0.
    pub flags: u32,
    /// The core cycles since the branch before it, or 0 if the CPU does not say.
    pub cycles: u32,
}

impl Branch {
    /// In `flags`: the CPU had guessed its direction or its target wrong.
    pub const MISPREDICTED: u32 = 1;

    /// Whether it has that flag.
    #[must_use]
    pub const fn is_mispredicted(&self) -> bool {
        self.flags & Self::MISPREDICTED != 0
    }
}

/// What one counter of a group has counted since the group's last sample.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct Count {
    /// The counter.
    pub id: CounterId,
    padding: u32,
    /// Its events: those of the sample's thread in process mode, and of its CPU in system mode.
    pub events: u64,
}

impl Count {
    /// The count of `id`.
    #[must_use]
    pub const fn new(id: CounterId, events: u64) -> Self {
        Self { id, padding: 0, events }
    }
}
