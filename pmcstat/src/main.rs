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

use options::Job;

fn warn(message: impl Display) {
    pmc_cli::warn("pmcstat", message);
}

fn main() -> ExitCode {
    pmc_cli::run("pmcstat", || match Job::from_matches(&pmc_cli::parse(cli::command())?)? {
        Job::List => lookup::list(),
        Job::Describe(text) => lookup::describe(&text),
        Job::Count(options) => run::count(&options),
    })
}
