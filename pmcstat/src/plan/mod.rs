//! What to do. Each kind of plan has fields only for the options that go with it.

pub mod report;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pmc_measure::metrics::Asked;
use pmc_measure::{Cpus, Wanted, services};

use self::report::Request;

pub enum Plan {
    List(List),
    Replay(Replay),
    Count(Count),
    Repeat(Repeat),
}

/// `-L` or `-u`.
pub struct List {
    pub cpuid: Option<String>,
    /// The text of `-u`. Without it, all events are listed.
    pub describe: Option<String>,
    pub as_json: bool,
}

/// `-R`.
pub struct Replay {
    pub log: PathBuf,
    pub cpus: Cpus,
    pub report: Option<Request>,
    /// Where `--pack` writes its copy, and the root of the files that it reads.
    pub pack: Option<PathBuf>,
    pub root: Option<PathBuf>,
    pub text: Text,
}

/// One run, which counts, samples or both.
pub struct Count {
    pub counting: Counting,
    pub command: Vec<OsString>,
    /// The arguments of `-t`.
    pub targets: Vec<String>,
    /// `--cgroup` or `--jail`.
    pub service: Option<(services::Kind, String)>,
    /// Without one, only the totals are printed.
    pub interval: Option<Duration>,
    pub duration: Option<Duration>,
    pub timestamps: bool,
    /// Without these, the run has no log.
    pub records: Option<Records>,
    pub text: Text,
}

/// `--repeat` or `--compare`.
pub struct Repeat {
    pub counting: Counting,
    /// Each command as it is shown, and its words.
    pub commands: Vec<(String, Vec<OsString>)>,
    /// Without a number, there are as many as fit in a short time.
    pub rounds: Option<u32>,
    pub warmups: u32,
    /// A shell command that comes before each run.
    pub prepare: Option<String>,
    pub ignores_failure: bool,
    pub save: Option<PathBuf>,
    pub baseline: Option<PathBuf>,
    /// Events, each with the percentage by which it may exceed the baseline.
    pub limits: Vec<(String, f64)>,
    pub text: Text,
}

/// What becomes of the records in a run's log.
pub enum Records {
    Printed,
    /// They are added up for `--per-thread`.
    PerThread,
    Logged(PathBuf),
    /// They go into reports, and into this log if there is one.
    Reported(Box<Request>, Option<PathBuf>),
}

/// The events of a run, and the form of their counts.
pub struct Counting {
    /// With none, and no metric, a summary chooses its own.
    pub events: Vec<(Wanted, Choice)>,
    pub metrics: Asked,
    /// The CPUs of the metrics, if they are of the system.
    pub cpus: Cpus,
    pub is_system: bool,
    pub multiplex: bool,
    /// Whether each event is summed over the CPUs.
    pub total: bool,
    pub format: Format,
    pub unwind: Unwind,
    /// The options that come after every event that they could apply to.
    pub too_late: Vec<&'static str>,
}

/// How an event was chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    Named,
    /// A report names none, so the machine's best measure of CPU time is sampled.
    CpuTime,
    /// `--sample-counts` names none, so this is counted if the machine has it.
    IfPresent,
    /// `--off-cpu` adds it to the clock before it.
    Waits,
}

/// How a sample's callers are found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unwind {
    FramePointers,
    Dwarf,
    /// By DWARF where the driver and this user's privilege allow it.
    Auto,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Csv,
}

/// `-o`, `-q` and `-v`.
pub struct Text {
    pub file: Option<PathBuf>,
    pub quiet: bool,
    pub verbose: bool,
}

impl Count {
    /// The log of `-O`.
    pub fn log(&self) -> Option<&Path> {
        match self.records.as_ref()? {
            Records::Logged(log) | Records::Reported(_, Some(log)) => Some(log),
            _ => None,
        }
    }

    pub fn report(&self) -> Option<&Request> {
        if let Some(Records::Reported(report, _)) = &self.records { Some(report) } else { None }
    }
}

/// A command as one would type it, if there is one.
pub fn command_line(words: &[OsString]) -> Option<String> {
    (!words.is_empty()).then(|| shell_words::join(words.iter().map(|word| word.to_string_lossy())))
}
