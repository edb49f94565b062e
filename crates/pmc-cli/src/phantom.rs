//! Counters that a driver offers, and that a tool must not use unless it is told to.

use libpmc::{Class, Machine};

/// Why this machine's hardware counters are left alone, and what to do, if they are.
///
/// Stock's module offers AMD's counters without trying them. Where a hypervisor only pretends to have
/// them they count nothing, and with INVARIANTS the first use panics the kernel.
#[must_use]
pub fn phantom_counters(machine: &Machine) -> Option<&'static str> {
    let offers_amds = machine.classes.iter().any(|info| info.class == Class::K8);
    (machine.is_stock && offers_amds && is_virtual()).then_some(
        "in a virtual machine, FreeBSD's own hwpmc offers counters that may not exist, and can panic on them; load this project's hwpmc.ko",
    )
}

fn is_virtual() -> bool {
    #[cfg(target_arch = "x86_64")]
    return raw_cpuid::CpuId::new().get_feature_info().is_some_and(|info| info.has_hypervisor());
    #[cfg(not(target_arch = "x86_64"))]
    false
}
