//! What `pmcstat` and `pmccontrol` share. It changes with them, and is not a stable API.

#![forbid(unsafe_code)]

mod arguments;
mod failure;

use std::io::Write;

pub use arguments::{check_cpu, in_order, number, parse};
pub use failure::{Context, Failure, Result, Status, as_text, run, warn};
use libpmc::Pmc;

/// Opens the machine's counters, if it has any.
pub fn open() -> Result<Pmc> {
    let pmc = Pmc::open().context("cannot reach the counters")?;
    if pmc.machine().row_count() == 0 {
        return Err(Failure::new(
            Status::Config,
            "cannot reach the counters: the driver has found none",
        ));
    }
    Ok(pmc)
}

/// Prints each class's name, then each of its events after a tab.
pub fn list_events(pmc: &Pmc, out: &mut impl Write) -> Result<()> {
    for class in &pmc.machine().classes {
        writeln!(out, "{}", class.class)?;
        for event in pmc.events(class.class).context("cannot list events")? {
            writeln!(out, "\t{}", as_text(&event.name))?;
        }
    }
    Ok(())
}
