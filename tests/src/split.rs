//! The C workload of `tests/split`, and reading the reports on it.

use std::collections::BTreeMap;
use std::process::Command;

use crate::module::Setting;
use crate::tool::{Ran, path};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/split/build.sh");

/// The flags that give every function a frame.
pub const WITH_FRAMES: &str = "-O0 -fno-omit-frame-pointer";

/// Builds `./split` and its libraries with `cc`. `program_flags` are for the program alone.
pub fn build(flags: &str, program_flags: &str) {
    let mut build = Command::new("sh");
    build.args([SCRIPT, "cc"]);
    Ran::of(build.args(flags.split(' ')).env("PROGRAM_FLAGS", program_flags)).ok();
}

/// Puts `./split` here. A guest has no compiler, and is given it.
pub fn fetch() {
    if std::env::var_os("PMC_TEST_GUEST").is_none() {
        return build(WITH_FRAMES, "-fPIE -pie");
    }
    for name in ["split", "libsplit.so", "libfirst.so", "libsecond.so"] {
        std::fs::copy(path(name), name).unwrap();
    }
}

/// Puts `./split` and `./scenes` here, optimised and without frame pointers.
pub fn fetch_frameless() {
    if std::env::var_os("PMC_TEST_GUEST").is_some() {
        return std::fs::read_dir(path("frameless"))
            .unwrap()
            .flatten()
            .for_each(|it| _ = std::fs::copy(it.path(), it.file_name()).unwrap());
    }
    let mut build = Command::new("sh");
    build.args([
        SCRIPT,
        "cc",
        "-O2",
        "-fomit-frame-pointer",
        "-fno-optimize-sibling-calls",
        "-fno-ipa-icf",
    ]);
    Ran::of(build.env("SCENES", "yes")).ok();
}

/// Allows periods below FreeBSD's default least, until it is dropped.
pub struct ShortPeriods(pub Option<Setting>);

impl ShortPeriods {
    /// Allows them.
    #[must_use]
    pub fn allow() -> Self {
        Self(cfg!(target_os = "freebsd").then(|| Setting::new("kern.hwpmc.mincount", 1)))
    }
}

/// The samples of the folded stacks that end in `frames`, which is empty for all.
#[must_use]
pub fn samples_in(folded: &str, frames: &str) -> u64 {
    let stacks = folded.lines().map(|line| line.rsplit_once(' ').expect(line));
    let ends =
        |stack: &str| frames.is_empty() || format!(";{stack}").ends_with(&format!(";{frames}"));
    stacks.filter(|(stack, _)| ends(stack)).map(|(_, count)| count.parse::<u64>().unwrap()).sum()
}

/// The samples of the folded stacks that have each of `parts`, in that order.
#[must_use]
pub fn samples_through(folded: &str, parts: &[&str]) -> u64 {
    let has_all = |line: &&str| {
        parts.iter().try_fold(*line, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    };
    folded.lines().filter(has_all).map(|line| samples_in(line, "")).sum()
}

/// The samples in `three`, `two` and `one`, with their whole stacks.
#[must_use]
pub fn shares(folded: &str) -> [u64; 3] {
    ["three", "two", "one"].map(|name| samples_in(folded, &format!("main;split;step;{name};work")))
}

/// The counts of a `-G` report, by the path from the sampled function outward: `one<step<split`.
#[must_use]
pub fn callgraph(report: &str) -> BTreeMap<String, u64> {
    let (mut counts, mut path) = (BTreeMap::new(), Vec::new());
    for line in report.lines().take_while(|line| !line.starts_with("CONVERSION")) {
        let Some((share, rest)) = line.split_once("%  [") else { continue };
        let (count, name) = rest.split_once(']').unwrap();
        path.truncate(share.len() - share.trim_start().len());
        path.push(name.trim().split(" @ ").next().unwrap());
        *counts.entry(path.join("<")).or_default() += count.parse::<u64>().unwrap();
    }
    counts
}
