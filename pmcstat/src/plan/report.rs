//! Which reports to write, and how.

use std::path::{Path, PathBuf};
use std::time::Duration;

use pmc_profile::{Filter, Key, Profile, TopView, View};

use super::Format;

/// A report that goes to a file of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Callgraph,
    Calltree,
    Sampled,
    Chains,
    Map,
    Folded,
    Flamegraph,
    Pprof,
    Firefox,
}

impl Kind {
    /// Whether `-` means where `-o` sends text, as in stock, and not standard output.
    pub fn follows_text(self) -> bool {
        !matches!(self, Self::Folded | Self::Flamegraph | Self::Pprof | Self::Firefox)
    }

    /// Whether any other text in its file would make it unreadable.
    pub fn is_whole_file(self) -> bool {
        matches!(self, Self::Flamegraph | Self::Pprof | Self::Firefox)
    }

    /// Whether people read it, so that tables can follow it.
    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Callgraph | Self::Map)
    }
}

/// An option, and its report for a threshold, if the samples have what that needs.
pub type Table = (&'static str, fn(&Profile<'_>, f64) -> Option<String>);

#[derive(Clone)]
pub struct Request {
    pub files: Vec<(Kind, PathBuf)>,
    /// The directory of `-g`.
    pub gprof: Option<PathBuf>,
    pub is_wide: bool,
    /// The view of `-T`, and its interval.
    pub top: Option<(TopView, Duration)>,
    /// The tables of `--branches` and the like, and the least percentage that they show.
    pub tables: Vec<Table>,
    pub threshold: f64,
    pub root: Option<PathBuf>,
    pub filter: Filter,
    /// The keys of `--by`, and the form of its table.
    pub by: Vec<Key>,
    pub format: Format,
    /// The functions of `--annotate`.
    pub annotate: Vec<String>,
    /// The log of `--diff`.
    pub older: Option<PathBuf>,
    pub view: View,
    /// Whether it takes the place of the log's records as text. `-M` alone does not.
    pub replaces_text: bool,
}

impl Request {
    /// Whether `--diff` prints its table. It gives way to a flame graph on standard output.
    pub fn lists_changes(&self) -> bool {
        self.older.is_some()
            && !self.files.iter().any(|(kind, path)| *kind == Kind::Flamegraph && is_dash(path))
    }

    /// Whether any report goes to standard output or the file of `-o`, and has no option for a file.
    pub fn has_tables(&self) -> bool {
        self.top.is_some()
            || self.lists_changes()
            || !(self.tables.is_empty() && self.by.is_empty() && self.annotate.is_empty())
    }

    /// Whether such a report is for programs.
    pub fn has_data(&self) -> bool {
        !self.by.is_empty() && self.format != Format::Text
    }
}

pub fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}
