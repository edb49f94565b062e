//! The events of Intel's and AMD's cores.

mod encode;
mod model;
pub(crate) mod selector;
mod table;

use std::sync::OnceLock;

use pmc_abi::Class;

pub(crate) use self::model::Model;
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
}

impl Hardware {
    pub fn new(cpu: Model, search: Search) -> Self {
        Self { cpu, search, table: OnceLock::new() }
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
            .or_else(|| table.get(name));
        if let Some(entry) = entry {
            return Some(encode::named(cpu, entry, spec));
        }
        // The aliases that are left on Intel differ from one model to the next.
        let lacks_table = !table.has_vendor_names && table.problems.is_empty();
        if cpu.id.is_intel() && lacks_table && !meant.is_empty() {
            return Some(Err(Error::AliasNeedsTable));
        }
        // AMD counts its last-level cache outside the cores. Intel's repository keeps the uncore
        // in files of their own, which are not read.
        let outside_the_cores = match cpu.id.is_amd() {
            true => meant.iter().any(|event| event.starts_with("LLC_")),
            false => name.starts_with("unc-"),
        };
        outside_the_cores.then_some(Err(Error::NotCountedYet))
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
        self.table.get().map_or_else(Vec::new, |table| table.problems.clone())
    }

    fn missing_table(&self) -> Option<&Search> {
        (!self.table().has_vendor_names).then_some(&self.search)
    }
}
