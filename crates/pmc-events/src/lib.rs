//! Event names, aliases and qualifiers, turned into encodings.
//!
//! This crate serves `libpmc` and changes with it: programs should depend on `libpmc`.

#![forbid(unsafe_code)]

mod alias;
mod arch;
mod catalog;
mod energy;
mod error;
mod event;
mod list;
pub mod metrics;
mod soft;
mod spec;
mod tables;

pub use arch::Cpu;
pub use catalog::Catalog;
pub use error::Error;
pub use event::{Event, Listed};
pub use list::{Spelling, names_user_mode, raw_number, split_list, typed_name};
pub use spec::parse_number;
pub use tables::directories;
