//! The events of one machine, by name.

use std::path::PathBuf;

use pmc_abi::{Class, EVENT_TSC};

use crate::arch::Events;
use crate::soft::KNOWN;
use crate::spec::{Spec, key};
use crate::tables::files::Search;
use crate::{Cpu, Error, Event, Listed, alias, energy};

const TSC_NAMES: &[&str] = &["TSC", "cycles"];
const TSC_DESCRIPTION: &str =
    "Ticks of the time-stamp counter, at a constant rate: not core cycles";

/// How alike two names must be for one to be suggested, and for it to be taken for a typing error.
const LIKE: f64 = 0.4;
const VERY_LIKE: f64 = 0.8;

/// The events that one machine can name. The default has no hardware events.
///
/// ```
/// use pmc_events::Catalog;
///
/// let catalog = Catalog::for_cpu("GenuineIntel-6-5E".parse()?);
/// let event = catalog.resolve("mem_load_retired.l3_miss,usr")?;
/// assert_eq!(event.selector(), Some(0x41_20D1));
/// # Ok::<(), pmc_events::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Catalog {
    soft: Vec<(String, u32)>,
    /// The CPU and its events, if it has a hardware class.
    hardware: Option<(Cpu, Box<dyn Events>)>,
}

impl Catalog {
    /// The catalog of a machine with this CPU. No table is read until a hardware event is wanted.
    #[must_use]
    pub fn for_cpu(cpu: Cpu) -> Self {
        let hardware = (!cpu.classes().is_empty()).then(|| (cpu, cpu.events(Search(None))));
        Self { soft: Vec::new(), hardware }
    }

    /// Looks for event tables in these directories, in order, in place of the usual ones.
    #[must_use]
    pub fn with_table_dirs(self, directories: Vec<PathBuf>) -> Self {
        let hardware = self.hardware.map(|(cpu, _)| (cpu, cpu.events(Search(Some(directories)))));
        Self { hardware, ..self }
    }

    /// One message for each damaged table, with its file and place. This loads nothing: it is
    /// empty until a hardware event has been resolved, listed or named.
    #[must_use]
    pub fn table_problems(&self) -> Vec<String> {
        self.events(None).map_or_else(Vec::new, Events::problems)
    }

    /// Sets the software events that the kernel has now, each with its code.
    pub fn set_soft_events(&mut self, events: Vec<(String, u32)>) {
        self.soft = events;
    }

    /// Finds the event that `specifier` names. Whether the machine has its class is not checked.
    pub fn resolve(&self, specifier: &str) -> Result<Event, Error> {
        let spec = Spec::parse(specifier)?;
        let plain = |class, name: &str, code, description: &str| {
            Event::plain(class, name, code, description, spec.rings())
        };

        // Arm has no TSC, and there `cycles` is the core's.
        let is_core_cycles = spec.name == "cycles" && self.events(Some(Class::ARMV8)).is_some();
        if !is_core_cycles && TSC_NAMES.iter().any(|name| spec.names(Class::TSC, name)) {
            spec.allow_only(Class::TSC, &[])?;
            return Ok(plain(Class::TSC, "TSC", EVENT_TSC, TSC_DESCRIPTION));
        }

        let is_named = |name: &str| spec.names(Class::SOFT, name);
        let known = KNOWN
            .iter()
            .find(|(name, aliases, _)| is_named(name) || aliases.iter().any(|it| is_named(it)));
        let exact = self.soft.iter().find(|(name, _)| is_named(name));
        if let Some((name, code)) = exact.or_else(|| self.soft_event(known?.0)) {
            spec.allow_only(Class::SOFT, &["usr", "os"])?;
            return Ok(plain(Class::SOFT, name, *code, soft_description(name)));
        }
        if known.is_some() {
            return Err(Error::NotInThisKernel);
        }
        let on_hardware = || self.events(spec.hardware_name().0)?.resolve(&spec);
        if let Some(event) = energy::resolve(&spec).or_else(on_hardware) {
            return event;
        }
        Err(self.not_found(&spec))
    }

    /// The events of `class`.
    #[must_use]
    pub fn list(&self, class: Class) -> Vec<Listed> {
        match class {
            Class::SOFT => self
                .soft
                .iter()
                .map(|(name, _)| Listed::new(name, soft_description(name)))
                .collect(),
            Class::TSC => vec![Listed::new("TSC", TSC_DESCRIPTION)],
            Class::ENERGY => energy::list(),
            _ => self.events(Some(class)).map_or_else(Vec::new, |events| events.list(class)),
        }
    }

