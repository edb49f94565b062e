//! A parsed command line, and the forms of its refusals.

use std::fmt::Display;

use clap::ArgMatches;
use clap::parser::ValueSource;
use pmc_cli::{Failure, Result};

/// The options that each ask for a report.
pub const REPORTS: &str = "G F g m a T folded flamegraph pprof firefox by annotate diff branches sample-counts energy overflows-only";
/// Those of them that need only the samples' stacks.
pub const OF_STACKS: &str = "G F g m a T folded flamegraph pprof firefox by annotate diff";

/// Those for which stacks are unwound by default.
pub const UNWOUND: &str = "T folded flamegraph pprof firefox by annotate diff";

/// Those that stock lacks. Their events follow descendants.
pub const OUR_REPORTS: &str = "folded flamegraph pprof firefox by annotate diff off-cpu branches sample-counts energy overflows-only";

pub struct Line(pub ArgMatches);

impl Line {
    /// Whether any of `names`, which spaces separate, was given.
    pub fn has(&self, names: &str) -> bool {
        let mut known =
            names.split(' ').filter(|name| self.0.try_contains_id(name).unwrap_or(false));
        known.any(|name| self.0.value_source(name) == Some(ValueSource::CommandLine))
    }

    /// Whether it asks for a log of a profile: `-O` with nothing else to log or to count.
    pub fn logs_profile(&self) -> bool {
        self.has("O") && !self.has("p s P S events metrics topdown E W")
    }

    pub fn one<T: Clone + Send + Sync + 'static>(&self, name: &str) -> Option<T> {
        self.has(name).then(|| self.0.get_one(name).cloned()).flatten()
    }

    pub fn all<T: Clone + Send + Sync + 'static>(&self, name: &str) -> Vec<T> {
        let values = self.has(name).then(|| self.0.get_many(name)).flatten();
        values.into_iter().flatten().cloned().collect()
    }
}

/// Fails with `why` if options that do not go together were given.
pub fn refuse(clashes: bool, why: &str) -> Result<()> {
    if clashes { Err(Failure::usage(format!("wrong usage: {why}"))) } else { Ok(()) }
}

/// The failure for an `option` whose value `text` is not a good `what`.
pub fn bad(what: &str, text: impl Display, option: &str, why: impl Display) -> Failure {
    let dashes = if option.len() == 1 { "-" } else { "--" };
    Failure::usage(format!("bad {what} \"{text}\" for {dashes}{option}: {why}"))
}
