//! `pmccontrol`: lists, enables and disables performance counters.

#![forbid(unsafe_code)]

mod admin;
mod show;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgGroup, Command};
use pmc_cli::Result;

fn command() -> Command {
    let flag = |name: &'static str, letter, help| {
        Arg::new(name).short(letter).action(ArgAction::SetTrue).help(help)
    };
    let change = |name: &'static str, letter, value, help| {
        Arg::new(name)
            .short(letter)
            .value_name(value)
            .action(ArgAction::Append)
            .allow_negative_numbers(true)
            .help(help)
    };
    Command::new("pmccontrol")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .override_usage("pmccontrol -L | -l | -s\n       pmccontrol [-c CPU | -d ROW | -e ROW]...")
        .arg(flag("events", 'L', "List each class and its events"))
        .arg(flag("rows", 'l', "List each CPU's rows, their state and their users"))
        .arg(flag("statistics", 's', "Show the driver's statistics"))
        .arg(change(
            "cpu",
            'c',
            "CPU",
            "Select the CPU for the -d and -e that follow (* for all, as at first)",
        ))
        .arg(change("disable", 'd', "ROW", "Disable a row (* for all)"))
        .arg(change("enable", 'e', "ROW", "Enable a row (* for all)"))
        .group(ArgGroup::new("change").args(admin::OPTIONS).multiple(true))
        .group(
            ArgGroup::new("show").args(["events", "rows", "statistics"]).conflicts_with("change"),
        )
}

fn control() -> Result<ExitCode> {
    let matches = pmc_cli::parse(command())?;
    let mut out = BufWriter::new(io::stdout().lock());
    if matches.get_flag("events") {
        pmc_cli::list_events(&pmc_cli::open()?, &mut out)?;
    } else if matches.get_flag("rows") {
        show::rows(&pmc_cli::open()?, &mut out)?;
    } else if matches.get_flag("statistics") {
        show::statistics(&pmc_cli::open()?, &mut out)?;
    } else {
        admin::change_rows(&pmc_cli::in_order(&matches, &admin::OPTIONS))?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    pmc_cli::run("pmccontrol", control)
}
