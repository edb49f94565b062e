//! `pmcstat`: counts and samples what a program or a whole system does.
//!
//! `cli` turns the arguments into a `plan`, and `command` carries that out. It runs the measurement
//! with `record`, which feeds `report`, and all three write through `output`.

mod cli;
mod command;
mod inherited;
mod message;
mod output;
mod plan;
mod record;
mod report;
mod signals;
mod stream;

/// Runs the tool on this process's arguments. It is public for the tests, and not a stable API.
pub fn main() -> std::process::ExitCode {
    pmc_cli::run(message::TOOL, || command::run(&cli::parse()?))
}
