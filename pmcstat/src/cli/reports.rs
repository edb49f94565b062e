//! The options that ask for reports and shape them.

use std::path::PathBuf;
use std::time::Duration;

use pmc_cli::Result;
use pmc_profile::{Leaf, TopView, View};

use super::line::{Line, OF_STACKS, REPORTS, bad, refuse};
use crate::plan::report::{Kind, Request, Table};

const FILES: [(Kind, &str); 8] = [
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
    let directory = |name| match path(name) {
        Some(path) if path.as_os_str().is_empty() => Ok(None),
        Some(path) if !path.is_dir() => {
            Err(bad("directory", path.display(), name, "there is none of that name"))
        }
        path => Ok(path),
    };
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
    let request = Request {
        files: FILES.iter().filter_map(|&(kind, name)| Some((kind, path(name)?))).collect(),
        gprof: Some(directory("D")?.unwrap_or(".".into())).filter(|_| has("g")),
        is_wide: has("e"),
        top: Some(top).zip(interval).filter(|_| has("T")),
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
    Ok((has(OF_STACKS) || has("M") || !request.tables.is_empty()).then_some(request))
}

fn set(view: TopView, text: &str) -> Result<TopView> {
    let (name, value) = text.split_once('=').unwrap_or_default();
    match (name.trim().to_ascii_lowercase().as_str(), value.trim().trim_end_matches('%').parse()) {
        ("threshold", Ok(threshold @ 0.0..=100.0)) => Ok(TopView { threshold, ..view }),
        ("skiplink", Ok(value @ (0.0 | 1.0))) => Ok(TopView { skips_links: value == 1.0, ..view }),
        _ => Err(bad("setting", text, "f", "give threshold=PERCENT, skiplink=0 or skiplink=1")),
    }
}
