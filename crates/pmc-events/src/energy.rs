//! The energy events, which are the same on every CPU that has them.

use pmc_abi::{Caps, Class, EVENT_ENERGY_FIRST};

use crate::spec::Spec;
use crate::{Error, Event, Listed};

/// Each event's names, ours first and then perf's among others, and what it counts. They are in the
/// order of their codes.
const EVENTS: [(&[&str], &str); 3] = [
    (
        &["ENERGY.PKG", "energy-package", "power/energy-pkg/"],
        "Microjoules that the CPU's whole package uses",
    ),
    (
        &["ENERGY.CORES", "energy-core", "power/energy-cores/"],
        "Microjoules that all cores of the CPU's package use",
    ),
    (
        &["ENERGY.DRAM", "energy-ram", "power/energy-ram/"],
        "Microjoules that the memory of the CPU's package uses",
    ),
];

pub(crate) fn resolve(spec: &Spec) -> Option<Result<Event, Error>> {
    let (code, (names, description)) = (EVENT_ENERGY_FIRST..)
        .zip(EVENTS)
        .find(|(_, (names, _))| names.iter().any(|name| spec.names(Class::ENERGY, name)))?;
    let event = Event::plain(Class::ENERGY, names[0], code, description, Caps::empty());
    Some(spec.allow_only(Class::ENERGY, &[]).map(|()| event))
}

pub(crate) fn list() -> Vec<Listed> {
    EVENTS.map(|(names, text)| Listed::new(names[0], text)).into()
}

pub(crate) fn name_of(code: u32) -> Option<String> {
    EVENTS.get(code.checked_sub(EVENT_ENERGY_FIRST)? as usize).map(|(names, _)| names[0].into())
}
