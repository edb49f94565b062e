//! Hints and warnings, on standard error.

pub const TOOL: &str = "pmcstat";

pub fn warn(message: impl std::fmt::Display) {
    pmc_cli::warn(TOOL, message);
}
