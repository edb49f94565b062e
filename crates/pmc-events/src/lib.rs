//! Event names, aliases and qualifiers, turned into encodings.
//!
//! This crate serves `libpmc` and changes with it: programs should depend on `libpmc`.

#![forbid(unsafe_code)]

mod alias;
mod beri;
mod catalog;
mod cpu;
mod encode;
mod energy;
mod error;
mod event;
mod hardware;
mod selector;
mod soft;
mod spec;
mod table;
mod typed;

pub use catalog::Catalog;
pub use cpu::Cpu;
pub use error::Error;
pub use event::{Event, Listed};
pub use spec::parse_number;
pub use typed::{names_user_mode, split_list, typed_name};
