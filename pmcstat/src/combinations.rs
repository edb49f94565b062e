//! Which options go together.

use clap::ArgMatches;
use clap::parser::ValueSource;
use pmc_cli::{Failure, Result};

use crate::report::request::{MODIFIERS, REPORTS};

/// Whether any of `names`, which spaces separate, is on the command line.
pub fn given(matches: &ArgMatches, names: &str) -> bool {
    names.split(' ').any(|name| matches.value_source(name) == Some(ValueSource::CommandLine))
}

pub fn check(matches: &ArgMatches) -> Result<()> {
    let has = |names: &str| given(matches, names);
    let is_summary = !has("p s P S events");
    let in_processes = has("p P") || (!has("system") && (is_summary || has("events")));
    let (reports, samples) = (has(REPORTS), has("P S") || has(REPORTS));
    // Stock takes these too.
    for letter in MODIFIERS.iter().filter(|letter| has(letter) && !reports && !has("q")) {
        crate::warn(format_args!(
            "-{letter} has no effect: it shapes a report, such as -G, and none is asked for"
        ));
    }
    let on_cpus = has("s S system");
    let problem = if has("cpuid") {
        "wrong usage: --cpuid goes with -L or -u"
    } else if has("R") {
        if !has("p s P S t n d C N U E W O l COMMAND")
            && !has("events system total per-thread timestamps json csv repeat compare")
        {
            return Ok(());
        }
        "wrong usage: -R prints a log and measures nothing; give it only -c, -o, -q or the options of reports"
    } else if reports && has("repeat compare per-thread") {
        "wrong usage: a report is of one run's samples; leave out --repeat, --compare and --per-thread"
    } else if reports && has("E W") && !has("O") {
        "wrong usage: a report does not show what -E and -W log; send that to a log with -O"
    } else if has("repeat compare") && has("t l P S E W per-thread timestamps w") {
        "wrong usage: --repeat and --compare take the totals of whole runs; leave out -t, -l, -w, --timestamps, --per-thread and whatever logs"
    } else if has("repeat") && !has("COMMAND compare") {
        "no command to repeat: --repeat needs a command after the options"
    } else if has("system") && has("p P") {
        "wrong usage: --system applies to --events and to the summary; -s and -S are -p and -P for the whole system"
    } else if in_processes && !has("COMMAND t compare") {
        match has("p P") {
            true => "no command to measure: -p or -P needs a command after the options, or -t PID",
            false => "no command to measure: give one after the options, or -t PID, or --system",
        }
    } else if has("t d E W") && (!in_processes || (is_summary && has("E W"))) {
        "wrong usage: -t, -d, -E and -W apply to -p and -P events, and there is none; add one"
    } else if has("c") && (!on_cpus || (is_summary && !reports)) {
        "wrong usage: -c applies to -s and -S events, and there is none; add one"
    } else if (has("N U") || (has("n") && !has("rotate-on"))) && !samples {
        "wrong usage: -n, -N and -U apply to -P and -S events, and there is none; add one"
    } else if has("O") && !samples && !has("E W") {
        "wrong usage: there is nothing for -O to log; add -P, -S, -E or -W, or write counts with -o"
    } else if has("p s events") && has("P S") && !has("O") && !reports {
        "wrong usage: counts and samples would be printed among each other; send the samples to a log with -O"
    } else if has("per-thread") && (on_cpus || has("P E W")) {
        "wrong usage: --per-thread goes with counts of processes; leave out -s, --system and whatever logs"
    } else if has("json csv") && (!is_summary || reports) && !has("p s events") {
        "wrong usage: --json and --csv print counts, and there is no event to count; add -p or -s"
    } else if has("json csv") && has("E W") && !has("O") {
        "wrong usage: records would be printed among the counts; send them to a log with -O"
    } else {
        return Ok(());
    };
    Err(Failure::usage(problem))
}
