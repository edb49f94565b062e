//! Intel's architectural performance monitoring, versions 2 to 5: the programmable counters (IAP)
//! and the fixed ones (IAF), which share each core's global registers.

mod branches;
mod constraints;
mod cores;
mod erratum;
mod features;
mod fixed;
mod overflow;
mod placement;
mod precise;
mod probe;
mod programmable;
mod store;

pub(super) use fixed::Fixed;
pub(super) use probe::probe;
pub(super) use programmable::Programmable;

/// The registers.
mod msr {
    pub const COUNTERS: u32 = 0xC1;
    pub const PLATFORM_INFO: u32 = 0xCE;
    pub const SELECTORS: u32 = 0x186;
    pub const MISCELLANEOUS: u32 = 0x1A0;
    pub const DEBUG_CONTROL: u32 = 0x1D9;
    pub const FIXED_COUNTERS: u32 = 0x309;
    pub const CAPABILITIES: u32 = 0x345;
    pub const FIXED_CONTROL: u32 = 0x38D;
    pub const GLOBAL_CONTROL: u32 = 0x38F;
    pub const STATUS_RESET: u32 = 0x390;
    pub const PEBS_ENABLE: u32 = 0x3F1;
    pub const PEBS_GROUPS: u32 = 0x3F2;
    pub const FULL_WIDTH_COUNTERS: u32 = 0x4C1;
    pub const DEBUG_STORE: u32 = 0x600;

    pub const OFFCORE: u32 = 0x1A6;
    pub const LOAD_LATENCY: u32 = 0x3F6;
    pub const FRONT_END: u32 = 0x3F7;
    /// The MSRs that qualify certain events: two for offcore responses, one for the front end and
    /// one for load latency. Each belongs to the row with its number here, so two events that count
    /// at the same time can never want different values in one.
    pub const EXTRA: [u32; 4] = [OFFCORE, FRONT_END, 0x1A7, LOAD_LATENCY];
}

/// The first fixed counter's bit in the global registers.
const FIXED_SHIFT: u32 = 32;
