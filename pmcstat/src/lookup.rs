//! `-L` and `-u`: which events there are, and what they count.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use pmc_cli::{Context, Result, as_text};
use pmc_events::Catalog;

pub fn list() -> Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    pmc_cli::list_events(&pmc_cli::open()?, &mut out)?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Describes each event whose name contains `text`, or else the one that it is an alias of.
pub fn describe(text: &str) -> Result<ExitCode> {
    let pmc = pmc_cli::open()?;
    let mut events = Vec::new();
    for class in &pmc.machine().classes {
        events.append(&mut pmc.events(class.class).context("cannot list events")?);
    }
    events.retain(|event| Catalog::name_contains(&event.name, text));
    if events.is_empty() {
        events.push(pmc.event(text).context(format_args!("cannot describe \"{text}\""))?);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    for event in events {
        writeln!(out, "{}:\t{}", as_text(&event.name), as_text(&event.description))?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
