//! Events that the kernel names and our catalog does not: `PMU/TERMS/`, perf's generic events, raw
//! numbers and tracepoints.
//!
//! Such an [`Event`] carries only its name, and is encoded from that when a counter is allocated.

use std::collections::BTreeSet;

use perf_event_open_sys::bindings::PERF_TYPE_SOFTWARE;
use pmc_abi::{Caps, Class, MdFields};
use pmc_events::{Catalog, Event, Spelling, raw_number};

use super::cores::{Kind, Role};
use super::directory::{Pmu, terms_in, without_number};
use super::generic::{self, Generic};
use super::machine::Platform;
use super::{energy, tracepoint};
use crate::error::OrRefuse;
use crate::linux::sys::perf::{Config, Scope, is_rejection};
use crate::linux::sys::sysfs::{self, PMUS};
use crate::{Error, ErrorKind, Result};

/// What a name stands for.
pub(super) enum Named {
    /// An event of the cores, as each kind encodes it.
    Cores(Vec<Option<Config>>),
    /// A tracepoint, or another event of the kernel's own code.
    Kernel(Config),
    /// An event of any other PMU, or the sum over its numbered units.
    Units(Vec<(Pmu, Config)>, Option<(f64, &'static str)>),
}

/// The event `terms` of the PMU called `pmu`, which is not a core's.
pub(super) fn on_units(pmu: &str, terms: &str) -> Result<Named> {
    let units = Pmu::matching(pmu);
    let first = units.first().ok_or_else(|| {
        Error::new(ErrorKind::Unavailable, format!("this machine has no PMU called {pmu:?}"))
            .with_remedy(format!("{PMUS} lists what it has"))
    })?;
    let scale = terms_in(terms).find_map(|term| first.scale(&first.event(term)?));
    let units = units.into_iter().map(|unit| unit.encode(terms).map(|config| (unit, config)));
    Ok(Named::Units(units.collect::<Result<_>>()?, scale))
}

impl Platform {
    /// The event that `specifier` names, unless the catalog's answer, `known`, stands.
    pub fn resolve(
        &self,
        specifier: &str,
        catalog: &Catalog,
        known: std::result::Result<&Event, &pmc_events::Error>,
    ) -> Option<Result<Event>> {
        let outside = match known {
            Ok(event) => event.on_linux(),
            Err(pmc_events::Error::Outside { on_linux }) => on_linux.clone(),
            Err(_) => None,
        };
        if let Some(name) = outside {
            let named = self.parse(&Spelling::of(&name).ok()?)?;
            return Some(named.map(|named| self.describe(&name, &named)));
        }
        let spelling = Spelling::of(specifier).ok()?;
        let is_event = |name| catalog.resolve(name).is_ok();
        let stands = match (spelling.pmu_and_terms(), known) {
            (Some((pmu, terms)), _) if self.names_table_event(&pmu, &terms) => {
                let on_any_core = format!("cpu/{terms}/{}", spelling.qualifiers);
                return Some(
                    catalog.resolve(&on_any_core).or_refuse().map(|it| self.only_on(&pmu, it)),
                );
            }
            (Some((pmu, _)), _) => pmu == energy::PMU && known.is_ok(),
            (None, Ok(event)) => self.machine.class(event.class).is_some(),
            (None, Err(pmc_events::Error::Qualifier { .. })) => true,
            // What follows an event's name and a colon is a mistyped qualifier, not a tracepoint.
            (None, Err(_)) => spelling.name.split_once(':').is_some_and(|(it, _)| is_event(it)),
        };
        if stands {
            return None;
        }
        Some(self.parse(&spelling)?.and_then(|named| {
            let event = self.describe(spelling.name, &named);
            Ok(Event { caps: spelling.caps(event.class).or_refuse()?, ..event })
        }))
    }

    /// The kinds of core that `pmu` stands for. `cpu` is all of them.
    fn kinds_called<'a>(&'a self, pmu: &'a str) -> impl Iterator<Item = &'a Kind> {
        self.cores.kinds.iter().filter(move |kind| is_meant(kind, pmu))
    }

    /// Whether `terms` begin with a name that only the vendor's table can have.
    fn names_table_event(&self, pmu: &str, terms: &str) -> bool {
        let is_foreign = |word: &str| {
            !word.contains('=')
                && generic::find(word).is_none()
                && raw_number(word).is_none()
                && !self.kinds_called(pmu).any(|kind| kind.pmu.knows(word))
        };
        self.kinds_called(pmu).any(|kind| kind.role != Role::Other)
            && terms_in(terms).next().is_some_and(is_foreign)
    }

    /// Confines an event of the catalog's to the kinds of core that `pmu` stands for.
    fn only_on(&self, pmu: &str, event: Event) -> Event {
        let on = |role, md| match self.kinds_called(pmu).any(|kind| kind.role == role) {
            true => md,
            false => MdFields::NONE,
        };
        if self.kinds_called(pmu).count() == self.cores.kinds.len() {
            return event;
        }
        let efficient = Some(on(Role::Efficient, event.efficient.unwrap_or(event.md)));
        let alternative = event.alternative.map(|other| Box::new(self.only_on(pmu, *other)));
        Event { md: on(Role::Performance, event.md), efficient, alternative, ..event }
    }

    /// What a name stands for, if it has a form that the kernel knows.
    pub(super) fn parse(&self, spelling: &Spelling<'_>) -> Option<Result<Named>> {
        let name = spelling.name;
        if let Some((pmu, terms)) = spelling.pmu_and_terms() {
            let is_core = pmu == "cpu" || self.kinds_called(&pmu).next().is_some();
            Some(if is_core { self.on_cores(&pmu, &terms) } else { on_units(&pmu, &terms) })
        } else if let Some((_, config)) =
            generic::SOFTWARE.iter().find(|it| generic::is_called(it.0, name))
        {
            Some(Ok(Named::Kernel(Config::new(PERF_TYPE_SOFTWARE, (*config).into()))))
        } else if name.contains(':') && !name.contains(['=', '/']) {
            Some(tracepoint::config(name, ErrorKind::UnknownEvent).map(Named::Kernel))
        } else {
            let is_listed = || self.cores.kinds.iter().any(|kind| kind.pmu.event(name).is_some());
            (generic::find(name).is_some() || raw_number(name).is_some() || is_listed())
                .then(|| self.on_cores("cpu", &name.to_ascii_lowercase()))
        }
    }

    fn on_cores(&self, pmu: &str, terms: &str) -> Result<Named> {
        self.core_class().ok_or_else(|| self.machine.no_class())?;
        let encode = |kind: &Kind| match generic::find(terms) {
            Some(event) if kind.pmu.event(terms).is_none() => Ok(self.generic_on(kind, &event)),
            _ => kind.pmu.encode(terms).map(Some),
        };
        let kinds = self.cores.kinds.iter();
        let results = kinds.map(|kind| if is_meant(kind, pmu) { encode(kind) } else { Ok(None) });
        let results = Vec::from_iter(results);
        // One kind of core may lack a term that another has.
        match results.iter().any(|result| matches!(result, Ok(Some(_)))) {
            true => Ok(Named::Cores(results.into_iter().map(Result::unwrap_or_default).collect())),
            false => results.into_iter().collect::<Result<_>>().map(Named::Cores),
        }
    }

    /// A generic event on one kind of core. Only a trial tells whether the kernel has it there.
    fn generic_on(&self, kind: &Kind, event: &Generic) -> Option<Config> {
        if self.cores.kinds.len() == 1 {
            return Some(Config::new(event.pmu, event.config));
        }
        let config = Config::new(event.pmu, u64::from(kind.pmu.number) << 32 | event.config);
        let trial = Config { rings: Caps::USER, ..config.clone() }.open(Scope::TRIAL);
        (!trial.is_err_and(|cause| is_rejection(&cause))).then_some(config)
    }

    fn describe(&self, name: &str, named: &Named) -> Event {
        let (class, description) = match named {
            Named::Cores(_) => (self.core_class().unwrap_or(Class::PMU), OF_CORES.to_owned()),
            Named::Kernel(_) => return of_kernel(name),
            Named::Units(units, scale) => {
                let mut text = match &units[..] {
                    [(only, _)] => format!("An event of the PMU {}", only.name),
                    _ => format!("The sum of an event of {} PMUs of one kind", units.len()),
                };
                text.extend(scale.map(|(_, unit)| format!(", in {unit}")));
                (Class::PMU, text)
            }
        };
        Event::of_kernel(class, name, &description)
    }

    /// The events of `class` that the kernel names. This user may not be able to count them.
    pub fn list(&self, class: Class) -> Vec<Event> {
        let mut names = Vec::new();
        if class == Class::SOFT {
            let own = generic::SOFTWARE.map(|(name, _)| name.to_owned());
            return own.iter().chain(&tracepoint::all()).map(|name| of_kernel(name)).collect();
        }
        let events_of = |pmu: &Pmu, name: &str| {
            Vec::from_iter(pmu.events().iter().map(|event| format!("{name}/{event}/")))
        };
        if Some(class) == self.core_class() {
            names.extend(generic::all().map(|event| event.name));
            names.extend(self.cores.kinds.iter().flat_map(|it| events_of(&it.pmu, &it.pmu.name)));
        }
        if class == Class::PMU {
            let is_core = |name: &&String| self.kinds_called(name).next().is_some();
            let all = sysfs::names(PMUS);
            let others = all.iter().filter(|it| !is_core(it)).filter_map(|name| Pmu::open(name));
            let events = others.flat_map(|pmu| events_of(&pmu, without_number(&pmu.name)));
            names.extend(BTreeSet::from_iter(events));
        }
        let event = |name: &String| {
            Some(self.describe(name, &self.parse(&Spelling::of(name).ok()?)?.ok()?))
        };
        names.iter().filter_map(event).collect()
    }
}

const OF_CORES: &str = "An event of the cores, as the kernel defines it for this CPU";

/// A tracepoint is rare or cheap enough for each of its events to be sampled, as perf does.
fn of_kernel(name: &str) -> Event {
    let description =
        if name.contains(':') { "A tracepoint" } else { "A software event of perf's" };
    Event { period: Some(1), ..Event::of_kernel(Class::SOFT, name, description) }
}

fn is_meant(kind: &Kind, pmu: &str) -> bool {
    pmu == "cpu" || pmu == kind.pmu.name || pmu == without_number(&kind.pmu.name)
}
