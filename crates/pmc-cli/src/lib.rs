//! What `pmcstat` and `pmccontrol` share. It changes with them, and is not a stable API.

#![forbid(unsafe_code)]

mod arguments;
mod events;
mod failure;
mod grammar;
mod phantom;

pub use arguments::{check_cpu, in_order, number, parse};
pub use events::{Events, cpuid_option, event_json, json_option, warn_of_table};
pub use failure::{Context, Failure, Result, Status, as_text, run, warn};
use libpmc::Pmc;
pub use phantom::phantom_counters;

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
