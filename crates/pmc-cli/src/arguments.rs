//! Command lines on which the order of options matters.

use std::io::{self, Write};

use clap::error::ErrorKind;
use clap::{ArgMatches, Command};
use libpmc::Machine;

use crate::{Failure, Result, Status};

/// Parses the command line. It prints the help or the version if they were asked for, and the help
/// as an error if there are no arguments.
pub fn parse(command: Command) -> Result<ArgMatches> {
    if std::env::args_os().skip(1).eq(["--print-grammar"]) {
        writeln!(io::stdout(), "{}", crate::grammar::of(command))?;
        return Err(Failure::quiet(Status::Ok));
    }
    command.arg_required_else_help(true).args_override_self(true).try_get_matches().or_else(
        |error| match error.kind() {
            ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => {
                error.print()?;
                Err(Failure::quiet(Status::Ok))
            }
            ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                error.print()?;
                Err(Failure::quiet(Status::Usage))
            }
            _ => {
                let text = error.to_string();
                let cause =
                    text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
                let cause: Vec<_> = cause.lines().map(str::trim).collect();
                Err(Failure::usage(format!("wrong usage: {}; see --help", cause.join(" "))))
            }
        },
    )
}

/// Each use of one of `options`, with its value, in the order of the command line.
#[must_use]
pub fn in_order<'a>(
    matches: &'a ArgMatches,
    options: &[&'static str],
) -> Vec<(&'static str, &'a str)> {
    let mut uses = Vec::new();
    for &option in options {
        let values = matches.get_many::<String>(option).into_iter().flatten();
        let places = matches.indices_of(option).into_iter().flatten();
        uses.extend(places.zip(values).map(|(place, value)| (place, (option, value.as_str()))));
    }
    uses.sort_by_key(|&(place, _)| place);
    uses.into_iter().map(|(_, found)| found).collect()
}

/// Reads the number of a CPU or a row, which `what` names.
pub fn number(what: &str, text: &str) -> Result<u32> {
    pmc_events::parse_number(text).and_then(|number| number.try_into().ok()).ok_or_else(|| {
        let message = format!(
            "bad {what} \"{text}\": give a number (decimal, 0x hex or 0 octal), or * for all"
        );
        Failure::new(Status::Data, message)
    })
}

/// Checks that the machine has a CPU that was named, and that it is online.
pub fn check_cpu(machine: &Machine, cpu: u32) -> Result<()> {
    let why = if cpu >= machine.cpu_count {
        format!("this machine has CPUs 0 to {}", machine.cpu_count.saturating_sub(1))
    } else if !machine.active_cpus.contains(&cpu) {
        "it is halted or offline".to_owned()
    } else {
        return Ok(());
    };
    Err(Failure::new(Status::Data, format!("bad CPU {cpu}: {why}")))
}
