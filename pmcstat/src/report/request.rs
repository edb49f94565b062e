//! The options that ask for reports and shape them.

use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, value_parser};
use pmc_cli::{Failure, Result};
use pmc_profile::{Leaf, Profile, TopView, View};

use crate::combinations::given;

/// The options that each ask for a report, for [`given`].
pub const REPORTS: &str =
    "G F g m a T folded flamegraph pprof branches sample-counts energy overflows-only";
/// Those of them that need only the samples' stacks.
pub const OF_STACKS: &str = "G F g m a T folded flamegraph pprof";
/// Those that do nothing without one.
pub const MODIFIERS: [&str; 6] = ["r", "z", "i", "A", "I", "f"];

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
}

impl Kind {
    /// Whether `-` means where `-o` sends text, as in stock, and not standard output.
    pub fn follows_text(self) -> bool {
        !matches!(self, Self::Folded | Self::Flamegraph | Self::Pprof)
    }
}

const FILES: [(Kind, &str, &str); 8] = [
    (Kind::Flamegraph, "flamegraph", "Write a flame graph, as SVG"),
    (Kind::Folded, "folded", "Write folded stacks, as in main;frame;parse 12"),
    (Kind::Pprof, "pprof", "Write a profile for pprof"),
    (Kind::Callgraph, "G", "Write each sampled function with the tree of its callers"),
    (Kind::Calltree, "F", "Write a call tree for KCachegrind or callgrind_annotate"),
    (Kind::Sampled, "m", "Write each sample's address and function, for pmcannotate"),
    (Kind::Chains, "a", "Write each sample's call chain, with source lines"),
    (Kind::Map, "M", "Write which program each file of -g is for"),
];

/// An option, and its report for a threshold, if the samples have what that needs.
pub type Table = (&'static str, fn(&Profile<'_>, f64) -> Option<String>);

const TABLES: [Table; 4] = [
    ("branches", |profile, threshold| profile.branches(threshold)),
    ("sample-counts", |profile, threshold| profile.counts(threshold)),
    ("energy", |profile, threshold| profile.energy(threshold)),
    ("overflows-only", |profile, _| profile.overflows()),
];

pub fn arguments() -> impl Iterator<Item = Arg> {
    let option = |name: &'static str, help: &'static str| {
        let option = Arg::new(name).help(help).help_heading("Reports, of a run or of -R");
        if name.len() == 1 { option.short(name.chars().next()) } else { option.long(name) }
    };
    let path = move |name, value, help| {
        option(name, help).value_name(value).value_parser(value_parser!(PathBuf))
    };
    let flag = |name, help| option(name, help).action(ArgAction::SetTrue).overrides_with(name);
    let valued =
        |name, value, help| option(name, help).value_name(value).allow_negative_numbers(true);
    let others = [
        flag("T", "Show the functions with the most samples, live on a terminal"),
        flag("g", "Write EVENT/PROGRAM.gmon for gprof"),
        path("D", "DIR", "Put the files of -g under DIR"),
        flag("e", "Give the files of -g 64-bit counts"),
        path("r", "ROOT", "Find the sampled files under ROOT"),
        valued(
            "z",
            "DEPTH",
            "Use this much of each stack (default: 16 in -G, -F, -g and -T, else all)",
        ),
        valued("i", "THREAD", "Use only this thread's samples"),
        flag("A", "Show a sample's address in place of its function"),
        flag("I", "Show a sample's offset in its function"),
        valued("f", "SETTING", "For tables: threshold=PERCENT (default 0.5); for -T: skiplink=1")
            .action(ArgAction::Append),
    ];
    FILES.into_iter().map(move |(_, name, help)| path(name, "FILE", help)).chain(others)
}

