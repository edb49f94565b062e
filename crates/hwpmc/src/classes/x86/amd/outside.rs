//! The counters of Zen's L3 cache and data fabric. As in stock, they are rows of class K8 that follow
//! the cores' own.

use pmc_abi::pmu::Outside;
use pmc_abi::rules::{Refusal, row_bit};

use crate::arch::x86::{Machine, msr};
use crate::class::Config;
use crate::classes::x86::bank::{Bank, Layout, ROWS_MAX};
use crate::classes::x86::selector::ENABLE;
use crate::{IrqOff, Result, Sleepable};

const EXTENDED: u32 = 0x8000_0000;
/// In ECX of the second extended leaf.
const HAS_TOPOLOGY: u32 = 1 << 22;
const HAS_FABRIC: u32 = 1 << 24;
const HAS_CACHE: u32 = 1 << 28;
/// The bits of an L3 selector that choose cores and slices.
const FILTERS: u64 = u64::MAX << 42;

pub struct Banks<M: Machine> {
    cache: Option<Bank<M>>,
    fabric: Option<Bank<M>>,
    family: u32,
    /// The class's row that is the first of theirs.
    first: u32,
}

/// What is left of the APIC id without the bits that number the CPUs of one L3 cache.
fn cache_id<M: Machine>(irq: &IrqOff) -> u32 {
    let others = M::cpuid(irq, EXTENDED + 0x1D, 3)[0] >> 14 & 0xFFF;
    M::cpuid(irq, EXTENDED + 0x1E, 0)[0] >> (u32::BITS - others.leading_zeros())
}

impl<M: Machine> Banks<M> {
    #[inline(never)]
    pub fn probe(cx: &mut Sleepable, family: u32, first: u32) -> Result<Self> {
        let (features, counted) = M::irq_off(cx, |irq| {
            let has_leaf = M::cpuid(irq, EXTENDED, 0)[0] >= EXTENDED + 0x22;
            let counted =
                if has_leaf { M::cpuid(irq, EXTENDED + 0x22, 0)[1] >> 10 & 0x3F } else { 0 };
            (M::cpuid(irq, EXTENDED + 1, 0)[2], counted)
        });
        let mut probe = |feature: u32, layout| match family >= 0x17
            && !features & (feature | HAS_TOPOLOGY) == 0
        {
            true => Bank::probe(cx, layout),
            false => Ok(None),
        };
        let cache = Layout {
            rows: 6,
            msrs: |row| (msr::AMD_CACHE + 2 * row, msr::AMD_CACHE + (2 * row + 1)),
            enable: ENABLE,
            fields: 0xFFFF | FILTERS,
            domain: cache_id::<M>,
        };
        // The event and the unit mask go on in higher bits, which Zen 4 has moved.
        let fabric = Layout {
            rows: counted.clamp(4, ROWS_MAX as u32),
            msrs: |row| (msr::AMD_FABRIC + 2 * row, msr::AMD_FABRIC + (2 * row + 1)),
            enable: ENABLE,
            fields: 0xFFFF
                | if counted == 0 { 0xF << 32 | 3 << 59 } else { 0x3F << 32 | 0xF << 24 },
            domain: |irq| M::cpuid(irq, EXTENDED + 0x1E, 0)[2] & 0xFF,
        };
        Ok(Self {
            cache: probe(HAS_CACHE, cache)?,
            fabric: probe(HAS_FABRIC, fabric)?,
            family,
            first,
        })
    }

    /// Each bank that is there, with the class's number for its first row.
    pub fn each(&self) -> impl Iterator<Item = (Outside, &Bank<M>, u32)> {
        let second = self.first + self.cache.as_ref().map_or(0, Bank::rows);
        let both =
            [(Outside::Cache, &self.cache, self.first), (Outside::Fabric, &self.fabric, second)];
        both.into_iter().filter_map(|(unit, bank, first)| Some((unit, bank.as_ref()?, first)))
    }

    /// The bank that has one of the class's rows, and its own number for it.
    #[inline(never)]
    pub fn of_row(&self, row: u32) -> Option<(&Bank<M>, u32)> {
        self.each().find_map(|(_, bank, first)| {
            Some((bank, row.checked_sub(first).filter(|&it| it < bank.rows())?))
        })
    }

    pub fn allocate(&self, unit: Outside, mut selector: u64, rows: u64) -> Result<(u32, Config)> {
        let (_, bank, first) = self.each().find(|it| it.0 == unit).ok_or(Refusal::CannotCount)?;
        // With no core and no slice chosen, it would count nothing.
        if unit == Outside::Cache && selector & FILTERS == 0 {
            selector |= Outside::whole_cache(self.family);
        }
        bank.allocate(selector, rows.wrapping_shr(first)).map(|(row, config)| (first + row, config))
    }

    /// Starts or stops those of the class's `rows` that are theirs.
    #[inline(never)]
    pub fn switch(&self, irq: &IrqOff, rows: u64, is_on: bool) {
        for (_, bank, first) in self.each() {
            let own = rows.wrapping_shr(first) & (row_bit(bank.rows()) - 1);
            if is_on { bank.start(irq, own) } else { bank.stop(irq, own) }
        }
    }
}
