//! What a machine lacks, each with the reason and the remedy.

use libpmc::{Class, Pmc, Request};

use super::host::{Processor, processor};

const CLASSES: [Class; 7] =
    [Class::TSC, Class::IAP, Class::IAF, Class::K8, Class::ARMV8, Class::BERI, Class::ENERGY];

/// The events of `pmcstat`'s summary that a machine or a user may lack though their class is there,
/// and whether each needs a PMU.
const OPTIONAL: &[(&str, bool)] = &[
    #[cfg(target_os = "linux")]
    ("cpu-migrations", false),
    ("branch-misses", true),
    ("cache-misses", true),
];

/// The missing classes, then the missing events.
pub fn list(pmc: &Pmc) -> Vec<(String, String)> {
    let (machine, processor) = (pmc.machine(), processor());
    let lacks = |class: &Class| !machine.classes.iter().any(|info| info.class == *class);
    let classes =
        CLASSES.into_iter().filter(lacks).map(|it| (it.to_string(), why(pmc, it, &processor)));
    let events = OPTIONAL.iter().filter(|(_, needs_pmu)| machine.no_pmu().is_none() || !needs_pmu);
    let refused = events.filter_map(|&(event, _)| {
        Some((event.to_owned(), pmc.allocate(&Request::process(event)).err()?.to_string()))
    });
    classes.chain(refused).collect()
}

fn why(pmc: &Pmc, class: Class, processor: &Processor) -> String {
    let (vendor, is_virtual) = (processor.vendor.as_str(), processor.hypervisor.is_some());
    let (is_its, owners) = match class {
        Class::TSC | Class::ENERGY => (cfg!(target_arch = "x86_64"), "x86-64"),
        Class::K8 => (["AuthenticAMD", "HygonGenuine"].contains(&vendor), "AMD's"),
        Class::ARMV8 => (cfg!(target_arch = "aarch64"), "arm64"),
        Class::BERI => (false, "BERI and CHERI MIPS"),
        _ => (vendor == "GenuineIntel", "Intel's"),
    };
    if !is_its {
        return format!("only {owners} processors have it; there is nothing to do");
    }
    let no_pmu = pmc.machine().no_pmu().filter(|_| class.is_hardware());
    let (why, remedy) = match class {
        Class::ENERGY if is_virtual => {
            ("a virtual machine has no energy counters".into(), "use bare metal")
        }
        Class::ENERGY if pmc.machine().is_stock => {
            ("FreeBSD's own hwpmc does not offer it".into(), "load this project's hwpmc.ko")
        }
        Class::ENERGY if cfg!(target_os = "linux") => {
            ("the kernel has no power PMU".into(), "try `modprobe rapl`")
        }
        _ => (
            no_pmu.map_or("the processor does not offer it".to_owned(), |why| why.to_string()),
            match is_virtual {
                true => {
                    "turn on the virtual PMU (KVM: -cpu host,pmu=on; VMware: virtualized performance counters), or use bare metal"
                }
                false => {
                    "see whether the firmware or a hypervisor turns the counters off, and what dmesg says; else report this output"
                }
            },
        ),
    };
    format!("{why}; {remedy}")
}