#[derive(Clone)]
pub struct Request {
    pub files: Vec<(Kind, PathBuf)>,
    /// The directory of `-g`.
    pub gprof: Option<PathBuf>,
    pub is_wide: bool,
    pub top: Option<TopView>,
    /// The tables of what goes with samples, and the least percentage that they show.
    pub tables: Vec<Table>,
    pub threshold: f64,
    pub root: Option<PathBuf>,
    pub thread: Option<u32>,
    pub view: View,
    /// Whether it takes the place of the log's records as text. `-M` alone does not.
    pub replaces_text: bool,
}

impl Request {
    /// What the command line asks for, if it asks for any report.
    pub fn from_matches(matches: &ArgMatches) -> Result<Option<Self>> {
        let has = |names: &str| given(matches, names);
        if (has("D e") && !has("g")) || (has("M") && !has("g R")) {
            return Err(Failure::usage("wrong usage: -D, -e and -M go with -g; add it"));
        }
        let path = |name| matches.get_one::<PathBuf>(name).cloned();
        let directory = |name| match path(name) {
            Some(path) if !path.is_dir() && !path.as_os_str().is_empty() => {
                Err(Failure::usage(format!(
                    "bad directory \"{}\" for -{name}: there is none of that name",
                    path.display()
                )))
            }
            path => Ok(path.filter(|path| !path.as_os_str().is_empty())),
        };
        let number = |name, what| {
            let parse = |text: &String| {
                let number = pmc_events::parse_number(text).and_then(|n| u32::try_from(n).ok());
                number.filter(|&number| number > 0).ok_or_else(|| {
                    Failure::usage(format!(
                        "bad {what} \"{text}\" for -{name}: give a number above 0"
                    ))
                })
            };
            matches.get_one(name).map(parse).transpose()
        };
        let leaf = match (has("A"), has("I")) {
            (true, _) => Leaf::Address,
            (_, true) => Leaf::Offset,
            _ => Leaf::Function,
        };
        let mut settings = matches.get_many::<String>("f").into_iter().flatten();
        let top = settings.try_fold(TopView::default(), |view, text| set(view, text))?;
        let request = Self {
            files: FILES.iter().filter_map(|&(kind, name, _)| Some((kind, path(name)?))).collect(),
            gprof: Some(directory("D")?.unwrap_or(".".into())).filter(|_| has("g")),
            is_wide: has("e"),
            top: Some(top).filter(|_| has("T")),
            // With -O, their records go to the log instead.
            tables: TABLES.into_iter().filter(|(option, _)| has(option) && !has("O")).collect(),
            threshold: top.threshold,
            root: directory("r")?,
            thread: number("i", "thread")?,
            view: View {
                leaf,
                // The tables use only a sample's own address.
                depth: number("z", "depth")?
                    .map(|depth| depth as usize)
                    .or((!has(OF_STACKS)).then_some(1)),
                lines: has("F a folded flamegraph pprof branches"),
                frames: !has("q"),
            },
            replaces_text: has(REPORTS),
        };
        let on_stdout =
            |(kind, path): &(Kind, PathBuf)| is_dash(path) && !(kind.follows_text() && has("o"));
        if path("O").is_some_and(|log| is_dash(&log))
            && (request.files.iter().any(on_stdout) || (has("T") && !has("o")))
        {
            return Err(Failure::usage(
                "wrong usage: the log and a report would both go to standard output; name a file for one",
            ));
        }
        Ok((has(OF_STACKS) || has("M") || !request.tables.is_empty()).then_some(request))
    }
}

pub fn is_dash(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn set(view: TopView, text: &str) -> Result<TopView> {
    let (name, value) = text.split_once('=').unwrap_or_default();
    match (name.trim().to_ascii_lowercase().as_str(), value.trim().trim_end_matches('%').parse()) {
        ("threshold", Ok(threshold @ 0.0..=100.0)) => Ok(TopView { threshold, ..view }),
        ("skiplink", Ok(value @ (0.0 | 1.0))) => Ok(TopView { skips_links: value == 1.0, ..view }),
        _ => Err(Failure::usage(format!(
            "bad setting \"{text}\" for -f: give threshold=PERCENT, skiplink=0 or skiplink=1"
        ))),
    }
}
