//! What the command line asks for, checked as far as that is possible without the machine.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::ArgMatches;
use libpmc::Flags;
use pmc_cli::{Failure, Result, Status, in_order, number};

use crate::cli::ANALYSIS_OPTIONS;

/// The longest interval or duration: a year.
const SECONDS_MAX: f64 = 31_536_000.0;
const SECONDS_MIN: f64 = 0.001;

/// These CPUs, or all for `None`.
pub type Cpus = Option<Vec<RangeInclusive<u32>>>;

#[derive(Clone)]
pub enum Scope {
    Process,
    System(Cpus),
}

pub struct Wanted {
    pub event: String,
    pub scope: Scope,
    pub cumulative: bool,
    /// Events per sample, or 0 for the event's default. `None` counts.
    pub period: Option<u64>,
    pub flags: Flags,
}

pub struct Options {
    pub events: Vec<Wanted>,
    pub targets: Vec<String>,
    pub command: Vec<OsString>,
    pub interval: Duration,
    pub duration: Option<Duration>,
    pub output: Option<PathBuf>,
    /// Whether the run has a log.
    pub logs: bool,
    /// Where the log goes, unless it is printed.
    pub log: Option<PathBuf>,
    /// The log to print, in place of a run.
    pub input: Option<PathBuf>,
    /// What the last `-c` selects.
    pub cpus: Cpus,
    pub multiplex: bool,
    pub quiet: bool,
    pub verbose: bool,
    /// The options that come after every event that they could apply to.
    pub too_late: Vec<&'static str>,
}

impl Options {
    pub fn from_matches(matches: &ArgMatches) -> Result<Self> {
        if let Some((letter, _)) =
            ANALYSIS_OPTIONS.iter().find(|(letter, _)| matches.contains_id(letter))
        {
            let message = format!(
                "cannot use -{letter}: this version does not analyse logs; write one with -O, then print it with -R or give it to FreeBSD's own pmcstat"
            );
            return Err(Failure::new(Status::Unavailable, message));
        }
        let time = |letter| {
            matches.get_one::<String>(letter).map(|text| seconds(letter, text)).transpose()
        };
        let mut options = Self {
            events: Vec::new(),
            targets: matches.get_many("t").into_iter().flatten().cloned().collect(),
            command: matches.get_many("COMMAND").into_iter().flatten().cloned().collect(),
            interval: time("w")?.unwrap_or_default(),
            duration: time("l")?,
            output: matches.get_one("o").cloned(),
            logs: ["P", "S", "E", "W"].iter().any(|letter| matches.contains_id(letter)),
            log: matches.get_one("O").cloned(),
            input: matches.get_one("R").cloned(),
            cpus: None,
            multiplex: matches.get_flag("multiplex"),
            quiet: matches.get_flag("q"),
            verbose: matches.get_flag("v"),
            too_late: Vec::new(),
        };
        options.read_events(matches)?;
        check_combination(matches)?;
        Ok(options)
    }

