//! `pmcstat`: counts and samples what a program or a whole system does.

mod cli;
mod closing;
mod columns;
mod combinations;
mod counters;
mod data;
mod extras;
mod figure;
mod follow;
mod logging;
mod lookup;
mod options;
mod output;
mod printer;
mod processes;
mod relay;
mod repeat;
mod replay;
mod report;
mod run;
mod signals;
mod style;
mod summary;
mod table;
mod threads;
mod usage;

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
            let options = Options::from_matches(&matches)?;
            match &options.input {
                Some(path) => replay::print(path, &options),
                None if options.repeats() => repeat::measure(&options),
                None => run::measure(&options),
            }
        }
    })
}
