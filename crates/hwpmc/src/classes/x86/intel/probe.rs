//! Finding out which of the counters that CPUID claims are really there.

use pmc_abi::pmu::{IntelPmu, X86};
use pmc_abi::rules::{members, row_bit};

use super::constraints::Generation;
use super::cores::Core;
use super::features::{Features, Kind};
use super::lbr::{DEBUG_CONTROL, Lbr};
use super::overflow::FREEZE_ON_INTERRUPT;
use super::pebs::Precision;
use crate::arch::x86::{Machine, core_kind, msr};
use crate::classes::x86::selector::{
    ANY_THREAD, COMMON, Idle, PIN_CONTROL, is_writable, try_counter, writable_bits,
};
use crate::support::{Shared, SpinLock, active_cpus, on_cpus};
use crate::{IrqOff, Result, Sleepable};

const PLATFORM_INFO: u32 = 0xCE;
const CAPABILITIES: u32 = 0x345;
const CYCLES: u64 = 0x3C;
const FULL_WIDTH_WRITES: u64 = 1 << 13;

/// Once the driver is loaded, a fault on an MSR panics the kernel. So this tries each register,
/// with a fault handler, in each way that the class will use it.
#[inline(never)]
pub fn probe<M: Machine>(cx: &mut Sleepable) -> Result<Option<Shared<M, Core<M>>>> {
    let Some(features) =
        common_pmu::<M>(cx).and_then(|pmu| M::irq_off(cx, |irq| try_registers::<M>(irq, pmu)))
    else {
        return Ok(None);
    };
    let core = Core::new(cx, features)?;
    Shared::new(cx, core).map(Some)
}

/// What every CPU has. A hybrid part's kinds of core differ.
fn common_pmu<M: Machine>(cx: &mut Sleepable) -> Option<IntelPmu> {
    let common = SpinLock::<M, _>::new(M::irq_off(cx, M::x86).intel);
    on_cpus::<M>(cx, &active_cpus::<M>(), &|irq| {
        let here = M::x86(irq).intel;
        let mut common = common.lock(irq);
        *common = common.zip(here).map(|(common, here)| IntelPmu {
            programmable: common.programmable.min(here.programmable),
            fixed: common.fixed & here.fixed,
            absent: common.absent | here.absent,
            ..common
        });
    });
    common.with(cx, |common| common.filter(|pmu| (32..64).contains(&pmu.width)))
}

fn try_registers<M: Machine>(irq: &IrqOff, mut pmu: IntelPmu) -> Option<Features> {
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
    let optional = PIN_CONTROL | if pmu.has_any_thread { ANY_THREAD } else { 0 };
    let capabilities = pmu.has_capabilities.then(|| M::try_rdmsr(irq, CAPABILITIES)).flatten();
    let x86 = M::x86(irq);
    let generation = Generation::of(&x86.id);
    let has_debug_control = is_writable::<M>(irq, DEBUG_CONTROL);
    Some(Features {
        pmu,
        kinds: kinds::<M>(irq, &x86, generation),
        needs_priming: generation == Generation::Nehalem,
        is_broadwell: generation == Generation::SandyBridge
            && matches!(x86.id.model, 0x3D | 0x47 | 0x4F | 0x56),
        precision: capabilities.and_then(|bits| Precision::probe::<M>(irq, generation, bits, row)),
        lbr: has_debug_control
            .then(|| Lbr::probe::<M>(irq, generation, capabilities.unwrap_or(0)))
            .flatten(),
        selector_bits: COMMON | writable_bits::<M>(irq, idle.selector, optional),
        has_full_width_writes: capabilities.is_some_and(|bits| bits & FULL_WIDTH_WRITES != 0)
            && members(idle_rows).all(|row| is_writable::<M>(irq, msr::FULL_WIDTH_COUNTERS + row)),
        has_debug_control,
        can_freeze: has_debug_control
            && pmu.version >= 4
            && writable_bits::<M>(irq, DEBUG_CONTROL, FREEZE_ON_INTERRUPT) != 0,
        base_mhz: generation.bus_khz().and_then(|bus| {
            let ratio = M::try_rdmsr(irq, PLATFORM_INFO)? as u32 >> 8 & 0xFF;
            (ratio != 0).then_some((ratio * bus + 500) / 1000)
        }),
    })
}

fn kinds<M: Machine>(irq: &IrqOff, x86: &X86, generation: Generation) -> [Kind; 2] {
    const ALDER_AND_RAPTOR_LAKE: [u32; 5] = [0x97, 0x9A, 0xB7, 0xBA, 0xBF];
    const OFFCORE: u64 = 0x3F_FFFF_FFFF;
    if !x86.intel.is_some_and(|pmu| pmu.is_hybrid) {
        let extra_bits = msr::EXTRA.map(|extra| writable_bits::<M>(irq, extra, u64::MAX));
        return [Kind { generation, extra_bits }; 2];
    }
    // A probe runs on one kind of core and cannot speak for the other, so this goes by the model.
    let is_known =
        !x86.has_hypervisor && x86.id.family == 6 && ALDER_AND_RAPTOR_LAKE.contains(&x86.id.model);
    // Only the performance cores have the front end's register. The others must answer on either
    // kind.
    let is_efficient = core_kind::<M>(irq) == pmc_abi::Features::CORE_EFFICIENCY;
    let answers = |extra| (is_efficient && extra == msr::FRONT_END) || is_writable::<M>(irq, extra);
    let is_known = is_known && msr::EXTRA.into_iter().all(answers);
    [
        (generation, [OFFCORE, 0x7F_FF1F, OFFCORE, 0xFFFF]),
        (Generation::Atom, [OFFCORE, 0, OFFCORE, 0]),
    ]
    .map(|(generation, bits)| Kind { generation, extra_bits: if is_known { bits } else { [0; 4] } })
}
