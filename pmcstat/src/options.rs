//! What the command line asks for, checked as far as that is possible without the machine.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::ArgMatches;
use pmc_cli::{Failure, Result, Status, in_order, number};

use crate::cli::SAMPLING_OPTIONS;

/// The longest interval or duration: a year.
const SECONDS_MAX: f64 = 31_536_000.0;
const SECONDS_MIN: f64 = 0.001;

#[derive(Clone)]
pub enum Scope {
    Process {
        descendants: bool,
    },
    /// These CPUs, or all for `None`.
    System(Option<Vec<RangeInclusive<u32>>>),
}

pub struct Wanted {
    pub event: String,
    pub scope: Scope,
    pub cumulative: bool,
}

pub struct Options {
    pub events: Vec<Wanted>,
    pub targets: Vec<String>,
    pub command: Vec<OsString>,
    pub interval: Duration,
    pub duration: Option<Duration>,
    pub output: Option<PathBuf>,
    pub multiplex: bool,
    pub quiet: bool,
    pub verbose: bool,
    /// The options that come after every event that they could apply to.
    pub too_late: Vec<&'static str>,
}

impl Options {
    pub fn from_matches(matches: &ArgMatches) -> Result<Self> {
        if let Some((letter, _)) =
            SAMPLING_OPTIONS.iter().find(|(letter, _)| matches.contains_id(letter))
        {
            let message = format!(
                "cannot use -{letter}: this version does not sample or keep logs; count with -p or -s"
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
        let (mut cpus, mut descendants, mut cumulative) = (None, false, false);
        for (letter, value) in in_order(matches, &["p", "s", "c", "d", "C"]) {
            match letter {
                "c" => cpus = cpu_list(value)?,
                "d" => descendants = !descendants,
                "C" => cumulative = !cumulative,
                _ => {
                    let (scope, used) = match letter {
                        "p" => (Scope::Process { descendants }, "d"),
                        _ => (Scope::System(cpus.clone()), "c"),
                    };
                    self.events.push(Wanted { event: value.to_owned(), scope, cumulative });
                    self.too_late.retain(|&late| late != used && late != "C");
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
    let has = |name| matches.contains_id(name);
    let problem = if has("cpuid") || matches.get_flag("json") {
        "wrong usage: --cpuid and --json go with -L or -u"
    } else if !has("p") && !has("s") {
        "no event to count: name one, as in -p page-faults; -L lists them"
    } else if has("p") && !has("COMMAND") && !has("t") {
        "no command to count: -p needs a command after the options, or -t PID"
    } else if (has("t") || has("d")) && !has("p") {
        "wrong usage: -t and -d apply to -p events, and there is none"
    } else if has("c") && !has("s") {
        "wrong usage: -c applies to -s events, and there is none"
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

fn cpu_list(text: &str) -> Result<Option<Vec<RangeInclusive<u32>>>> {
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
