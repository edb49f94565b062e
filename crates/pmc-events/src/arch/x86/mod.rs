//! The events of Intel's and AMD's cores.

mod encode;
mod model;
pub(crate) mod selector;
mod table;

use std::sync::OnceLock;

use pmc_abi::Class;

pub(crate) use self::model::{Model, Slots};
use self::table::Table;
use super::{Events, code};
use crate::spec::{Spec, key};
use crate::tables::files::Search;
use crate::{Error, Event, Listed, alias};

#[derive(Debug)]
pub(super) struct Hardware {
    cpu: Model,
    search: Search,
    table: OnceLock<Table>,
    uncore: OnceLock<Table>,
}

impl Hardware {
    pub fn new(cpu: Model, search: Search) -> Self {
        Self { cpu, search, table: OnceLock::new(), uncore: OnceLock::new() }
    }

    fn uncore(&self) -> &Table {
        self.uncore.get_or_init(|| Table::load_uncore(self.cpu, &self.search))
    }

    fn table(&self) -> &Table {
        self.table.get_or_init(|| Table::load(self.cpu, &self.search))
    }
}

impl Events for Hardware {
    fn resolve(&self, spec: &Spec) -> Option<Result<Event, Error>> {
        let (cpu, (_, name)) = (self.cpu, spec.hardware_name());
        if let Some(event) = spec.get("event") {
            return Some(encode::raw(cpu, event, spec));
        }
        let table = self.table();
        let meant = alias::find(name).map_or(&[][..], |alias| alias.x86);
        let entry = (meant.iter())
            .filter_map(|name| table.get(&key(name)))
            // Prefer an event that every core can count. If none can be counted, the first says why.
            .min_by_key(|entry| (entry.encoding.is_err(), entry.kinds.leaves_one_out()))
            .or_else(|| table.get(name))
            .or_else(|| name.starts_with("unc-").then(|| self.uncore().get(name))?);
        if let Some(entry) = entry {
            return Some(encode::named(cpu, entry, spec));
        }
        // The aliases that are left on Intel differ from one model to the next.
        let lacks_table = !table.has_vendor_names && table.problems.is_empty();
        if cpu.id.is_intel() && lacks_table && !meant.is_empty() {
            return Some(Err(Error::AliasNeedsTable));
        }
        // AMD counts its last-level cache outside the cores.
        let is_outside = cpu.id.is_amd() && meant.iter().any(|event| event.starts_with("LLC_"));
        is_outside.then_some(Err(Error::Outside { on_linux: None }))
    }

    fn outside(&self) -> Vec<Listed> {
        let is_outside = |entry: &&table::Entry| match &entry.encoding {
            Ok(encoding) => encoding.outside.is_some(),
            Err(error) => matches!(error, Error::Outside { on_linux: Some(_) }),
        };
        let entries = self.table().all().chain(self.uncore().all()).filter(is_outside);
        entries.map(|entry| Listed::new(&entry.name, &entry.description)).collect()
    }

    fn list(&self, class: Class) -> Vec<Listed> {
        (self.table().countable())
            .filter(|&(_, encoding)| encode::class_of(self.cpu, encoding) == class)
            .map(|(entry, _)| Listed::new(&entry.name, &entry.description))
            .collect()
    }

    fn name_of(&self, code: u32) -> Option<String> {
        if !code::is_named(code) {
            return encode::raw_name(code);
        }
        code::find(code, self.table().countable().map(|(entry, _)| &entry.name))
    }

    fn problems(&self) -> Vec<String> {
        let mut problems = Vec::from_iter(
            [&self.table, &self.uncore]
                .into_iter()
                .filter_map(OnceLock::get)
                .flat_map(|table| table.problems.clone()),
        );
        problems.dedup();
        problems
    }

    fn missing_table(&self) -> Option<&Search> {
        (!self.table().has_vendor_names).then_some(&self.search)
    }
}
