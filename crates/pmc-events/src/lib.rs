//! Event names, aliases and qualifiers, turned into encodings.
//!
//! This crate serves `libpmc` and changes with it: programs should depend on `libpmc`.

#![forbid(unsafe_code)]

mod catalog;
mod error;
mod soft;
mod spec;

pub use catalog::{Catalog, Event, Listed};
pub use error::Error;
pub use spec::parse_number;
