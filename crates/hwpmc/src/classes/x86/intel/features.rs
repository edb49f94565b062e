//! What the probe found.

use pmc_abi::pmu::IntelPmu;
use pmc_abi::rules::row_bit;

use super::constraints::{FIXED_SHIFT, Generation};
use super::lbr::{FROZEN, Lbr};
use super::pebs::Precision;
use crate::arch::x86::Msr;
use crate::class::{Config, Strides};
use crate::classes::x86::selector::STRIDES;

pub const OTHERS: usize = 8;
/// In version 4's status.
pub const COUNTERS_FROZEN: u64 = 1 << 59;

/// What differs between the kinds of core in a hybrid CPU.
#[derive(Clone, Copy)]
pub struct Kind {
    pub generation: Generation,
    /// The bits that a selector takes.
    pub selector_bits: u64,
    /// The bits that each of [`Generation::extra_msrs`] takes. One that is not there has none.
    pub extra_bits: [u64; 4],
}

pub struct Features {
    pub pmu: IntelPmu,
    /// The performance and the efficiency cores, which are alike unless the CPU is hybrid.
    pub kinds: [Kind; 2],
    pub needs_priming: bool,
    pub is_broadwell: bool,
    /// Whether counter 3 can be won back from transactional memory, by making transactions abort.
    pub can_abort_transactions: bool,
    pub precision: Option<Precision>,
    pub lbr: Option<Lbr>,
    /// How many shares `PERF_METRICS` has: 4, 8, or 0 without it.
    pub shares: u32,
    pub has_full_width_writes: bool,
    pub has_debug_control: bool,
    pub base_mhz: Option<u32>,
}

impl Features {
    /// The status bits by which version 4 freezes branch records and counters.
    pub fn freeze_bits(pmu: &IntelPmu) -> u64 {
        if pmu.version >= 4 { FROZEN | COUNTERS_FROZEN } else { 0 }
    }

    /// How near to its overflow the counter with `bit` may start. For INST_RETIRED.ALL up to
    /// Broadwell, these are the errata HSW11, BDM11 and BDM55. From Golden Cove and Gracemont on, the
    /// first counters make precise records by a mechanism (PDist) that needs 128 events to get ready.
    pub fn strides(&self, kind: &Kind, bit: u32, config: &Config) -> Strides {
        use Generation::{GoldenCove, Gracemont, LionCove, Nehalem, SandyBridge};
        let least = match (kind.generation, config.selector & 0xFFFF) {
            (SandyBridge, 0x01C0) if self.is_broadwell => {
                return Strides { least: 128, low_bits: 0x3F };
            }
            (SandyBridge, 0x01C0) => 128,
            (Nehalem | SandyBridge, _) => 32,
            (GoldenCove | LionCove | Gracemont, _)
                if config.is_precise && matches!(bit, 0 | 1 | FIXED_SHIFT) =>
            {
                128
            }
            _ => return STRIDES,
        };
        Strides { least, low_bits: 0 }
    }

    /// Whether some of an event's counts go to the same counter of the core's other hyperthread (the
    /// errata BJ122, BV98 and HSD29). With Hyper-Threading off, these cores have eight counters.
    pub fn leaks(&self, selector: u64) -> bool {
        self.kinds[0].generation == Generation::SandyBridge
            && !self.is_broadwell
            && self.pmu.programmable <= 4
            && matches!(selector & 0xFF, 0xD0..=0xD3)
    }

    pub fn all_counters(&self) -> u64 {
        (row_bit(self.pmu.programmable) - 1) | self.pmu.fixed << FIXED_SHIFT
    }

    /// A core's registers for extra filters, precise records and branches: at most [`OTHERS`].
    pub fn others(&self, kind: &Kind) -> impl Iterator<Item = Msr> {
        let filters = kind.generation.extra_msrs().into_iter().zip(kind.extra_bits);
        let precise = self.precision.map(Precision::registers).unwrap_or_default();
        let branches = self.lbr.map(Lbr::registers).unwrap_or_default();
        let filters = filters.filter(|&(_, bits)| bits != 0).map(|(filter, _)| filter);
        filters.chain(precise.iter().chain(branches).copied())
    }
}
