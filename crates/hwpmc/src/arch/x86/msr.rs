//! The MSRs that the driver may write.

/// An MSR, or the first of an array of them, to which an index can be added.
///
/// Invariant: writing it, or any MSR up to `mask` after it, cannot break memory safety.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Msr {
    number: u32,
    mask: u32,
}

impl Msr {
    /// An MSR that can make the CPU write to memory.
    ///
    /// # Safety
    /// No value that is written through the result may have the CPU write where it must not.
    pub const unsafe fn new(number: u32) -> Self {
        array(number, 1)
    }

    pub const fn number(self) -> u32 {
        self.number
    }
}

impl core::ops::Add<u32> for Msr {
    type Output = Self;

    /// An index past the end wraps around, so that it cannot reach another register.
    fn add(self, index: u32) -> Self {
        array(self.number + (index & self.mask), 1)
    }
}

/// `length` is a power of two.
const fn array(number: u32, length: u32) -> Msr {
    Msr { number, mask: length - 1 }
}

pub const COUNTERS: Msr = array(0xC1, 8);
pub const SELECTORS: Msr = array(0x186, 8);
pub const FIXED_COUNTERS: Msr = array(0x309, 4);
pub const FIXED_CONTROL: Msr = array(0x38D, 1);
pub const GLOBAL_CONTROL: Msr = array(0x38F, 1);
pub const STATUS_RESET: Msr = array(0x390, 1);
pub const PEBS_GROUPS: Msr = array(0x3F2, 1);
pub const FULL_WIDTH_COUNTERS: Msr = array(0x4C1, 8);

pub const TSX_FORCE_ABORT: Msr = array(0x10F, 1);

pub const OFFCORE: Msr = array(0x1A6, 1);
pub const SECOND_OFFCORE: Msr = array(0x1A7, 1);
pub const LOAD_LATENCY: Msr = array(0x3F6, 1);
pub const FRONT_END: Msr = array(0x3F7, 1);

pub const LBR_SELECT: Msr = array(0x1C8, 1);
pub const LBR_TOP: Msr = array(0x1C9, 1);
pub const LBR_CONTROL: Msr = array(0x14CE, 1);
pub const LBR_DEPTH: Msr = array(0x14CF, 1);
/// The sources, targets and information of the last branches, before and since they are
/// architectural.
pub const LBR_RING: [Msr; 3] = [array(0x680, 32), array(0x6C0, 32), array(0xDC0, 32)];
pub const LBR_STACK: [Msr; 3] = [array(0x1500, 64), array(0x1600, 64), array(0x1200, 64)];

pub const PERF_METRICS: Msr = array(0x329, 1);

pub const UNCORE_CONTROL: Msr = array(0x391, 1);
pub const UNCORE_FIXED_COUNTER: Msr = array(0x394, 1);
pub const UNCORE_FIXED_CONTROL: Msr = array(0x395, 1);
pub const UNCORE_COUNTERS: Msr = array(0x3B0, 8);
pub const UNCORE_SELECTORS: Msr = array(0x3C0, 8);

pub const AMD_SELECTORS: Msr = array(0xC001_0000, 4);
pub const AMD_COUNTERS: Msr = array(0xC001_0004, 4);
/// Selectors and counters alternate from here.
pub const AMD_EXTENDED: Msr = array(0xC001_0200, 16);
pub const AMD_CACHE: Msr = array(0xC001_0230, 16);
pub const AMD_FABRIC: Msr = array(0xC001_0240, 32);
pub const AMD_GLOBAL_CONTROL: Msr = array(0xC000_0301, 1);
pub const AMD_STATUS_CLEAR: Msr = array(0xC000_0302, 1);
