//! The energy counters, which Linux offers as the `power` PMU.

use std::collections::BTreeSet;

use pmc_abi::{Caps, Class, EVENT_ENERGY_FIRST};

use crate::ClassInfo;
use crate::linux::sys::perf::Config;
use crate::linux::sys::sysfs::{PMUS, cpus_in, number, text};

/// Its events, in the order of our codes.
const DOMAINS: [&str; 3] = ["energy-pkg", "energy-cores", "energy-ram"];
/// It counts in units of 2^-32 J.
pub(super) const UNITS_PER_JOULE: u64 = 1 << 32;

pub(super) fn config(code: u32) -> Option<Config> {
    let name = DOMAINS.get(code.wrapping_sub(EVENT_ENERGY_FIRST) as usize)?;
    let event = text(&format!("{PMUS}/power/events/{name}")).ok()?;
    let config = pmc_events::parse_number(event.trim().strip_prefix("event=")?)?;
    Some(Config::new(number(&format!("{PMUS}/power/type")).ok()?, config))
}

/// A bit for each domain that the machine has.
pub(super) fn domains() -> u32 {
    (0..3).filter(|domain| config(EVENT_ENERGY_FIRST + domain).is_some()).map(|it| 1 << it).sum()
}

pub(super) fn class() -> Option<ClassInfo> {
    (domains() != 0).then_some(ClassInfo::new(Class::ENERGY, Caps::READ | Caps::WRITE, 64, 6))
}

/// Whether two CPUs have the same energy counters. Some packages have a set for each die, and
/// the kernel then names more CPUs to read them on than there are packages.
pub(crate) fn is_shared(one: u32, other: u32) -> bool {
    let place = |cpu, name| text(&format!("/sys/devices/system/cpu/cpu{cpu}/topology/{name}")).ok();
    let package = |cpu| place(cpu, "physical_package_id");
    let readers = cpus_in(&text(&format!("{PMUS}/power/cpumask")).unwrap_or_default());
    let packages: BTreeSet<_> = readers.iter().map(|&cpu| package(cpu)).collect();
    package(one) == package(other)
        && (readers.len() == packages.len() || place(one, "die_id") == place(other, "die_id"))
}
