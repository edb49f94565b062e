//! Listing and describing events, this machine's or another CPU's.

use std::io::Write;

use clap::{Arg, ArgAction, ArgMatches};
use libpmc::{Class, CpuEvents, EventInfo, Pmc};
use serde_json::{Value, json};

use crate::{Context, Failure, Result, Status, as_text, warn};

/// The option `--cpuid`.
#[must_use]
pub fn cpuid_option() -> Arg {
    Arg::new("cpuid")
        .long("cpuid")
        .value_name("ID")
        .help("Look at another CPU's events: GenuineIntel-6-5E, AuthenticAMD-25-11 or beri")
}

/// The option `--json`.
#[must_use]
pub fn json_option() -> Arg {
    Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print JSON, one object per line")
}

/// Whose events are wanted.
pub enum Events {
    /// This machine's.
    Here(Pmc),
    /// Those of the CPU that `--cpuid` names.
    Elsewhere(CpuEvents),
}

impl Events {
    /// Opens the ones that the command line asks for.
    pub fn open(matches: &ArgMatches) -> Result<Self> {
        let Some(id) = matches.get_one::<String>("cpuid") else {
            return crate::open().map(Self::Here);
        };
        let cpu = CpuEvents::new(id).context("bad --cpuid")?;
        if cpu.classes().is_empty() {
            return Err(Failure::new(
                Status::Unavailable,
                format!("cannot look at {id}: its counters are not supported"),
            ));
        }
        Ok(Self::Elsewhere(cpu))
    }

    /// Each class with its events. Damaged tables are reported in the name of `tool`.
    pub fn all(&self, tool: &str) -> Result<Vec<(Class, Vec<EventInfo>)>> {
        let (all, problems) = match self {
            Self::Here(pmc) => {
                let all = pmc
                    .machine()
                    .classes
                    .iter()
                    .map(|info| Ok((info.class, pmc.events(info.class)?)));
                (
                    all.collect::<libpmc::Result<_>>().context("cannot list events")?,
                    pmc.table_problems(),
                )
            }
            Self::Elsewhere(cpu) => (
                cpu.classes().into_iter().map(|class| (class, cpu.events(class))).collect(),
                cpu.table_problems(),
            ),
        };
        problems.iter().for_each(|problem| warn_of_table(tool, problem));
        Ok(all)
    }

    /// The event that a specifier names.
    pub fn one(&self, specifier: &str) -> libpmc::Result<EventInfo> {
        match self {
            Self::Here(pmc) => pmc.event(specifier),
            Self::Elsewhere(cpu) => cpu.event(specifier),
        }
    }

    /// Prints each class's name, then each of its events after a tab; or all that as JSON.
    pub fn list(&self, tool: &str, as_json: bool, out: &mut impl Write) -> Result<()> {
        let all = self.all(tool)?;
        if as_json {
            let class = |(class, events): &(Class, Vec<EventInfo>)| json!({ "class": class.to_string(), "events": events.iter().map(event_json).collect::<Value>() });
            return Ok(writeln!(
                out,
                "{}",
                json!({ "classes": all.iter().map(class).collect::<Value>() })
            )?);
        }
        for (class, events) in all {
            writeln!(out, "{class}")?;
            events.iter().try_for_each(|event| writeln!(out, "\t{}", as_text(&event.name)))?;
        }
        Ok(())
    }
}

/// Reports a damaged event table.
pub fn warn_of_table(tool: &str, problem: &str) {
    warn(tool, format_args!("using built-in events only: {problem}"));
}

/// An event as JSON.
#[must_use]
pub fn event_json(event: &EventInfo) -> Value {
    json!({
        "name": event.name,
        "class": event.class.to_string(),
        "description": event.description,
        "selector": event.selector.map(|selector| format!("{selector:#x}")),
    })
}
