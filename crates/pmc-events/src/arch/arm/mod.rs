//! The events of Arm's cores: PMUv3.

mod common;
mod table;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use pmc_abi::arm::{Core, EVENT_COUNT, EVENT_FIRST, Midr};
use pmc_abi::{Caps, Class, Flags, MdFields};

use self::table::{Entry, Table};
use super::{Events, code};
use crate::spec::{Spec, key};
use crate::tables::files::Search;
use crate::{Error, Event, Listed, alias};

/// The bits of `PMEVTYPER` that leave out EL1, and EL0.
const NOT_KERNEL: u64 = 1 << 31;
const NOT_USER: u64 = 1 << 30;

const CHAIN_ALONE: &str = "it joins two counters into one, and counts nothing by itself";

/// The bits of `PMEVTYPER` that select the rings of `caps`, under a kernel at EL1.
pub(crate) fn filter(caps: Caps) -> u64 {
    match caps.rings() {
        Caps::USER => NOT_KERNEL,
        Caps::SYSTEM => NOT_USER,
        _ => 0,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Model {
    pub core: Core,
    pub efficient: Option<Core>,
}

impl Model {
    /// Reads one MIDR in hex after `0x`, or two with `+` between them.
    pub fn parse(text: &str) -> Option<Self> {
        let core = |text: &str| {
            let text = text.trim().to_ascii_lowercase();
            let digits = text.strip_prefix("0x").filter(|digits| !digits.starts_with('+'))?;
            Some(Core { midr: Midr(u32::from_str_radix(digits, 16).ok()?).model(), pmceid: None })
        };
        Some(match text.split_once('+') {
            Some((first, second)) => Self { core: core(first)?, efficient: Some(core(second)?) },
            None => Self { core: core(text)?, efficient: None },
        })
    }

    /// What [`parse`](Self::parse) reads.
    pub fn name(self) -> String {
        self.cores().map(|core| core.midr.to_string()).collect::<Vec<_>>().join("+")
    }

    pub fn cores(self) -> impl Iterator<Item = Core> {
        std::iter::once(self.core).chain(self.efficient)
    }
}

/// Refuses an event that `core` is known not to count. It would read as an exact 0.
fn check(core: Core, number: u16) -> Result<u16, Error> {
    match number {
        common::CHAIN => Err(Error::Unsupported { reason: CHAIN_ALONE }),
        _ if core.pmceid.is_some_and(|pmceid| pmceid.lacks(number)) => Err(Error::NotOnThisCpu),
        _ => Ok(number),
    }
}

/// Arm's present name for one that FreeBSD's library has from older manuals.
fn renamed(name: &str) -> Option<String> {
    match name.rsplit_once('-')? {
        ("l3-cache", "rd") => Some("l3d-cache-rd".into()),
        (start, "ld") => Some(format!("{start}-rd")),
        (start, "st") => Some(format!("{start}-wr")),
        _ => None,
    }
}

fn raw_name(number: u32) -> String {
    format!("event={number:#04x}")
}

/// The event that has these `numbers`, one for each kind of core.
fn encode(
    spec: &Spec,
    name: &str,
    description: &str,
    code: u32,
    numbers: Vec<Result<u16, Error>>,
) -> Result<Event, Error> {
    if !numbers.iter().any(Result::is_ok) {
        // A kind of core that has an entry for the name knows best why it cannot be counted.
        let errors = numbers.into_iter().filter_map(Result::err);
        let error = errors.min_by_key(|error| *error == Error::NotOnThisCpu);
        return Err(error.unwrap_or(Error::NotOnThisCpu));
    }
    spec.allow_only(Class::ARMV8, &["usr", "os"])?;
    let mut fields = (numbers.into_iter())
        .map(|number| MdFields { config: number.unwrap_or(0).into(), ..MdFields::NONE });
    let md = fields.next().unwrap_or_default();
    Ok(Event {
        flags: Flags::EV_PMU,
        md,
        efficient: fields.next().filter(|&efficient| efficient != md),
        ..Event::plain(Class::ARMV8, name, code, description, spec.rings())
    })
}

#[derive(Debug)]
pub(super) struct Hardware {
    cpu: Model,
    search: Search,
    /// One for each kind of core.
    tables: OnceLock<Vec<Table>>,
}

impl Hardware {
    pub fn new(cpu: Model, search: Search) -> Self {
        Self { cpu, search, tables: OnceLock::new() }
    }

    fn tables(&self) -> &[Table] {
        let load = |core| Table::load(core, &self.search);
        self.tables.get_or_init(|| self.cpu.cores().map(load).collect())
    }

    /// The events that some kind of core can count, by their keys.
    fn countable(&self) -> impl Iterator<Item = &Entry> {
        let entries = self.tables().iter().rev().flat_map(|table| &table.entries);
        let by_key: BTreeMap<_, _> = entries.filter(|(_, entry)| entry.number.is_ok()).collect();
        by_key.into_values()
    }

    /// The event that `spec` gives by its number. Arm has no unit masks, but perf's `r4004` comes
    /// here as event 4 with unit mask 0x40, so a unit mask is taken for the number's high byte.
    fn raw(&self, event: u64, spec: &Spec) -> Result<Event, Error> {
        let number = match spec.get("umask").unwrap_or(0) {
            0 => event,
            high if (event | high) <= 0xFF => high << 8 | event,
            _ => return Err(Error::Qualifier { class: Class::ARMV8, qualifier: "umask" }),
        } as u16;
        let numbers = self.cpu.cores().map(|core| check(core, number)).collect();
        let (name, code) = (raw_name(number.into()), code::RAW | u32::from(number));
        encode(&spec.without(&["event", "umask"]), &name, "A raw event", code, numbers)
    }

    fn named(&self, key: &str, spec: &Spec) -> Option<Result<Event, Error>> {
        let entries = || self.tables().iter().map(|table| table.entries.get(key));
        let first = entries().flatten().min_by_key(|entry| entry.number.is_err())?;
        let numbers =
            entries().map(|it| it.map_or(Err(Error::NotOnThisCpu), |it| it.number.clone()));
        let code = code::of(&first.name);
        Some(encode(spec, &first.name, &first.description, code, numbers.collect()))
    }
}

impl Events for Hardware {
    fn resolve(&self, spec: &Spec) -> Option<Result<Event, Error>> {
        if let Some(event) = spec.get("event") {
            return Some(self.raw(event, spec));
        }
        let (_, name) = spec.hardware_name();
        let name = if name == "cycles" { "cpu-cycles" } else { name };
        let meant = alias::find(name).and_then(|alias| alias.arm).map(key);
        let mut keys = [meant, Some(name.to_owned()), renamed(name)].into_iter().flatten();
        keys.find_map(|key| self.named(&key, spec))
    }

    fn list(&self, _: Class) -> Vec<Listed> {
        self.countable().map(|entry| Listed::new(&entry.name, &entry.description)).collect()
    }

    fn name_of(&self, code: u32) -> Option<String> {
        if code::is_named(code) {
            return code::find(code, self.countable().map(|entry| &entry.name));
        }
        if code & !0xFFFF == code::RAW {
            return Some(raw_name(code & 0xFFFF));
        }
        // FreeBSD's own library asks for an event in this way when its table lacks the name.
        let number = code.checked_sub(EVENT_FIRST).filter(|&number| number < EVENT_COUNT)?;
        let mut entries = self.tables()[0].entries.values();
        let entry = entries.find(|entry| entry.number == Ok(number as u16));
        Some(entry.map_or_else(|| raw_name(number), |entry| entry.name.clone()))
    }

    fn problems(&self) -> Vec<String> {
        let tables = self.tables.get().into_iter().flatten();
        let mut problems: Vec<_> = tables.filter_map(|table| table.problem.clone()).collect();
        problems.dedup();
        problems
    }

    fn missing_table(&self) -> Option<&Search> {
        self.tables().iter().any(|table| !table.has_vendor_names).then_some(&self.search)
    }
}
