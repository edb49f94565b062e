//! What the command line asks for, checked as far as that is possible without the machine.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::ArgMatches;
use libpmc::Flags;
use pmc_cli::{Failure, Result, Status, in_order, number};

use crate::combinations::{self, given};
use crate::report::request::{REPORTS, Request};

/// The longest interval or duration: a year.
const SECONDS_MAX: f64 = 31_536_000.0;
const SECONDS_MIN: f64 = 0.001;
/// The interval of a run that prints only its totals.
pub const NEVER: Duration = Duration::from_secs(2 * SECONDS_MAX as u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Csv,
}

/// These CPUs, or all for `None`.
pub type Cpus = Option<Vec<RangeInclusive<u32>>>;

#[derive(Clone, PartialEq, Eq)]
pub enum Scope {
    Process,
    System(Cpus),
}

pub struct Wanted {
    /// Its specifier, and that as it was typed.
    pub event: String,
    pub typed: String,
    pub scope: Scope,
    pub cumulative: bool,
    /// Events per sample, or 0 for the event's default. `None` counts.
    pub period: Option<u64>,
    pub flags: Flags,
    /// Whether it stands for an event of a report that names none.
    pub is_implied: bool,
}

impl Wanted {
    pub fn counting(event: &str, typed: &str, scope: Scope, flags: Flags) -> Self {
        let (event, typed) = (event.to_owned(), typed.to_owned());
        Self { event, typed, scope, cumulative: false, period: None, flags, is_implied: false }
    }
}

pub struct Options {
    /// None means a summary.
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
    pub report: Option<Request>,
    /// What the last `-c` selects.
    pub cpus: Cpus,
    pub multiplex: bool,
    pub system: bool,
    pub format: Format,
    pub total: bool,
    pub per_thread: bool,
    pub timestamps: bool,
    pub repeat: Option<u32>,
    pub compare: Vec<String>,
    pub quiet: bool,
    pub verbose: bool,
    /// The options that come after every event that they could apply to.
    pub too_late: Vec<&'static str>,
}

impl Options {
    pub fn from_matches(matches: &ArgMatches) -> Result<Self> {
        let time = |letter| {
            matches.get_one::<String>(letter).map(|text| seconds(letter, text)).transpose()
        };
        let has = |names| given(matches, names);
        let has_intervals =
            has("w timestamps T") || (has("p s P S") && !has("repeat compare per-thread"));
        let interval = match has("T") && !has("w p s events") {
            true => Some(crate::report::top_interval(has("o"))),
            false => time("w")?.filter(|_| has_intervals),
        };
        let mut options = Self {
            events: Vec::new(),
            targets: matches.get_many("t").into_iter().flatten().cloned().collect(),
            command: matches.get_many("COMMAND").into_iter().flatten().cloned().collect(),
            interval: interval.unwrap_or(NEVER),
            duration: time("l")?,
            output: matches.get_one("o").cloned(),
            logs: has("P S E W per-thread") || has(REPORTS),
            log: matches.get_one("O").cloned(),
            input: matches.get_one("R").cloned(),
            report: Request::from_matches(matches)?,
            cpus: None,
            multiplex: matches.get_flag("multiplex"),
            system: has("system"),
            format: match (has("json"), has("csv")) {
                (true, _) => Format::Json,
                (_, true) => Format::Csv,
                _ => Format::Text,
            },
            total: has("total") || !has("p s P S events"),
            per_thread: has("per-thread"),
            timestamps: has("timestamps"),
            repeat: matches.get_one("repeat").copied(),
            compare: matches.get_many("compare").into_iter().flatten().cloned().collect(),
            quiet: matches.get_flag("q"),
            verbose: matches.get_flag("v"),
            too_late: Vec::new(),
        };
        options.read_events(matches)?;
        crate::extras::check(matches)?;
        combinations::check(matches)?;
        crate::extras::apply(&mut options, matches)?;
        if has("compare") {
            // Those after `--`, or after another option.
            let rest = options.command.drain(..).map(|line| line.to_string_lossy().into_owned());
            options.compare.extend(rest);
            if options.compare.len() < 2 {
                return Err(Failure::usage(
                    "wrong usage: --compare needs two commands or more, each as one argument: --compare './old data' './new data'",
                ));
            }
        }
        Ok(options)
    }

    pub fn repeats(&self) -> bool {
        self.repeat.is_some() || !self.compare.is_empty()
    }

    /// The command as one would type it.
    pub fn command_line(&self) -> Option<String> {
        let words = self.command.iter().map(|word| word.to_string_lossy());
        (!self.command.is_empty()).then(|| shell_words::join(words))
    }

    fn read_events(&mut self, matches: &ArgMatches) -> Result<()> {
        let (mut flags, mut period, mut cumulative) = (Flags::CALLCHAIN, 0, false);
        let letters = ["p", "s", "P", "S", "c", "n", "d", "C", "N", "U", "E", "W", "events"];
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
                    let (samples, is_list) = (matches!(letter, "P" | "S"), letter == "events");
                    let in_process = matches!(letter, "p" | "P") || (is_list && !self.system);
                    let mut flags = flags;
                    if is_list {
                        flags |= Flags::DESCENDANTS;
                    }
                    if !in_process {
                        flags -= Flags::DESCENDANTS | Flags::LOG_PROCEXIT | Flags::LOG_PROCCSW;
                    }
                    if !samples || !flags.contains(Flags::CALLCHAIN) {
                        flags -= Flags::CALLCHAIN | Flags::USERCALLCHAIN;
                    }
                    let scope =
                        if in_process { Scope::Process } else { Scope::System(self.cpus.clone()) };
                    let events = match is_list {
                        true => pmc_events::split_list(value).map_err(|why| {
                            Failure::usage(format!("bad list \"{value}\" for --events: {why}"))
                        })?,
                        false => vec![(value, value.to_owned())],
                    };
                    self.events.extend(events.iter().map(|(typed, event)| Wanted {
                        cumulative,
                        period: samples.then_some(period),
                        ..Wanted::counting(event, typed, scope.clone(), flags)
                    }));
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
        if given(matches, REPORTS) && !given(matches, "P S R") {
            self.events.push(crate::report::event::implied(self, flags, period));
            self.too_late.retain(|&late| late == "C");
        }
        // A summary and a list always have the descendants.
        if !given(matches, "p s P S") {
            self.too_late.retain(|&late| late != "d");
        }
        Ok(())
    }
}

fn seconds(letter: &str, text: &str) -> Result<Duration> {
    let seconds =
        text.trim().parse().ok().filter(|seconds| (SECONDS_MIN..=SECONDS_MAX).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| {
        Failure::usage(format!("bad time \"{text}\" for -{letter}: give seconds from {SECONDS_MIN} to {SECONDS_MAX}, as in 0.5"))
    })
}

pub fn sampling_period(text: &str) -> Result<u64> {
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
