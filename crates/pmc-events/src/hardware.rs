//! The hardware events of one CPU, loaded when they are first wanted.

use std::path::PathBuf;
use std::sync::OnceLock;

use pmc_abi::{Class, EVENT_BERI_FIRST};

use crate::cpu::X86;
use crate::spec::{Spec, key};
use crate::table::{Table, default_directories};
use crate::{Cpu, Error, Event, Listed, alias, beri, encode};

/// The events of a CPU that has at least one hardware class.
#[derive(Debug)]
pub(crate) struct Hardware {
    cpu: Cpu,
    /// Where to look for tables, if not in the usual places.
    directories: Option<Vec<PathBuf>>,
    table: OnceLock<Table>,
    beri: OnceLock<Vec<Listed>>,
}

impl Hardware {
    pub fn of(cpu: Cpu) -> Option<Self> {
        let new = || Self { cpu, directories: None, table: OnceLock::new(), beri: OnceLock::new() };
        (!cpu.classes().is_empty()).then(new)
    }

    pub fn searching(self, directories: Vec<PathBuf>) -> Self {
        Self { directories: Some(directories), table: OnceLock::new(), ..self }
    }

    pub fn has(&self, class: Class) -> bool {
        self.cpu.classes().contains(&class)
    }

    /// The event that `spec` names or why it cannot be had, or `None` if the name is not known.
    pub fn resolve(&self, spec: &Spec) -> Option<Result<Event, Error>> {
        let (class, name) = spec.hardware_name();
        if class.is_some_and(|class| !self.has(class)) {
            return None;
        }
        let Some(cpu) = self.cpu.x86() else { return beri::resolve(self.beri(), spec) };
        if let Some(event) = spec.get("event") {
            return Some(encode::raw(cpu, event, spec));
        }
        let table = self.table(cpu);
        let alias = alias::find(name);
        let meant = alias.into_iter().flat_map(|alias| alias.events);
        let entry = meant
            .filter_map(|name| table.get(&key(name)))
            // The first that can be counted, best on every core, or else the first, for the reason why not.
            .min_by_key(|entry| (entry.encoding.is_err(), entry.kinds.leaves_one_out()))
            .or_else(|| table.get(name));
        if let Some(entry) = entry {
            return Some(encode::named(cpu, entry, spec));
        }
        // Intel's repository keeps the uncore in files of their own, which are not read.
        let outside_the_cores = match cpu.0.is_amd() {
            true => alias.is_some_and(|alias| alias.last_level),
            false => name.starts_with("unc-"),
        };
        outside_the_cores.then_some(Err(Error::NotCountedYet))
    }

    pub fn list(&self, class: Class) -> Vec<Listed> {
        if !self.has(class) {
            return Vec::new();
        }
        let Some(cpu) = self.cpu.x86() else { return self.beri().to_vec() };
        let countable = self.table(cpu).countable();
        countable
            .filter(|&(_, encoding)| encode::class_of(cpu, encoding) == class)
            .map(|(entry, _)| Listed {
                name: entry.name.clone(),
                description: entry.description.clone(),
            })
            .collect()
    }

    pub fn name_of(&self, class: Class, code: u32) -> Option<String> {
        if !self.has(class) {
            return None;
        }
        let Some(cpu) = self.cpu.x86() else {
            let index = code.checked_sub(EVENT_BERI_FIRST)?;
            return self.beri().get(index as usize).map(|event| event.name.clone());
        };
        if !encode::is_named(code) {
            return encode::raw_name(code);
        }
        let names = self.table(cpu).countable().map(|(entry, _)| &entry.name);
        let mut names = names.filter(|name| encode::code_of(name) == code);
        // Should two names ever share a hash, no name is better than the wrong one.
        names.next().filter(|_| names.next().is_none()).cloned()
    }

    /// The name of every event that can be counted.
    pub fn names(&self) -> Vec<&str> {
        match self.cpu.x86() {
            Some(cpu) => self.table(cpu).countable().map(|(entry, _)| &*entry.name).collect(),
            None => self.beri().iter().map(|event| &*event.name).collect(),
        }
    }

    /// What was wrong with the tables, if they have been loaded.
    pub fn problems(&self) -> Vec<String> {
        self.table.get().map_or_else(Vec::new, |table| table.problems.clone())
    }

    /// The CPU and the directories searched, if its vendor's names need a table and none is there.
    pub fn missing_table(&self) -> Option<(Cpu, Vec<PathBuf>)> {
        let table = self.table(self.cpu.x86()?);
        (!table.has_vendor_names).then(|| (self.cpu, self.directories()))
    }

    fn directories(&self) -> Vec<PathBuf> {
        self.directories.clone().unwrap_or_else(default_directories)
    }

    fn table(&self, cpu: X86) -> &Table {
        self.table.get_or_init(|| Table::load(cpu, &self.directories()))
    }

    fn beri(&self) -> &[Listed] {
        self.beri.get_or_init(beri::events)
    }
}
