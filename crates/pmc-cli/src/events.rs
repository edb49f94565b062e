//! Listing and describing events, this machine's or another CPU's.

use std::io::Write;

use libpmc::{Class, CpuEvents, EventInfo, Pmc};
use serde_json::{Value, json};

use crate::failure::{Context, Failure, Result, Status};
use crate::text::{as_text, json_line, warn};

/// Opens the machine's counters, if it has any.
pub fn open() -> Result<Pmc> {
    let pmc = Pmc::open().context("cannot reach the counters")?;
    if pmc.machine().row_count() == 0 {
        let message = "cannot reach the counters: the driver has found none";
        return Err(Failure::new(Status::Config, message));
    }
    Ok(pmc)
}

/// Whose events are wanted.
pub enum Events {
    /// This machine's.
    Here(Pmc),
    /// Those of the CPU that `--cpuid` names.
    Elsewhere(CpuEvents),
}

impl Events {
    /// Opens those of the CPU that `cpuid` names, or else this machine's.
    pub fn open(cpuid: Option<&String>) -> Result<Self> {
        let Some(id) = cpuid else { return open().map(Self::Here) };
        let cpu = CpuEvents::new(id).context("bad --cpuid")?;
        if cpu.classes().is_empty() {
            let message = format!("cannot look at {id}: its counters are not supported");
            return Err(Failure::new(Status::Unavailable, message));
        }
        Ok(Self::Elsewhere(cpu))
    }

    /// Each class with its events. Damaged tables are reported in the name of `tool`.
    pub fn all(&self, tool: &str) -> Result<Vec<(Class, Vec<EventInfo>)>> {
        let (all, problems) = match self {
            Self::Here(pmc) => {
                let classes = pmc.machine().classes.iter().map(|info| info.class);
                let all: libpmc::Result<_> = classes.map(|it| Ok((it, pmc.events(it)?))).collect();
                (all.context("cannot list events")?, pmc.table_problems())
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

    /// Prints each metric's name, unit and groups, then its description after a tab; or all that as JSON.
    pub fn list_metrics(&self, tool: &str, as_json: bool, out: &mut impl Write) -> Result<()> {
        let cpu = match self {
            Self::Here(pmc) => libpmc::Raw(pmc).cpu(),
            Self::Elsewhere(events) => Some(events.cpu()),
        };
        let all = cpu.map(pmc_measure::metrics::listed).transpose()?.unwrap_or_default();
        if all.iter().all(|metric| metric.groups == ["TopdownL1"]) {
            warn(
                tool,
                "no table has metrics for this CPU; `pmccontrol --fetch-events` gets its vendor's",
            );
        }
        if as_json {
            let all = all.iter().map(|it| json!({ "name": it.name, "unit": it.unit, "groups": it.groups, "description": it.description }));
            return Ok(write!(out, "{}", json_line(&json!({ "metrics": Value::from_iter(all) })))?);
        }
        for metric in all {
            let mut title = metric.name;
            title.extend((!metric.unit.is_empty()).then(|| format!(" ({})", metric.unit)));
            title.extend(
                (!metric.groups.is_empty()).then(|| format!(" [{}]", metric.groups.join(", "))),
            );
            writeln!(out, "{}\n\t{}", as_text(&title), as_text(&metric.description))?;
        }
        Ok(())
    }

    /// Prints each class's name, then each of its events after a tab; or all that as JSON.
    pub fn list(&self, tool: &str, as_json: bool, out: &mut impl Write) -> Result<()> {
        let all = self.all(tool)?;
        if as_json {
            let class = |(class, events): &(Class, Vec<EventInfo>)| {
                let events: Value = events.iter().map(event_json).collect();
                json!({ "class": class.to_string(), "events": events })
            };
            let classes: Value = all.iter().map(class).collect();
            return Ok(write!(out, "{}", json_line(&json!({ "classes": classes })))?);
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
