//! Finding out which of the counters that CPUID claims are really there.

use pmc_abi::pmu::{IntelPmu, X86};
use pmc_abi::rules::{members, row_bit};

use super::constraints::Generation;
use super::cores::Core;
use super::features::{Features, Kind};
use super::lbr::{DEBUG_CONTROL, Lbr};
use super::pebs::Precision;
use super::shares::{METRICS, SLOTS};
use crate::arch::x86::{Machine, Msr, is_efficient, msr};
use crate::classes::x86::selector::{
    ANY_THREAD, COMMON, Idle, PIN_CONTROL, is_writable, try_counter, writable_bits,
};
use crate::support::{Shared, SpinLock, active_cpus, on_cpus};
use crate::{IrqOff, Result, Sleepable};

const PLATFORM_INFO: u32 = 0xCE;
const CAPABILITIES: u32 = 0x345;
const CYCLES: u64 = 0x3C;
const FULL_WIDTH_WRITES: u64 = 1 << 13;
const HAS_PERF_METRICS: u64 = 1 << 15;
const EXTENDED_UNIT_MASK: u64 = 0xFF << 40;

/// Once the driver is loaded, a fault on an MSR panics the kernel. So this tries each register,
/// with a fault handler, in each way that the class will use it.
#[inline(never)]
pub fn probe<M: Machine>(cx: &mut Sleepable) -> Result<Option<Shared<M, Core<M>>>> {
    let Some(features) = common_pmu::<M>(cx)
        .and_then(|(pmu, wide)| M::irq_off(cx, |irq| try_registers::<M>(irq, pmu, wide)))
    else {
        return Ok(None);
    };
    let core = Core::new(cx, features)?;
    Shared::new(cx, core).map(Some)
}

/// What every CPU has, and which kinds of core have the extended unit mask.
fn common_pmu<M: Machine>(cx: &mut Sleepable) -> Option<(IntelPmu, [bool; 2])> {
    let found = SpinLock::<M, _>::new((M::irq_off(cx, M::x86).intel, [true; 2]));
    on_cpus::<M>(cx, &active_cpus::<M>(), &|irq| {
        let here = M::x86(irq).intel;
        let (common, [performance, efficiency]) = &mut *found.lock(irq);
        *(if is_efficient::<M>(irq) { efficiency } else { performance }) &=
            here.is_some_and(|pmu| pmu.has_extended_unit_mask);
        *common = common.zip(here).map(|(common, here)| IntelPmu {
            programmable: common.programmable.min(here.programmable),
            fixed: common.fixed & here.fixed,
            absent: common.absent | here.absent,
            ..common
        });
    });
    found
        .with(cx, |&mut (pmu, wide)| Some((pmu.filter(|pmu| (32..64).contains(&pmu.width))?, wide)))
}

fn try_registers<M: Machine>(irq: &IrqOff, mut pmu: IntelPmu, wide: [bool; 2]) -> Option<Features> {
    let mut idle_rows = 0;
    for row in 0..pmu.programmable {
        idle_rows |=
            u64::from(try_counter::<M>(irq, msr::SELECTORS + row, msr::COUNTERS + row)?) << row;
    }
    let row = members(idle_rows).next()?;
    let idle = Idle {
        selector: msr::SELECTORS + row,
        counter: msr::COUNTERS + row,
        global: Some((msr::GLOBAL_CONTROL, row_bit(row))),
    };
    let fixed_control = M::try_read_msr(irq, msr::FIXED_CONTROL)?;
    M::try_write_msr(irq, msr::FIXED_CONTROL, fixed_control).then_some(())?;
    // Version 4 counts nothing while an earlier driver's freeze is in effect.
    M::try_write_msr(irq, msr::STATUS_RESET, idle_rows | Features::freeze_bits(&pmu))
        .then_some(())?;
    idle.works::<M>(irq, CYCLES).then_some(())?;

    let is_there = |row| {
        let (counter, is_idle) =
            (msr::FIXED_COUNTERS + row, fixed_control >> (4 * row) & 0b11 == 0);
        if is_idle {
            is_writable::<M>(irq, counter)
        } else {
            M::try_read_msr(irq, counter).is_some()
        }
    };
    if !(32..64).contains(&pmu.fixed_width) || !members(pmu.fixed).all(is_there) {
        pmu.fixed = 0;
    }
    let capabilities = pmu.has_capabilities.then(|| M::try_rdmsr(irq, CAPABILITIES)).flatten();
    let x86 = M::x86(irq);
    let generation = Generation::of(&x86.id);
    let has_debug_control = is_writable::<M>(irq, DEBUG_CONTROL);
    Some(Features {
        pmu,
        kinds: kinds::<M>(irq, &x86, idle.selector, wide),
        needs_priming: generation == Generation::Nehalem,
        is_broadwell: generation == Generation::SandyBridge
            && matches!(x86.id.model, 0x3D | 0x47 | 0x4F | 0x56),
        precision: capabilities.and_then(|bits| Precision::probe::<M>(irq, generation, bits, row)),
        lbr: has_debug_control
            .then(|| Lbr::probe::<M>(irq, generation, capabilities.unwrap_or(0)))
            .flatten(),
        can_abort_transactions: pmu.tsx_takes_counter_3
            && writable_bits::<M>(irq, msr::TSX_FORCE_ABORT, 1) != 0,
        has_full_width_writes: capabilities.is_some_and(|bits| bits & FULL_WIDTH_WRITES != 0)
            && members(idle_rows).all(|row| is_writable::<M>(irq, msr::FULL_WIDTH_COUNTERS + row)),
        shares: match pmu.fixed & row_bit(SLOTS) != 0
            && capabilities.is_some_and(|bits| has_shares::<M>(irq, bits))
        {
            true if generation == Generation::IceLake => 4,
            true => 8,
            false => 0,
        },
        has_debug_control,
        base_mhz: generation.bus_khz().and_then(|bus| {
            let ratio = M::try_rdmsr(irq, PLATFORM_INFO)? as u32 >> 8 & 0xFF;
            (ratio != 0).then_some((ratio * bus + 500) / 1000)
        }),
    })
}

