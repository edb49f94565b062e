//! The x86's hardware classes, and their events as `perf_event` takes them.

use perf_event_open_sys::bindings::PERF_TYPE_RAW;
use pmc_abi::pmu::X86;
use pmc_abi::rules::{members, row_bit};
use pmc_abi::{Caps, Class};
use pmc_events::Event;

use super::perf::Config;
use crate::{ClassInfo, Error, ErrorKind, NoPmu, Result};

/// The selector's rings, interrupt and enable, which the kernel sets for itself.
const KERNELS_BITS: u64 = 0x53 << 16;
const PIN_CONTROL: u64 = 1 << 19;

pub(super) fn this_cpu() -> Option<X86> {
    #[cfg(target_arch = "x86_64")]
    return Some(X86::discover(&|leaf, subleaf| {
        let result = std::arch::x86_64::__cpuid_count(leaf, subleaf);
        [result.eax, result.ebx, result.ecx, result.edx]
    }));
    #[cfg(not(target_arch = "x86_64"))]
    None
}

/// The classes of a CPU for which the kernel has a PMU, or why there are none.
pub(super) fn classes(
    x86: Option<&X86>,
    has_pmu: &dyn Fn(&str) -> bool,
) -> (Vec<ClassInfo>, NoPmu) {
    let fixed = Caps::READ | Caps::WRITE | Caps::INTERRUPT | Caps::USER | Caps::SYSTEM;
    let programmable = fixed | Caps::EDGE | Caps::THRESHOLD | Caps::INVERT | Caps::QUALIFIER;
    let mut classes = Vec::new();
    let Some(x86) = x86 else { return (classes, NoPmu::Architecture) };
    if has_pmu("cpu") {
        if let Some(pmu) = x86.intel {
            classes.push(ClassInfo {
                class: Class::IAP,
                caps: programmable | Caps::PRECISE,
                width: pmu.width,
                rows: pmu.programmable,
            });
            let rows = pmu.fixed.trailing_ones();
            classes.extend((rows > 0).then_some(ClassInfo {
                class: Class::IAF,
                caps: fixed | Caps::PRECISE,
                width: pmu.fixed_width,
                rows,
            }));
        }
        classes.extend(x86.amd.map(|pmu| ClassInfo {
            class: Class::K8,
            caps: programmable,
            width: 48,
            rows: pmu.counters,
        }));
    }
    let why_none = if has_pmu("cpu_core") {
        NoPmu::Hybrid
    } else if x86.has_hypervisor {
        NoPmu::Hypervisor
    } else {
        NoPmu::Kernel
    };
    (classes, why_none)
}

fn fixed_index(event: &Event) -> u32 {
    u32::from((event.md.config >> 8) as u8).wrapping_sub(1)
}

/// The row for `event`, given its class's rows and the available ones. The kernel picks the real
/// counter, but rows that keep to the event's constraints mean that there will be one.
pub(super) fn pick_row(event: &Event, class_rows: u64, available: u64) -> Option<u32> {
    let own = |rows: u64| (rows << class_rows.trailing_zeros()) & class_rows & available;
    match (event.class, event.md.counters) {
        (Class::IAF, _) => members(own(row_bit(fixed_index(event)))).next(),
        (Class::IAP, counters) => {
            own(if counters == 0 { u64::MAX } else { counters }).checked_ilog2()
        }
        _ => members(own(u64::MAX)).next(),
    }
}

pub(super) fn config(event: &Event) -> Result<Config> {
    let (selector, extra) = (event.md.config, event.md.auxiliary);
    if selector & PIN_CONTROL != 0 {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "Linux cannot honour the qualifier \"pc\"; leave it out",
        ));
    }
    // Linux knows the first two fixed counters by their architectural events, and the rest as we do.
    let code = match (event.class, fixed_index(event)) {
        (Class::IAF, 0) => 0x00C0,
        (Class::IAF, 1) => 0x003C,
        _ => selector & 0xFFFF,
    };
    let config = selector & !(KERNELS_BITS | 0xFFFF) | code;
    Ok(Config { extra, rings: event.caps.rings(), ..Config::new(PERF_TYPE_RAW, config) })
}

#[cfg(test)]
mod tests {
    use pmc_events::Catalog;
    use pmc_model::{Model, Pmu};

    use super::*;
    use crate::linux::perf::Scope;

    fn event(cpu: &str, specifier: &str) -> Event {
        Catalog::for_cpu(cpu.parse().unwrap())
            .with_table_dirs(Vec::new())
            .resolve(specifier)
            .unwrap()
    }

    #[test]
    fn names_become_these_attributes() {
        let (skylake, zen3) = ("GenuineIntel-6-5E", "AuthenticAMD-25-01");
        for (cpu, specifier, expected_config, expected_extra, excludes) in [
            (skylake, "instructions", 0xC0, 0, (0, 0)),
            (skylake, "unhalted-cycles,usr", 0x3C, 0, (0, 1)),
            (skylake, "ref-cycles,os", 0x300, 0, (1, 0)),
            (skylake, "llc-misses", 0x412E, 0, (0, 0)),
            (skylake, "uops_issued.any,cmask=1,inv,edge,anythread", 0x01A4_010E, 0, (0, 0)),
            (skylake, "frontend_retired.dsb_miss", 0x01C6, 0x11, (0, 0)),
            (zen3, "branch-misses,usr", 0xC3, 0, (0, 1)),
            (zen3, "event=0x28F,umask=7", 0x2_0000_078F, 0, (0, 0)),
        ] {
            let attributes = config(&event(cpu, specifier)).unwrap().attributes(Scope::Cpu(0));
            // SAFETY: every member of the union is an integer.
            let extra = unsafe { attributes.__bindgen_anon_3.config1 };
            assert_eq!(
                (attributes.type_, attributes.config, extra),
                (4, expected_config, expected_extra),
                "{specifier}"
            );
            assert_eq!(
                (attributes.exclude_user(), attributes.exclude_kernel()),
                excludes,
                "{specifier}"
            );
        }
        assert_eq!(
            config(&event(skylake, "branches,pc")).unwrap_err().kind(),
            ErrorKind::Unsupported
        );
    }

    #[test]
    fn rows_follow_cpuid_where_the_kernel_has_a_pmu() {
        let rows = |model, pmu: &str| {
            let registers = Pmu::new(model, 0);
            let x86 = X86::discover(&|leaf, subleaf| registers.cpuid(leaf, subleaf).unwrap());
            let (classes, why) = classes(Some(&x86), &|name| name == pmu);
            (classes.iter().map(|info| (info.class, info.rows)).collect::<Vec<_>>(), why)
        };
        assert_eq!(rows(Model::IceLake, "cpu").0, [(Class::IAP, 8), (Class::IAF, 4)]);
        assert_eq!(rows(Model::Zen4, "cpu").0, [(Class::K8, 6)]);
        assert!(
            matches!(rows(Model::FakeAmdPmu, "msr"), (none, why) if none.is_empty() && why == NoPmu::Hypervisor)
        );
        assert!(
            matches!(rows(Model::IceLake, "cpu_core"), (none, why) if none.is_empty() && why == NoPmu::Hybrid)
        );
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
