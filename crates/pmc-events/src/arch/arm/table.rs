//! One kind of Arm core's events by name: the common ones, and what its vendor's table adds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pmc_abi::arm::Core;
use serde_json::Value;

use super::common;
use crate::Error;
use crate::spec::key;
use crate::tables::fields::{self, Fields};
use crate::tables::files::{Found, Search, TABLES_MAX, parse_file};
use crate::tables::map::Content;
use crate::tables::outside;

/// The field with which a table names an event that one of the shared files defines.
const REFERENCE: &str = "ArchStdEvent";

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub name: String,
    pub description: String,
    /// Its number, or why it cannot be counted.
    pub number: Result<u16, Error>,
}

/// Entries by the [`key`] of their names.
type Entries = BTreeMap<String, Entry>;

#[derive(Debug, Default)]
pub(super) struct Table {
    pub entries: Entries,
    /// The message for a damaged file.
    pub problem: Option<String>,
    pub has_vendor_names: bool,
}

impl Table {
    pub fn load(core: Core, search: &Search) -> Self {
        let found = search.tables("arm64", vec![core.midr.to_string()], Content::Core).next();
        let mut table = match found.map(|found| read(&found?)) {
            Some(Ok(entries)) => Self { entries, problem: None, has_vendor_names: true },
            unread => Self { problem: unread.and_then(Result::err), ..Self::default() },
        };
        for (number, name, description) in common::events(core.midr) {
            let (name, description) = (name.to_owned(), description.to_owned());
            table.entries.insert(key(&name), Entry { name, description, number: Ok(number) });
        }
        for entry in table.entries.values_mut() {
            entry.number = entry.number.clone().and_then(|number| super::check(core, number));
        }
        table
    }
}

fn read(found: &Found) -> Result<Entries, String> {
    let shared = entries_of(&found.shared_files()?, &Entries::new())?;
    entries_of(&found.files(), &shared)
}

fn entries_of(files: &[PathBuf], shared: &Entries) -> Result<Entries, String> {
    let mut entries = Entries::new();
    for file in files {
        let values = parse_file(file, TABLES_MAX, fields::entries)?;
        let objects = values.iter().filter_map(Value::as_object);
        let more = objects.filter_map(|object| entry(file, &Fields(object), shared));
        entries.extend(more.map(|entry| (key(&entry.name), entry)));
    }
    Ok(entries)
}

/// The event that `fields` describe, unless they are a metric's.
fn entry(file: &Path, fields: &Fields, shared: &Entries) -> Option<Entry> {
    let reference = fields.text(REFERENCE);
    let standard = reference.as_ref().and_then(|name| shared.get(&key(name)));
    let name = fields.name("EventName").or_else(|| fields.name(REFERENCE))?;
    let unusable = |why: String| Error::unusable(file, &name, &why);
    let number = match (fields.text("EventCode"), standard) {
        _ if fields.text("Unit").is_some() => Err(outside::error(fields)),
        (Some(_), _) => {
            fields.number("EventCode", u16::MAX.into()).map(|code| code as u16).map_err(unusable)
        }
        (None, Some(standard)) => standard.number.clone(),
        (None, None) if reference.is_some() => {
            Err(unusable(format!("field {REFERENCE}: no file beside mapfile.csv defines it")))
        }
        (None, None) => Err(unusable("field EventCode: missing".into())),
    };
    let description = fields.description().or_else(|| Some(standard?.description.clone()));
    Some(Entry { description: description.unwrap_or_else(|| name.clone()), name, number })
}
