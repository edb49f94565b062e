//! The events of one machine, by name.

use pmc_abi::{Caps, Class, EVENT_TSC, Flags};

use crate::Error;
use crate::soft::KNOWN;
use crate::spec::{Spec, key};

const TSC_NAMES: &[&str] = &["TSC", "cycles"];
const TSC_DESCRIPTION: &str =
    "Ticks of the time-stamp counter, at a constant rate: not core cycles";

/// Names that mean the same hardware event on any CPU.
const PORTABLE: &[&str] = &[
    "instructions",
    "unhalted-cycles",
    "cpu-cycles",
    "branches",
    "branch-mispredicts",
    "branch-misses",
    "llc-reference",
    "cache-references",
    "llc-misses",
    "cache-misses",
    "dc-misses",
    "ic-misses",
    "interrupts",
];

/// An event, as an allocation asks for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Its own name, which an alias stands for.
    pub name: String,
    /// What it counts.
    pub description: String,
    /// Its class.
    pub class: Class,
    /// Its number in that class.
    pub code: u32,
    /// What its qualifiers need of the class. Naming neither ring means both.
    pub caps: Caps,
    /// Flags that the encoding needs.
    pub flags: Flags,
    /// The class's own fields.
    pub md: [u64; 4],
}

/// An event in a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// Its name.
    pub name: String,
    /// What it counts.
    pub description: String,
}

/// The events that one machine can name.
#[derive(Debug, Default)]
pub struct Catalog {
    soft: Vec<(String, u32)>,
}

impl Catalog {
    /// Sets the software events that the kernel has now, each with its code.
    pub fn set_soft_events(&mut self, events: Vec<(String, u32)>) {
        self.soft = events;
    }

    /// Finds the event that `specifier` names. Whether the machine has its class is not checked.
    pub fn resolve(&self, specifier: &str) -> Result<Event, Error> {
        let spec = Spec::parse(specifier)?;
        let plain = |class, name: &str, code, description: &str| Event {
            name: name.to_owned(),
            description: description.to_owned(),
            class,
            code,
            caps: spec.rings(),
            flags: Flags::empty(),
            md: [0; 4],
        };

        if TSC_NAMES.iter().any(|name| spec.names(Class::TSC, name)) {
            spec.allow_only(Class::TSC, &[])?;
            return Ok(plain(Class::TSC, "TSC", EVENT_TSC, TSC_DESCRIPTION));
        }

        let is_named = |name: &str| spec.names(Class::SOFT, name);
        let known = KNOWN
            .iter()
            .find(|known| is_named(known.name) || known.aliases.iter().any(|a| is_named(a)));
        let exact = self.soft.iter().find(|(name, _)| is_named(name));
        if let Some((name, code)) = exact.or_else(|| {
            self.soft.iter().find(|(name, _)| known.is_some_and(|known| known.name == name))
        }) {
            spec.allow_only(Class::SOFT, &["usr", "os"])?;
            return Ok(plain(Class::SOFT, name, *code, soft_description(name)));
        }
        if known.is_some() {
            return Err(Error::NotInThisKernel);
        }
        if PORTABLE.contains(&spec.name.as_str()) {
            return Err(Error::NotOnThisCpu);
        }
        Err(Error::Unknown { nearest: self.nearest(&spec.name) })
    }

    /// The events of `class`.
    #[must_use]
    pub fn list(&self, class: Class) -> Vec<Listed> {
        let listed = |name: &str, description: &str| Listed {
            name: name.into(),
            description: description.into(),
        };
        match class {
            Class::SOFT => {
                self.soft.iter().map(|(name, _)| listed(name, soft_description(name))).collect()
            }
            Class::TSC => vec![listed("TSC", TSC_DESCRIPTION)],
            _ => Vec::new(),
        }
    }

    /// The name of the event that the driver reports by this class and code.
    #[must_use]
    pub fn name_of(&self, class: Class, code: u32) -> Option<String> {
        match class {
            Class::SOFT => {
                self.soft.iter().find(|event| event.1 == code).map(|event| event.0.clone())
            }
            Class::TSC if code == EVENT_TSC => Some("TSC".into()),
            _ => None,
        }
    }

    /// Whether an event called `name` contains `text`, as names are compared.
    #[must_use]
    pub fn name_contains(name: &str, text: &str) -> bool {
        key(name).contains(&key(text))
    }

    fn nearest(&self, wanted: &str) -> Option<String> {
        let aliases = KNOWN
            .iter()
            .filter(|known| self.soft.iter().any(|(name, _)| name == known.name))
            .flat_map(|known| known.aliases);
        let fixed = aliases.chain(TSC_NAMES).chain(PORTABLE).copied();
        let names = self.soft.iter().map(|(name, _)| name.as_str()).chain(fixed);
        names
            .map(|name| (strsim::normalized_damerau_levenshtein(wanted, &key(name)), name))
            .filter(|&(likeness, _)| likeness >= 0.4)
            .reduce(|best, next| if next.0 > best.0 { next } else { best })
            .map(|(_, name)| name.to_owned())
    }
}

fn soft_description(name: &str) -> &'static str {
    let known = KNOWN.iter().find(|known| known.name == name);
    known.map_or("A software event that kernel code defines", |known| known.description)
}
