//! Intel's built-in events for top-down, and those of Nehalem's uncore, which no table has.

use pmc_abi::Class;
use pmc_abi::pmu::{FIRST_SHARE, SHARED_SLOTS};

use super::{Encoding, Entry, Kinds};
use crate::arch::x86::{Model, Slots};

/// In the order of their unit masks: each one's name after `PERF_METRICS.`, what it counts, and from
/// Golden Cove on the same event for a programmable counter, if there is one.
const SHARES: [(&str, &str, u64); 9] = [
    ("RETIRING", "Slots whose operation retired", 0x02C2),
    ("BAD_SPECULATION", "Slots lost to wrong speculation", 0x04A4),
    ("FRONTEND_BOUND", "Slots for which the front end had no operation", 0x019C),
    ("BACKEND_BOUND", "Slots in which the back end took no operation", 0x02A4),
    ("HEAVY_OPERATIONS", "Slots that retired part of a long instruction", 0x01C2),
    ("BRANCH_MISPREDICTS", "Slots lost to mispredicted branches", 0x08A4),
    ("FETCH_LATENCY", "Slots of the cycles in which the front end had nothing", 0),
    ("MEMORY_BOUND", "Slots in which the back end waited for memory", 0x10A4),
    ("SLOTS", "The slots that the other PERF_METRICS events divide", 0x01A4),
];

/// perf's names for the first four, and their events on the efficiency cores before Skymont.
const ON_ANY_CORE: [(&str, u64); 4] = [
    ("topdown-retiring", 0),
    ("topdown-bad-spec", 0x73),
    ("topdown-fe-bound", 0x71),
    ("topdown-be-bound", 0x74),
];

const SKYLAKE: [(&str, &str, u64); 6] = [
    ("IDQ_UOPS_NOT_DELIVERED.CORE", "Slots for which the front end had no operation", 0x019C),
    ("UOPS_ISSUED.ANY", "Operations issued", 0x010E),
    ("UOPS_RETIRED.RETIRE_SLOTS", "Slots whose operation retired", 0x02C2),
    ("INT_MISC.RECOVERY_CYCLES", "Cycles of recovery from wrong speculation", 0x010D),
    (
        "CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE",
        "Crystal cycles while the other thread is halted",
        0x023C,
    ),
    ("CPU_CLK_UNHALTED.REF_XCLK", "Crystal cycles while not halted", 0x013C),
];

const UNCORE: [(&str, &str, u64); 5] = [
    ("UNC_L3_HITS.ANY", "Reads and writes that hit the L3 cache", 0x0308),
    ("UNC_L3_MISS.ANY", "Reads and writes that missed the L3 cache", 0x0309),
    ("UNC_QMC_NORMAL_READS.ANY", "Lines read from memory", 0x072C),
    ("UNC_QMC_WRITES.FULL.ANY", "Whole lines written to memory", 0x072F),
    ("UCLOCK", "Cycles of the uncore's clock", 0),
];

/// The event with which a programmable counter counts the share that `selector` names.
pub(crate) fn twin(cpu: Model, selector: u64) -> Option<u64> {
    let &(.., twin) = SHARES.get((selector >> 8).checked_sub(FIRST_SHARE)? as usize)?;
    (cpu.slots() == Some(Slots::GoldenCove) && twin != 0).then_some(twin)
}

fn efficient(retiring: u64, index: usize) -> Encoding {
    let selector = match index {
        0 => retiring,
        // Skymont has the performance cores' encodings for these.
        2 | 3 if retiring == SHARES[0].2 => SHARES[index].2,
        _ => ON_ANY_CORE[index].1,
    };
    Encoding { selector, ..Encoding::default() }
}

pub(super) fn events(cpu: Model) -> Vec<Entry> {
    let plain = |(name, what, selector)| Entry::new(name, what, selector);
    let share = |index: usize, selector| {
        Entry::new(&format!("PERF_METRICS.{}", SHARES[index].0), SHARES[index].1, selector)
    };
    let of_register = |index: usize| share(index, (FIRST_SHARE + index as u64) << 8);
    let portable =
        |index: usize, selector| Entry::new(ON_ANY_CORE[index].0, SHARES[index].1, selector);
    let dropping = |selector| {
        plain(("INT_MISC.UOP_DROPPING", "Slots whose operation the front end dropped", selector))
    };
    let clears = plain(("INT_MISC.CLEARS_COUNT", "Clears of the pipeline", 0x0104_010D));
    match cpu.slots() {
        Some(Slots::Skylake) => SKYLAKE.map(plain).into(),
        Some(Slots::IceLake) => {
            let shares = (0..4).chain([(SHARED_SLOTS - FIRST_SHARE) as usize]).map(of_register);
            shares.chain([dropping(0x100D), clears]).collect()
        }
        Some(Slots::GoldenCove) => {
            (0..SHARES.len()).map(of_register).chain([dropping(0x10AD)]).collect()
        }
        // The driver has only the fixed counters that both kinds of core have.
        Some(Slots::Hybrid(retiring)) => {
            let twins =
                (0..SHARES.len()).map(|index| (index, SHARES[index].2)).filter(|it| it.1 != 0);
            let one = twins
                .clone()
                .map(|(index, twin)| Entry { kinds: Kinds::PerformanceOnly, ..share(index, twin) });
            let both = twins.take(4).map(|(index, twin)| Entry {
                kinds: Kinds::Differ(efficient(retiring, index)),
                ..portable(index, twin)
            });
            one.chain(both).collect()
        }
        Some(Slots::Atom(retiring)) => {
            (0..4).map(|index| portable(index, efficient(retiring, index).selector)).collect()
        }
        _ if cpu.classes().contains(&Class::UCP) => {
            Vec::from(UNCORE.map(|(name, what, selector)| {
                let outside = Some(if selector == 0 { Class::UCF } else { Class::UCP });
                Entry {
                    encoding: Ok(Encoding { selector, outside, ..Encoding::default() }),
                    ..plain((name, what, selector))
                }
            }))
        }
        _ => Vec::new(),
    }
}
