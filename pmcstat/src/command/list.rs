//! `-L` and `-u`: which events there are, and what they count.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use pmc_cli::{Context, Events, Result, as_text, event_json, json_line};
use pmc_events::Catalog;

use crate::message::TOOL;
use crate::plan::List;

pub fn run(plan: &List) -> Result<ExitCode> {
    let (events, as_json) = (Events::open(plan.cpuid.as_ref())?, plan.as_json);
    let mut out = BufWriter::new(io::stdout().lock());
    match &plan.describe {
        Some(text) => describe(&events, text, as_json, &mut out)?,
        None => events.list(TOOL, as_json, &mut out)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Describes each event whose name contains `text`, or else the one that `text` specifies. With JSON
/// the order is reversed, since a program asks about one event.
fn describe(events: &Events, text: &str, as_json: bool, out: &mut impl Write) -> Result<()> {
    let specified = events.one(text);
    let mut found: Vec<_> = events.all(TOOL)?.into_iter().flat_map(|(_, events)| events).collect();
    found.retain(|event| Catalog::name_contains(&event.name, text));
    if found.is_empty() || (as_json && specified.is_ok()) {
        found = vec![specified.context(format_args!("cannot describe \"{text}\""))?];
    }
    for event in found {
        if as_json {
            write!(out, "{}", json_line(&event_json(&event)))?;
        } else {
            writeln!(out, "{}:\t{}", as_text(&event.name), as_text(&event.description))?;
        }
    }
    Ok(())
}
