//! Hints and warnings, on standard error.

use std::io::{self, Write};

use crate::stream::Stream;

pub const TOOL: &str = "pmcstat";

pub fn warn(message: impl std::fmt::Display) {
    // There is nowhere else to say that this failed.
    let _ = Stream::new(io::stderr()).write_all(pmc_cli::message(TOOL, message).as_bytes());
}
