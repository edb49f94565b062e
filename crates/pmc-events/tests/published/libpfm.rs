//! Our encodings against libpfm4's, wherever both have the name.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use pmc_abi::Class;
use pmc_events::{Catalog, Event};

use crate::common::*;
use crate::{Outcome, known};

/// libpfm4 always asks for an interrupt.
const INTERRUPT: u64 = 1 << 20;

/// libpfm4's events for `pmu`: each name with its selector and its extra register's value.
fn libpfm(pmu: &str) -> Outcome<Vec<(String, u64, u64)>> {
    let scratch = directory(&[
        ("probe.c", "#include <perfmon/pfmlib.h>\nint main(void) { return pfm_initialize(); }"),
        ("encodings.c", include_str!("encodings.c")),
    ]);
    let compile = |name: &str| {
        let arguments = [&format!("{name}.c"), "-o", name, "-lpfm"];
        Command::new("cc").current_dir(&scratch).args(arguments).output()
    };
    if !compile("probe").is_ok_and(|output| output.status.success()) {
        return Err("cc cannot link with libpfm4; install a C compiler and libpfm4-dev".into());
    }
    let compiled = compile("encodings").unwrap();
    assert!(compiled.status.success(), "{}", String::from_utf8_lossy(&compiled.stderr));

    let program = scratch.path().join("encodings");
    let output = Command::new(program).env("LIBPFM_FORCE_PMU", pmu).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    if output.stdout.is_empty() {
        return Err(format!("this libpfm4 has no PMU called {pmu}; 4.13 has"));
    }
    let hex = |text| u64::from_str_radix(text, 16).unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let words = text.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    Ok(words.map(|w| (w[0].to_owned(), hex(w[1]) & !INTERRUPT, hex(w[2]))).collect())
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
pub fn compare(
    catalog: &Catalog,
    pmu: &str,
    at_least: usize,
    known: known::Disagreements,
) -> Outcome {
    let theirs = libpfm(pmu)?;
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
            let (ours, theirs) = ([ours, event.md.auxiliary], [selector, extra]);
            differences.insert(name, format!("ours {ours:x?}, theirs {theirs:x?}"));
        }
        compared.insert(event.name);
    }
    println!("{pmu}: {} events compared, {} disagree", compared.len(), differences.len());
    differences.retain(|name, _| !known.iter().any(|(_, names)| names.contains(&&**name)));
    assert!(differences.is_empty(), "{pmu} disagrees for no known reason: {differences:#?}");
    assert!(compared.len() >= at_least, "{pmu}: only {} events compared", compared.len());
    Ok(())
}