    fn read_events(&mut self, matches: &ArgMatches) -> Result<()> {
        let (mut flags, mut period, mut cumulative) = (Flags::CALLCHAIN, 0, false);
        let letters = ["p", "s", "P", "S", "c", "n", "d", "C", "N", "U", "E", "W"];
        for (letter, value) in in_order(matches, &letters) {
            match letter {
                "c" => self.cpus = cpu_list(value)?,
                "n" => period = sampling_period(value)?,
                "C" => cumulative = !cumulative,
                "d" => flags.toggle(Flags::DESCENDANTS),
                "N" => flags.toggle(Flags::CALLCHAIN),
                "U" => flags.toggle(Flags::USERCALLCHAIN),
                "E" => flags.toggle(Flags::LOG_PROCEXIT),
                "W" => flags.toggle(Flags::LOG_PROCCSW),
                _ => {
                    let (samples, in_process) =
                        (matches!(letter, "P" | "S"), matches!(letter, "p" | "P"));
                    let mut flags = flags;
                    if !in_process {
                        flags -= Flags::DESCENDANTS | Flags::LOG_PROCEXIT | Flags::LOG_PROCCSW;
                    }
                    if !samples || !flags.contains(Flags::CALLCHAIN) {
                        flags -= Flags::CALLCHAIN | Flags::USERCALLCHAIN;
                    }
                    self.events.push(Wanted {
                        event: value.to_owned(),
                        scope: if in_process {
                            Scope::Process
                        } else {
                            Scope::System(self.cpus.clone())
                        },
                        cumulative,
                        period: samples.then_some(period),
                        flags,
                    });
                    let of_scope = if in_process { "dEW" } else { "c" };
                    let of_mode = if samples { "nNU" } else { "C" };
                    self.too_late
                        .retain(|late| !of_scope.contains(late) && !of_mode.contains(late));
                    continue;
                }
            }
            if !self.too_late.contains(&letter) {
                self.too_late.push(letter);
            }
        }
        Ok(())
    }
}

fn check_combination(matches: &ArgMatches) -> Result<()> {
    let has = |letters: &str| letters.split(' ').any(|name| matches.contains_id(name));
    let problem = if has("cpuid") || matches.get_flag("json") {
        "wrong usage: --cpuid and --json go with -L or -u"
    } else if has("R") {
        if !has("p s P S t n d C N U E W O l COMMAND") {
            return Ok(());
        }
        "wrong usage: -R prints a log and measures nothing; give it only -c, -o or -q"
    } else if !has("p s P S") {
        "no event to count: name one, as in -p page-faults; -L lists them"
    } else if has("p P") && !has("COMMAND t") {
        "no command to measure: -p or -P needs a command after the options, or -t PID"
    } else if has("t d E W") && !has("p P") {
        "wrong usage: -t, -d, -E and -W apply to -p and -P events, and there is none; add one"
    } else if has("c") && !has("s S") {
        "wrong usage: -c applies to -s and -S events, and there is none; add one"
    } else if has("n N U") && !has("P S") {
        "wrong usage: -n, -N and -U apply to -P and -S events, and there is none; add one"
    } else if has("O") && !has("P S E W") {
        "wrong usage: there is nothing for -O to log; add -P, -S, -E or -W, or write counts with -o"
    } else if has("p s") && has("P S") && !has("O") {
        "wrong usage: counts and samples would be printed among each other; send the samples to a log with -O"
    } else {
        return Ok(());
    };
    Err(Failure::usage(problem))
}

fn seconds(letter: &str, text: &str) -> Result<Duration> {
    let seconds =
        text.trim().parse().ok().filter(|seconds| (SECONDS_MIN..=SECONDS_MAX).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| {
        Failure::usage(format!("bad time \"{text}\" for -{letter}: give seconds from {SECONDS_MIN} to {SECONDS_MAX}, as in 0.5"))
    })
}

fn sampling_period(text: &str) -> Result<u64> {
    pmc_events::parse_number(text).filter(|&period| period.cast_signed() > 0).ok_or_else(|| {
        Failure::usage(format!(
            "bad period \"{text}\" for -n: give the number of events per sample, as in 10000"
        ))
    })
}

fn cpu_list(text: &str) -> Result<Cpus> {
    if text.trim() == "*" {
        return Ok(None);
    }
    let range = |item: &str| {
        let ends =
            item.split_once('-').filter(|(first, last)| !first.is_empty() && !last.is_empty());
        let (first, last) = ends.unwrap_or((item, item));
        Ok(number("CPU", first)?..=number("CPU", last)?)
    };
    let items = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty());
    let ranges: Vec<_> = items.map(range).collect::<Result<_>>()?;
    if ranges.is_empty() || ranges.iter().any(RangeInclusive::is_empty) {
        return Err(Failure::new(
            Status::Data,
            format!("bad CPU list \"{text}\": give one such as 0,2-3"),
        ));
    }
    Ok(Some(ranges))
}