    /// The events of the units outside the cores.
    #[must_use]
    pub fn outside(&self) -> Vec<Listed> {
        self.events(None).map_or_else(Vec::new, Events::outside)
    }

    /// The name of the event that the driver reports by this class and code.
    #[must_use]
    pub fn name_of(&self, class: Class, code: u32) -> Option<String> {
        match class {
            Class::SOFT => {
                self.soft.iter().find(|event| event.1 == code).map(|event| event.0.clone())
            }
            // Stock's listing of rows calls it this.
            Class::TSC if code == EVENT_TSC => Some("cycles".into()),
            Class::ENERGY => energy::name_of(code),
            _ => self.events(Some(class))?.name_of(code),
        }
    }

    /// Whether an event called `name` contains `text`, as names are compared.
    #[must_use]
    pub fn name_contains(name: &str, text: &str) -> bool {
        key(name).contains(&key(text))
    }

    fn soft_event(&self, name: &str) -> Option<&(String, u32)> {
        self.soft.iter().find(|event| event.0 == name)
    }

    /// The CPU's hardware events, unless it lacks `class`.
    fn events(&self, class: Option<Class>) -> Option<&dyn Events> {
        let (cpu, events) = self.hardware.as_ref()?;
        class.is_none_or(|class| cpu.classes().contains(&class)).then_some(&**events)
    }

    /// The error for a `spec` that names no event.
    fn not_found(&self, spec: &Spec) -> Error {
        let (class, name) = spec.hardware_name();
        if spec.get("event").is_some() || class.is_some() && self.events(class).is_none() {
            return Error::NotOnThisCpu;
        }
        let problems = self.table_problems();
        if alias::find(name).is_some() {
            return match problems.is_empty() {
                true => Error::NotOnThisCpu,
                false => Error::DamagedTable { problems, nearest: None },
            };
        }
        let (likeness, nearest) = self.nearest(name).unzip();
        if !problems.is_empty() {
            return Error::DamagedTable { problems, nearest };
        }
        // A typing error in a name such as "page-faults" is no reason to go and find a table.
        let is_typo = likeness.is_some_and(|likeness| likeness >= VERY_LIKE)
            && self.general_names().any(|name| Some(name) == nearest.as_deref());
        match self.hardware.as_ref().and_then(|(cpu, events)| Some((*cpu, events.missing_table()?)))
        {
            Some((cpu, search)) if !is_typo => {
                Error::NoTable { cpu, searched: search.directories(), nearest }
            }
            _ => Error::Unknown { nearest },
        }
    }

    /// The names that are in no vendor's table.
    fn general_names(&self) -> impl Iterator<Item = &str> {
        let present = KNOWN.iter().filter(|(name, ..)| self.soft_event(name).is_some());
        let aliases = present.flat_map(|(_, aliases, _)| *aliases);
        let fixed = aliases.chain(TSC_NAMES).chain(alias::names()).copied();
        self.soft.iter().map(|(name, _)| name.as_str()).chain(fixed.map(|name| -> &str { name }))
    }

    fn nearest(&self, wanted: &str) -> Option<(f64, String)> {
        // A comparison costs the product of the lengths, which alone can rule a name out.
        let least = wanted.chars().count() as f64 * LIKE;
        let classes = self.hardware.iter().flat_map(|(cpu, _)| cpu.classes());
        let listed: Vec<_> = classes.flat_map(|class| self.list(class)).collect();
        self.general_names()
            .chain(listed.iter().map(|event| &*event.name))
            .filter(|name| name.len() as f64 >= least)
            .map(|name| (strsim::normalized_damerau_levenshtein(wanted, &key(name)), name))
            .filter(|&(likeness, _)| likeness >= LIKE)
            .reduce(|best, next| if next.0 > best.0 { next } else { best })
            .map(|(likeness, name)| (likeness, name.to_owned()))
    }
}

fn soft_description(name: &str) -> &'static str {
    let known = KNOWN.iter().find(|(known, ..)| *known == name);
    known.map_or("A software event that kernel code defines", |&(.., description)| description)
}
