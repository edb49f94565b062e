//! The energy counters, which Linux offers as the `power` PMU.

use pmc_abi::{Caps, Class, EVENT_ENERGY_FIRST};

use super::directory::Pmu;
use crate::ClassInfo;

pub(super) const PMU: &str = "power";
/// Its events, in the order of our codes.
const DOMAINS: [&str; 3] = ["energy-pkg", "energy-cores", "energy-ram"];

/// The PMU's name for the event that has `code`.
pub(super) fn event(code: u32) -> Option<&'static str> {
    DOMAINS.get(code.wrapping_sub(EVENT_ENERGY_FIRST) as usize).copied()
}

/// A bit for each domain that the machine has.
pub(super) fn domains() -> u32 {
    let events = Pmu::open(PMU).map(|pmu| pmu.events()).unwrap_or_default();
    (0..).zip(DOMAINS).map(|(bit, name)| u32::from(events.iter().any(|it| it == name)) << bit).sum()
}

pub(super) fn class() -> Option<ClassInfo> {
    (domains() != 0).then_some(ClassInfo::new(Class::ENERGY, Caps::READ | Caps::WRITE, 64, 6))
}
