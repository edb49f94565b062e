//! What `pmcstat` and `pmccontrol` share. It changes with them, and is not a stable API.

#![forbid(unsafe_code)]

mod arguments;
mod download;
mod events;
mod failure;
mod grammar;
mod text;

pub use arguments::{in_order, number, parse, parse_sparsely};
pub use download::download;
pub use events::{Events, event_json, open, warn_of_table};
pub use failure::{Context, Failure, Result, Status, exit_status, reason, run};
pub use grammar::{Grammar, Task, flag, path, repeated, valued};
pub use text::{as_text, json_line, message, warn};
