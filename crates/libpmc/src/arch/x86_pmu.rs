//! The x86's classes, and their events as Linux takes them. It executes no instruction, so a test
//! can present an x86 on any machine.

use pmc_abi::pmu::{FIRST_SHARE, FIXED_MAX, SHARED_SLOTS, X86};
use pmc_abi::rules::{members, row_bit};
use pmc_abi::{Caps, Class, MdFields};
use pmc_events::Event;

use crate::{ClassInfo, Error, Result};

/// The selector's rings, interrupt and enable, which the kernel sets for itself.
const KERNELS_BITS: u64 = 0x53 << 16;
const PIN_CONTROL: u64 = 1 << 19;
/// The event, the unit mask and its extension.
const NUMBER: u64 = 0xFF00_0000_FFFF;

/// The TSC, and if the kernel has a PMU for the cores, their classes.
pub(crate) fn classes(x86: &X86, has_pmu: bool) -> Vec<ClassInfo> {
    let fixed = Caps::READ | Caps::WRITE | Caps::INTERRUPT | Caps::USER | Caps::SYSTEM;
    let programmable = fixed | Caps::EDGE | Caps::THRESHOLD | Caps::INVERT | Caps::QUALIFIER;
    let mut classes = vec![ClassInfo::new(Class::TSC, Caps::READ, 64, 1)];
    if has_pmu {
        if let Some(pmu) = x86.intel {
            let caps = programmable | Caps::PRECISE;
            classes.push(ClassInfo::new(Class::IAP, caps, pmu.width, pmu.programmable));
            // With the counter of slots come the rows of PERF_METRICS, if the kernel takes them.
            let rows = pmu.fixed.trailing_ones()
                + if pmu.fixed >> 3 != 0 && !pmu.is_hybrid { 9 } else { 0 };
            let class = ClassInfo::new(Class::IAF, fixed | Caps::PRECISE, pmu.fixed_width, rows);
            classes.extend((rows > 0).then_some(class));
        }
        classes
            .extend(x86.amd.map(|pmu| ClassInfo::new(Class::K8, programmable, 48, pmu.counters)));
    }
    classes
}

/// The class whose rules say which samples `class` can take. Unlike our driver, Linux records
/// branches on AMD's CPUs as it does on Intel's.
pub(crate) fn samples_like(class: Class) -> Class {
    if class == Class::K8 { Class::IAP } else { class }
}

/// Its row in the class, as the driver numbers them.
fn fixed_index(md: MdFields) -> u32 {
    match md.config >> 8 & 0xFF {
        SHARED_SLOTS => FIXED_MAX,
        share @ FIRST_SHARE.. => FIXED_MAX + 1 + (share - FIRST_SHARE) as u32,
        number => (number as u32).wrapping_sub(1),
    }
}

/// Whether every kind of core counts this event alike.
pub(crate) fn is_architectural(class: Class, md: MdFields) -> bool {
    const EVENTS: [u64; 7] = [0x003C, 0x00C0, 0x013C, 0x4F2E, 0x412E, 0x00C4, 0x00C5];
    if class == Class::IAF { fixed_index(md) < 3 } else { EVENTS.contains(&(md.config & NUMBER)) }
}

/// Whether CPUID says that the raw event `config` is absent, as a hypervisor's may. Event 0 stands
/// for a fixed counter. CPUID lists only those that all of a hybrid CPU's cores have.
pub(crate) fn lacks(x86: &X86, config: u64) -> bool {
    x86.intel.is_some_and(|pmu| match config & NUMBER {
        0x0300 => pmu.fixed & 1 << 2 == 0,
        0x0400 => pmu.fixed & 1 << 3 == 0 && !pmu.is_hybrid,
        number => pmu.lacks(number),
    })
}

/// The row for `event`, given its class's rows and the available ones. The kernel picks the real
/// counter, but rows that keep to the event's constraints mean that there will be one.
pub(crate) fn pick_row(event: &Event, class_rows: u64, available: u64) -> Option<u32> {
    let own = |rows: u64| (rows << class_rows.trailing_zeros()) & class_rows & available;
    match (event.class, event.md.counters) {
        (Class::IAF, _) => members(own(row_bit(fixed_index(event.md)))).next(),
        (Class::IAP, counters) => {
            own(if counters == 0 { u64::MAX } else { counters }).checked_ilog2()
        }
        _ => members(own(u64::MAX)).next(),
    }
}

/// The `config` and `config1` of a raw event.
pub(crate) fn encode(class: Class, md: MdFields) -> Result<(u64, u64)> {
    let (selector, extra) = (md.config, md.auxiliary);
    if selector & PIN_CONTROL != 0 {
        let why = "Linux cannot honour the qualifier \"pc\"";
        return Err(Error::unsupported(why, "leave it out"));
    }
    // Linux knows the first two fixed counters by their architectural events, and the rest as we do.
    let code = match (class, fixed_index(md)) {
        (Class::IAF, 0) => 0x00C0,
        (Class::IAF, 1) => 0x003C,
        (Class::IAF, FIXED_MAX) => 0x0400,
        _ => selector & 0xFFFF,
    };
    Ok((selector & !(KERNELS_BITS | 0xFFFF) | code, extra))
}

#[cfg(test)]
mod tests {
    use pmc_events::Catalog;

    use super::*;

    fn event(cpu: &str, specifier: &str) -> Event {
        let catalog = Catalog::for_cpu(cpu.parse().unwrap()).with_table_dirs(Vec::new());
        catalog.resolve(specifier).unwrap()
    }

    #[test]
    fn a_row_keeps_to_the_events_constraints() {
        let (core2, programmable, fixed) = ("GenuineIntel-6-17", 0b11 << 17, 0b111 << 19);
        assert_eq!(pick_row(&event(core2, "branches"), programmable, u64::MAX), Some(18));
        assert_eq!(pick_row(&event(core2, "itlb_miss_retired"), programmable, u64::MAX), Some(17));
        assert_eq!(pick_row(&event(core2, "itlb_miss_retired"), programmable, !(1 << 17)), None);
        assert_eq!(pick_row(&event(core2, "unhalted-cycles"), fixed, u64::MAX), Some(20));
    }
}
