//! `pmcstat`: counts what a program or a whole system does.

mod cli;
mod columns;
mod lookup;
mod options;
mod processes;
mod run;
mod signals;
mod table;

use std::fmt::Display;
use std::process::ExitCode;

use options::Options;

const TOOL: &str = "pmcstat";

fn warn(message: impl Display) {
    pmc_cli::warn(TOOL, message);
}

fn main() -> ExitCode {
    pmc_cli::run(TOOL, || {
        let matches = pmc_cli::parse(cli::command())?;
        if matches.get_flag("L") || matches.contains_id("u") {
            lookup::look_up(&matches)
        } else {
            run::count(&Options::from_matches(&matches)?)
        }
    })
}
