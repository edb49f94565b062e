//! What differs between architectures: how a CPU is identified, and its hardware events. Each has
//! a module, a variant of `Model`, and an implementation of [`Events`].

pub(crate) mod arm;
mod beri;
pub(crate) mod code;
pub(crate) mod x86;

use std::fmt::{self, Debug};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;

use pmc_abi::arm::Core;
use pmc_abi::{Class, CpuId};

use crate::spec::Spec;
use crate::tables::files::Search;
use crate::tables::map::{self, Content};
use crate::{Error, Event, Listed};

/// The hardware events of one CPU. A class that is passed in is one that the CPU has.
pub(crate) trait Events: Debug + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// The event that `spec` names or why it cannot be had, or `None` if the name is not known.
    fn resolve(&self, spec: &Spec) -> Option<Result<Event, Error>>;
    /// The events of `class` that can be counted.
    fn list(&self, class: Class) -> Vec<Listed>;
    /// The name of the event that has this code.
    fn name_of(&self, code: u32) -> Option<String>;

    /// The events of the units outside the cores.
    fn outside(&self) -> Vec<Listed> {
        Vec::new()
    }

    /// What was wrong with the tables, if they have been loaded.
    fn problems(&self) -> Vec<String> {
        Vec::new()
    }

    /// Where its vendor's table was looked for, if most names need one and none was found.
    fn missing_table(&self) -> Option<&Search> {
        None
    }
}

/// A CPU model, written `GenuineIntel-6-5E`, `AuthenticAMD-25-11-1`, `0x410fd0c0` or `beri`.
///
/// The family is decimal; the model and the stepping are hex. Where the stepping decides between
/// tables and is not given, it is taken to be 0. An Arm core is named by its MIDR, and a CPU with
/// two kinds of core by both, the faster first: `0x410fd0b0+0x410fd050`.
///
/// ```
/// let cpu: pmc_events::Cpu = "authenticamd-25-1".parse()?;
/// assert_eq!(cpu.to_string(), "AuthenticAMD-25-01");
/// # Ok::<(), pmc_events::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu(pub(crate) Model);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Model {
    X86(x86::Model),
    Arm(arm::Model),
    Beri,
}

impl Cpu {
    /// An Arm CPU. If it has two kinds of core, `core` is the performance cores' kind.
    #[must_use]
    pub fn arm(core: Core, efficient: Option<Core>) -> Self {
        Self(Model::Arm(arm::Model { core, efficient }))
    }

    /// The hardware classes that such a CPU has. A hypervisor may hide them.
    #[must_use]
    pub fn classes(&self) -> Vec<Class> {
        match self.0 {
            Model::X86(model) => model.classes(),
            Model::Arm(_) => vec![Class::ARMV8],
            Model::Beri => vec![Class::BERI],
        }
    }

    /// Whether `event` is counted correctly only if the driver merges a pair of counters for it.
    #[must_use]
    pub fn needs_pair(&self, event: &Event) -> bool {
        let number = x86::selector::event(event.md.config);
        event.class == Class::K8
            && !event.is_shared()
            && matches!(self.0, Model::X86(model) if model.merges(number))
    }

    /// The paths that the text of a map file gives for its tables. An error gives the faulty line.
    pub fn tables_in(&self, map_file: &str) -> Result<Vec<String>, String> {
        self.paths(map_file, Content::Core)
    }

    /// Likewise for the tables of its metrics and its uncore, where those are apart from the others.
    pub fn extra_tables_in(&self, map_file: &str) -> Result<Vec<String>, String> {
        Ok([self.paths(map_file, Content::Metrics)?, self.paths(map_file, Content::Uncore)?]
            .concat())
    }

    fn paths(&self, map_file: &str, content: Content) -> Result<Vec<String>, String> {
        let tables = self
            .spellings()
            .1
            .into_iter()
            .map(|spellings| map::tables(map_file, &spellings, content));
        Ok(tables
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .flatten()
            .map(|(path, _)| path)
            .collect())
    }

    /// Its directory in `pmu-events`, and how a map file may name each of its kinds of core.
    pub(crate) fn spellings(&self) -> (&'static str, Vec<Vec<String>>) {
        match self.0 {
            Model::X86(model) => ("x86", vec![model.spellings()]),
            Model::Arm(model) => {
                ("arm64", model.cores().map(|core| vec![core.midr.to_string()]).collect())
            }
            Model::Beri => ("", Vec::new()),
        }
    }

    /// Its events. No table is read until one is needed.
    pub(crate) fn events(self, search: Search) -> Box<dyn Events> {
        match self.0 {
            Model::X86(model) => Box::new(x86::Hardware::new(model, search)),
            Model::Arm(model) => Box::new(arm::Hardware::new(model, search)),
            Model::Beri => Box::new(beri::Hardware),
        }
    }
}

impl From<CpuId> for Cpu {
    fn from(id: CpuId) -> Self {
        Self(Model::X86(x86::Model { id, has_stepping: true }))
    }
}

impl FromStr for Cpu {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let beri = text.trim().eq_ignore_ascii_case("beri").then_some(Model::Beri);
        let model = beri.or_else(|| x86::Model::parse(text.trim()).map(Model::X86));
        let model = model.or_else(|| arm::Model::parse(text).map(Model::Arm));
        model.map(Self).ok_or_else(|| Error::CpuId(text.to_owned()))
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Model::X86(model) => f.pad(&model.name()),
            Model::Arm(model) => f.pad(&model.name()),
            Model::Beri => f.pad("beri"),
        }
    }
}
