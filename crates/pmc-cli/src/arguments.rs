//! Command lines on which the order of options matters.

use std::io::{self, Write};

use clap::error::ErrorKind;
use clap::{ArgMatches, Command};

use crate::failure::{Failure, Result, Status};
use crate::grammar::Grammar;

/// Parses the command line. It prints the help or the version if they were asked for, and the help
/// as an error if there are no arguments.
pub fn parse(grammar: fn() -> Grammar) -> Result<ArgMatches> {
    parse_after(grammar().command(), grammar)
}

/// Does the same sooner for a large grammar, by leaving out the options that no word can be. The
/// matches do not know of those. `kept` must have each option that another refers to.
pub fn parse_sparsely(grammar: fn() -> Grammar, kept: &[&str]) -> Result<ArgMatches> {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let words = Vec::from_iter(words.filter(|word| word.starts_with('-')));
    let may_be = |name: &str, word: &str| match word.strip_prefix("--") {
        Some(long) => long.starts_with(name),
        None => name.len() == 1 && word.contains(name),
    };
    let mut sparse = grammar();
    for task in &mut sparse.tasks {
        task.1.retain(|option| {
            let name = option.get_id().as_str();
            option.is_positional()
                || kept.contains(&name)
                || words.iter().any(|it| may_be(name, it))
        });
    }
    parse_after(sparse.command(), grammar)
}

/// Turns to the whole `grammar`, with its help, only if `first` does not take the line.
fn parse_after(first: Command, grammar: fn() -> Grammar) -> Result<ArgMatches> {
    use ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand, DisplayVersion};
    if std::env::args_os().skip(1).eq(["--print-grammar"]) {
        writeln!(io::stdout(), "{}", grammar().json())?;
        return Err(Failure::quiet(Status::Ok));
    }
    let matches = first.try_get_matches();
    matches.or_else(|_| grammar().command_with_help().try_get_matches()).or_else(|error| {
        if let DisplayHelp | DisplayVersion | DisplayHelpOnMissingArgumentOrSubcommand =
            error.kind()
        {
            error.print()?;
            let status = if error.use_stderr() { Status::Usage } else { Status::Ok };
            return Err(Failure::quiet(status));
        }
        let text = error.to_string();
        let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        let cause: Vec<_> = cause.lines().map(str::trim).collect();
        Err(Failure::usage(format!("wrong usage: {}; see --help", cause.join(" "))))
    })
}

/// Each use of one of `options`, with its value, in the order of the command line.
#[must_use]
pub fn in_order<'a>(
    matches: &'a ArgMatches,
    options: &[&'static str],
) -> Vec<(&'static str, &'a str)> {
    let mut uses = Vec::new();
    for &option in options.iter().filter(|it| matches.try_contains_id(it).unwrap_or(false)) {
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
