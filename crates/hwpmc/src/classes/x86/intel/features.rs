//! What the probe found.

use pmc_abi::pmu::IntelPmu;
use pmc_abi::rules::row_bit;

use super::constraints::{FIXED_SHIFT, Generation};
use super::lbr::{FROZEN, Lbr};
use super::pebs::Precision;
use crate::IrqOff;
use crate::arch::Site;
use crate::arch::x86::{Machine, Msr, core_kind, msr};
use crate::class::Strides;

pub const OTHERS: usize = 8;
/// In version 4's status.
pub const COUNTERS_FROZEN: u64 = 1 << 59;

/// What differs between the kinds of core in a hybrid CPU.
#[derive(Clone, Copy)]
pub struct Kind {
    pub generation: Generation,
    /// The bits that each of [`msr::EXTRA`] takes. One that is not there has none.
    pub extra_bits: [u64; 4],
}

pub struct Features {
    pub pmu: IntelPmu,
    /// The performance and the efficiency cores, which are alike unless the CPU is hybrid.
    pub kinds: [Kind; 2],
    pub needs_priming: bool,
    pub is_broadwell: bool,
    /// The bits that a selector takes.
    pub selector_bits: u64,
    pub precision: Option<Precision>,
    pub lbr: Option<Lbr>,
    pub has_full_width_writes: bool,
    pub has_debug_control: bool,
    pub can_freeze: bool,
    pub base_mhz: Option<u32>,
}

impl Features {
    /// The status bits by which version 4 freezes branch records and counters.
    pub fn freeze_bits(pmu: &IntelPmu) -> u64 {
        if pmu.version >= 4 { FROZEN | COUNTERS_FROZEN } else { 0 }
    }

    /// Up to Broadwell, a counter misbehaves if it starts too near its overflow. For
    /// INST_RETIRED.ALL these are the errata HSW11, BDM11 and BDM55.
    pub fn strides(&self, selector: u64) -> Strides {
        match (self.kinds[0].generation, selector & 0xFFFF) {
            (Generation::SandyBridge, 0x01C0) => {
                Strides { least: 128, low_bits: if self.is_broadwell { 0x3F } else { 0 } }
            }
            (Generation::Nehalem | Generation::SandyBridge, _) => {
                Strides { least: 32, low_bits: 0 }
            }
            _ => Strides::default(),
        }
    }

    pub fn all_counters(&self) -> u64 {
        (row_bit(self.pmu.programmable) - 1) | self.pmu.fixed << FIXED_SHIFT
    }

    /// This CPU's registers for extra filters, precise records and branches: at most [`OTHERS`].
    pub fn others<M: Machine>(&self, irq: &IrqOff) -> impl Iterator<Item = Msr> {
        let kind = self.kinds.get(Site { core: core_kind::<M>(irq), package: 0 }.kind());
        let extras = msr::EXTRA.into_iter().zip(kind.map_or([0; 4], |kind| kind.extra_bits));
        let precise = self.precision.map(Precision::registers).unwrap_or_default();
        let branches = self.lbr.map(Lbr::registers).unwrap_or_default();
        let extras = extras.filter(|&(_, bits)| bits != 0).map(|(extra, _)| extra);
        extras.chain(precise.iter().chain(branches).copied())
    }
}
