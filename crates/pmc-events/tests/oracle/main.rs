//! Our encodings against libpfm4's, wherever both have the name.
//!
//! `--nocapture` prints how many events were compared.

#[path = "../common/mod.rs"]
mod common;
mod known;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use common::*;
use pmc_abi::Class;
use pmc_events::{Catalog, Event};

/// libpfm4 always asks for an interrupt.
const INTERRUPT: u64 = 1 << 20;

/// libpfm4's events for `pmu`: each name with its selector and its extra register's value.
fn libpfm(pmu: &str) -> Option<Vec<(String, u64, u64)>> {
    let scratch = directory(&[
        ("probe.c", "#include <perfmon/pfmlib.h>\nint main(void) { return pfm_initialize(); }"),
        ("encodings.c", include_str!("encodings.c")),
    ]);
    let compile = |name: &str| {
        let arguments = [&format!("{name}.c"), "-o", name, "-lpfm"];
        Command::new("cc").current_dir(&scratch).args(arguments).output()
    };
    if !compile("probe").is_ok_and(|output| output.status.success()) {
        skip("cc cannot link with libpfm4; install a C compiler and libpfm4-dev");
        return None;
    }
    let compiled = compile("encodings").unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));

    let program = scratch.path().join("encodings");
    let output = Command::new(program).env("LIBPFM_FORCE_PMU", pmu).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    if output.stdout.is_empty() {
        skip(&format!("this libpfm4 has no PMU called {pmu}; 4.13 has"));
        return None;
    }
    let hex = |text| u64::from_str_radix(text, 16).unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let words = text.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    Some(words.map(|w| (w[0].to_owned(), hex(w[1]) & !INTERRUPT, hex(w[2]))).collect())
}

/// Our spelling of one of libpfm4's names.
fn our_name(theirs: &str) -> String {
    let (event, mask) = theirs.split_once(':').unwrap_or((theirs, ""));
    let mut pairs = include_str!("amd-names.txt").lines().filter_map(|line| line.split_once(' '));
    format!("{}.{mask}", pairs.find(|pair| pair.0 == event).map_or(event, |pair| pair.1))
}

/// libpfm4 gives some of the fixed counters' events in their programmable form.
fn agrees(event: &Event, selector: u64, extra: u64) -> bool {
    event.selector() == Some(selector) && event.md.auxiliary == extra
        || event.alternative.as_ref().is_some_and(|other| agrees(other, selector, extra))
}

/// Fails unless `at_least` events are compared, and those that disagree are `known` to.
fn compare(catalog: &Catalog, pmu: &str, at_least: usize, known: known::Disagreements) {
    let Some(theirs) = libpfm(pmu) else { return };
    let folded = |name: &str| name.trim_end_matches('.').replace('.', "_").to_ascii_lowercase();
    let listed = [Class::IAP, Class::IAF, Class::K8].into_iter().flat_map(|c| catalog.list(c));
    let listed: BTreeSet<_> = listed.map(|event| folded(&event.name)).collect();
    let mut compared = BTreeSet::new();
    let mut differences = BTreeMap::new();
    for (name, selector, extra) in theirs {
        if !listed.contains(&folded(&our_name(&name))) {
            continue;
        }
        let event = catalog.resolve(&our_name(&name)).unwrap();
        let ours = event.selector().unwrap();
        if !agrees(&event, selector, extra) {
            let values = format!(
                "ours {ours:#x} {:#x}, theirs {selector:#x} {extra:#x}",
                event.md.auxiliary
            );
            differences.insert(name, values);
        }
        compared.insert(event.name);
    }
    println!("{pmu}: {} events compared, {} disagree", compared.len(), differences.len());
    for (reason, names) in known {
        for (name, values) in names.iter().filter_map(|name| differences.remove_entry(*name)) {
            println!("  {name}: {values}: {reason}");
        }
    }
    assert!(differences.is_empty(), "{pmu} disagrees for no known reason: {differences:#?}");
    assert!(compared.len() >= at_least, "{pmu}: only {} events compared", compared.len());
}

#[test]
fn core_2_built_in() {
    compare(&built_in(CORE_2), "core", 25, known::CORE_2);
}

#[test]
fn skylake_built_in() {
    compare(&built_in(SKYLAKE), "skl", 200, known::SKYLAKE);
}

#[test]
fn skylake() {
    let Some(tables) = published("intel-perfmon") else { return };
    compare(&with_tables(SKYLAKE, tables), "skl", 200, known::SKYLAKE);
}

#[test]
fn ice_lake_server() {
    let Some(tables) = published("intel-perfmon") else { return };
    compare(&with_tables(ICE_LAKE_SERVER, tables), "icx", 200, known::ICE_LAKE_SERVER);
}

#[test]
fn sapphire_rapids() {
    let Some(tables) = published("intel-perfmon") else { return };
    compare(&with_tables(SAPPHIRE_RAPIDS, tables), "spr", 200, known::SAPPHIRE_RAPIDS);
}

#[test]
fn zen_3() {
    let Some(tables) = published("pmu-events") else { return };
    compare(&with_tables(ZEN_3, tables), "amd64_fam19h_zen3", 70, known::ZEN_3);
}

#[test]
fn zen_4() {
    let Some(tables) = published("pmu-events") else { return };
    compare(&with_tables(ZEN_4, tables), "amd64_fam19h_zen4", 200, known::ZEN_4);
}
