//! The options that ask for reports and shape them.

use std::path::PathBuf;
use std::time::Duration;

use pmc_cli::Result;
use pmc_profile::{Key, Leaf, TopView, View};

use super::keys;
use super::line::{Line, OF_STACKS, REPORTS, bad, refuse};
use crate::message::warn;
use crate::plan::Format;
use crate::plan::report::{Kind, Request, Table};

const FILES: [(Kind, &str); 9] = [
    (Kind::Firefox, "firefox"),
    (Kind::Flamegraph, "flamegraph"),
    (Kind::Folded, "folded"),
    (Kind::Pprof, "pprof"),
    (Kind::Callgraph, "G"),
    (Kind::Calltree, "F"),
    (Kind::Sampled, "m"),
    (Kind::Chains, "a"),
    (Kind::Map, "M"),
];

const TABLES: [Table; 4] = [
    ("branches", |profile, threshold| profile.branches(threshold)),
    ("sample-counts", |profile, threshold| profile.counts(threshold)),
    ("energy", |profile, threshold| profile.energy(threshold)),
    ("overflows-only", |profile, _| profile.overflows()),
];

/// The reports that `line` asks for, if any. `interval` is that of `-T`.
pub fn read(line: &Line, interval: Option<Duration>) -> Result<Option<Request>> {
    let (has, path) = (|names| line.has(names), |name| line.one::<PathBuf>(name));
    refuse(
        (has("D e") && !has("g")) || (has("M") && !has("g R")),
        "-D, -e and -M go with -g; add it",
    )?;
    refuse(
        has("by") && has("json csv") && has("T annotate diff branches sample-counts energy"),
        "--by with --json or --csv takes the output for itself; leave out the other tables",
    )?;
    if let Some(name) =
        path("F").filter(|it| it.to_str().is_some_and(|it| it.parse::<u32>().is_ok()) && !has("q"))
    {
        warn(format_args!(
            "-F writes a call tree to a file named \"{0}\"; for perf's -F, give --frequency {0}",
            name.display()
        ));
    }
    let number = |name, what| {
        let parse = |text: String| {
            let number = pmc_events::parse_number(&text).and_then(|n| u32::try_from(n).ok());
            number.filter(|&n| n > 0).ok_or_else(|| bad(what, text, name, "give a number above 0"))
        };
        line.one(name).map(parse).transpose()
    };
    let leaf = match (has("A"), has("I")) {
        (true, _) => Leaf::Address,
        (_, true) => Leaf::Offset,
        _ => Leaf::Function,
    };
    let top =
        line.all::<String>("f").iter().try_fold(TopView::default(), |view, it| set(view, it))?;
    let (by, mut filter) = (keys::by(&line.all("by"))?, keys::filter(&line.all("filter"))?);
    filter.terms.extend(number("i", "thread")?.map(|tid| (Key::Thread, tid.to_string())));
    let request = Request {
        files: FILES.iter().filter_map(|&(kind, name)| Some((kind, path(name)?))).collect(),
        gprof: Some(directory(line, "D")?.unwrap_or(".".into())).filter(|_| has("g")),
        is_wide: has("e"),
        top: Some(top).zip(interval).filter(|_| has("T")),
        // With -O, their records go to the log instead.
        tables: TABLES.into_iter().filter(|(option, _)| has(option) && !has("O")).collect(),
        threshold: top.threshold,
        root: directory(line, "r")?,
        filter,
        format: format(line),
        annotate: line.all("annotate"),
        older: path("diff"),
        view: View {
            leaf,
            // The tables use only a sample's own address.
            depth: number("z", "depth")?
                .map(|depth| depth as usize)
                .or((!has(OF_STACKS)).then_some(1)),
            lines: has("F a folded flamegraph pprof firefox annotate branches")
                || by.contains(&Key::Line),
            frames: !has("q"),
        },
        by,
        replaces_text: has(REPORTS),
    };
    Ok((has(OF_STACKS) || has("M") || !request.tables.is_empty()).then_some(request))
}

pub fn directory(line: &Line, option: &str) -> Result<Option<PathBuf>> {
    match line.one::<PathBuf>(option) {
        Some(path) if path.as_os_str().is_empty() => Ok(None),
        Some(path) if !path.is_dir() => {
            Err(bad("directory", path.display(), option, "there is none of that name"))
        }
        path => Ok(path),
    }
}

pub fn format(line: &Line) -> Format {
    match (line.has("json"), line.has("csv")) {
        (true, _) => Format::Json,
        (_, true) => Format::Csv,
        _ => Format::Text,
    }
}

fn set(view: TopView, text: &str) -> Result<TopView> {
    let (name, value) = text.split_once('=').unwrap_or_default();
    match (name.trim().to_ascii_lowercase().as_str(), value.trim().trim_end_matches('%').parse()) {
        ("threshold", Ok(threshold @ 0.0..=100.0)) => Ok(TopView { threshold, ..view }),
        ("skiplink", Ok(value @ (0.0 | 1.0))) => Ok(TopView { skips_links: value == 1.0, ..view }),
        _ => Err(bad("setting", text, "f", "give threshold=PERCENT, skiplink=0 or skiplink=1")),
    }
}
