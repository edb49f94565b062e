//! The command line's grammar and help.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, value_parser};

const EXAMPLES: &str = "\
With no event, pmcstat summarises the command and its descendants, with the best events here.
-c, -n and the toggles apply to the events that follow them. Counts go to standard error, and so do
the log's records, as text, if there is no -O.

Examples:
  pmcstat make                           summarise a build
  pmcstat --compare './old' './new'      tell two programs apart
  pmcstat --events page-faults,cs ./prog count a list of events
  pmcstat -p page-faults ./prog          count a program
  pmcstat -d -p page-faults make         and all that it starts
  pmcstat -s page-faults -w 1 -l 10      each CPU, every second, for ten seconds
  pmcstat -p page-faults -t 1234         a running process, until it exits
  pmcstat -P CLOCK.PROF -O log ./prog    sample a program
  pmcstat -R log                         print the samples
  pmcstat --flamegraph out.svg ./prog    draw where its CPU time goes
  pmcstat --sample-counts ./prog         give each function's IPC
  pmcstat -R log -G -                    list the sampled functions and their callers";

/// An option that is named by its letter.
fn option(letter: &'static str) -> Arg {
    Arg::new(letter).short(letter.chars().next())
}

fn valued(letter: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(letter).value_name(value).allow_negative_numbers(true).help(help)
}

/// An option that takes no value, and whose every place on the line is kept.
fn toggle(letter: &'static str) -> Arg {
    option(letter).num_args(0).default_missing_value("").action(ArgAction::Append)
}

fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

/// Our options for counts.
fn counting_options() -> [Arg; 8] {
    let long =
        |name: &'static str, value: &'static str| Arg::new(name).long(name).value_name(value);
    [
        long("events", "A,B,C").action(ArgAction::Append).help(
            "Count these, with descendants; qualifiers go after a colon, as in page-faults:u",
        ),
        flag("system", "Summarise the whole system, or count the --events on each CPU"),
        flag("total", "Sum each event over the CPUs"),
        flag("per-thread", "Print each thread's counts at the end"),
        flag("timestamps", "Print the time at each interval"),
        flag("csv", "Print the counts as CSV").conflicts_with_all(["json", "L", "u"]),
        long("repeat", "N")
            .value_parser(value_parser!(u32).range(1..=1_000_000))
            .allow_negative_numbers(true)
            .help(
                "Run the command N times, and give each event's mean, spread, minimum and maximum",
            ),
        long("compare", "CMD").num_args(0..).action(ArgAction::Append).help(
            "Run each quoted command in turn, and give each event's change against the first",
        ),
    ]
}

pub fn command() -> Command {
    Command::new(crate::TOOL)
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(EXAMPLES)
        .arg(
            valued("p", "EVENT", "Count EVENT in the command or the -t processes")
                .action(ArgAction::Append),
        )
        .arg(
            valued("s", "EVENT", "Count EVENT on each CPU, whatever runs there")
                .action(ArgAction::Append),
        )
        .arg(
            valued("P", "EVENT", "Sample EVENT in the command or the -t processes")
                .action(ArgAction::Append),
        )
        .arg(
            valued("S", "EVENT", "Sample EVENT on each CPU, whatever runs there")
                .action(ArgAction::Append),
        )
        .arg(
            valued(
                "n",
                "PERIOD",
                "Events per sample (default: the event's own; 1 kHz for a clock)",
            )
            .action(ArgAction::Append),
        )
        .arg(toggle("N").help("Toggle call chains in samples (default: on)"))
        .arg(toggle("U").help("Toggle user call chains in samples of the kernel (default: off)"))
        .arg(toggle("E").help("Toggle logging each process's count at its exit (default: off)"))
        .arg(toggle("W").help("Toggle logging the count at each context switch (default: off)"))
        .arg(
            valued(
                "O",
                "LOG",
                "Write the log to a file, to HOST:PORT, or to standard output for -",
            )
            .value_parser(value_parser!(PathBuf)),
        )
        .arg(
            valued(
                "R",
                "LOG",
                "Print a log as text, or report on it; - is standard input, and HOST:PORT listens",
            )
            .value_parser(value_parser!(PathBuf)),
        )
        .arg(
            valued("c", "CPUS", "CPUs for -s, -S and -R, as in 0,2-3 (default: *, all)")
                .action(ArgAction::Append),
        )
        .arg(toggle("d").help("Toggle counting descendants too (default: off)"))
        .arg(toggle("C").help("Toggle cumulative counts (default: each interval's own)"))
        .arg(
            valued(
                "t",
                "PID|PATTERN",
                "Count running processes, by pid or by a regular expression for the name",
            )
            .action(ArgAction::Append),
        )
        .arg(valued("w", "SECONDS", "Print the counts at this interval").default_value("5"))
        .arg(valued("l", "SECONDS", "Stop counting after this long"))
        .arg(
            valued("o", "FILE", "Write the counts and other text to FILE")
                .value_parser(value_parser!(PathBuf)),
        )
        .arg(option("q").action(ArgAction::SetTrue).help("Leave out hints and warnings"))
        .arg(option("v").action(ArgAction::SetTrue).help("Say which event and row each column has"))
        .arg(
            option("L").action(ArgAction::SetTrue).help("List the events that can be counted here"),
        )
        .arg(valued("u", "TEXT", "Describe each event whose name contains TEXT"))
        .arg(
            Arg::new("multiplex").long("multiplex").action(ArgAction::SetTrue).help(
                "Allow more events than rows: they take turns, and their counts are estimates",
            ),
        )
        .args(counting_options())
        .arg(pmc_cli::cpuid_option())
        .arg(pmc_cli::json_option())
        // Stock takes this one and ignores it.
        .arg(option("k").hide(true))
        .args(crate::report::request::arguments())
        .args(crate::extras::arguments())
        .arg(
            Arg::new("COMMAND")
                .help("A command to run and count, with its arguments")
                .num_args(1..)
                .trailing_var_arg(true)
                .value_parser(value_parser!(OsString)),
        )
}