fn has_shares<M: Machine>(irq: &IrqOff, capabilities: u64) -> bool {
    let takes = |saved| {
        M::try_write_msr(irq, msr::GLOBAL_CONTROL, saved | METRICS)
            && M::try_write_msr(irq, msr::GLOBAL_CONTROL, saved)
    };
    capabilities & HAS_PERF_METRICS != 0
        && M::try_read_msr(irq, msr::PERF_METRICS).is_some()
        && M::try_write_msr(irq, msr::PERF_METRICS, 0)
        && M::try_read_msr(irq, msr::GLOBAL_CONTROL).is_some_and(takes)
}

/// `selector` is an idle counter's, and `wide` is from `common_pmu`.
fn kinds<M: Machine>(irq: &IrqOff, x86: &X86, selector: Msr, wide: [bool; 2]) -> [Kind; 2] {
    const ALDER_LAKE: u64 = 0x3F_FFFF_FFFF;
    const CRESTMONT: [u64; 2] = [0x800F_F3FF_FFFF_FFFF, 0xF_F3FF_FFFF_FFFF];
    let has = |feature: fn(IntelPmu) -> bool| x86.intel.is_some_and(feature);
    let optional = PIN_CONTROL | if has(|pmu| pmu.has_any_thread) { ANY_THREAD } else { 0 };
    let common = COMMON | writable_bits::<M>(irq, selector, optional);
    // A probe runs on one kind of core and cannot speak for the other. So on silicon this goes by
    // CPUID and the model, and under a hypervisor it allows no more than it can try.
    let is_trusted = !x86.has_hypervisor
        || (wide[0] && writable_bits::<M>(irq, selector, EXTENDED_UNIT_MASK) == EXTENDED_UNIT_MASK);
    let kind = |generation, is_wide, extra_bits| {
        let selector_bits = common | if is_wide && is_trusted { EXTENDED_UNIT_MASK } else { 0 };
        Kind { generation, selector_bits, extra_bits }
    };
    let generation = Generation::of(&x86.id);
    if !has(|pmu| pmu.is_hybrid) {
        let extra_bits = generation.extra_msrs().map(|it| writable_bits::<M>(irq, it, u64::MAX));
        return [kind(generation, wide[0], extra_bits); 2];
    }
    // Only the performance cores have the front end's register.
    let answers =
        |it| (it == msr::FRONT_END && is_efficient::<M>(irq)) || is_writable::<M>(irq, it);
    let is_there = !x86.has_hypervisor && generation.extra_msrs().into_iter().all(answers);
    let offcore_bits = match (x86.id.family, x86.id.model) {
        (6, 0x97 | 0x9A | 0xB7 | 0xBA | 0xBF) => Some((ALDER_LAKE, [ALDER_LAKE; 2])),
        // Meteor Lake, and then Lunar Lake and Arrow Lake.
        (6, 0xAA | 0xAC | 0xB5) => Some((ALDER_LAKE, CRESTMONT)),
        (6, 0xBD | 0xC5 | 0xC6) => Some((0xFFF_FFFF_FFFF, CRESTMONT)),
        _ => None,
    };
    let [performance, efficiency] =
        offcore_bits.filter(|_| is_there).map_or([[0; 4]; 2], |(both, [first, second])| {
            [[both, 0x7F_FF1F, both, 0xFFFF], [first, 0xFFFF, second, 0]]
        });
    [kind(generation, wide[0], performance), kind(Generation::Gracemont, wide[1], efficiency)]
}
