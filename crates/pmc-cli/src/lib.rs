//! What `pmcstat` and `pmccontrol` share. It changes with them, and is not a stable API.

#![forbid(unsafe_code)]

mod arguments;
mod events;
mod failure;
mod grammar;

pub use arguments::{in_order, number, parse};
pub use events::{Events, event_json, open, warn_of_table};
pub use failure::{Context, Failure, Result, Status, as_text, exit_status, reason, run, warn};
pub use grammar::{Grammar, Task, flag, path, repeated, valued};
