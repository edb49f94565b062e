//! Our events against what others publish: the vendors' tables, and libpfm4.

#[path = "../common/mod.rs"]
mod common;
mod known;
mod libpfm;
mod metrics;
mod tables;

use std::path::{Path, PathBuf};

use common::*;
use libtest_mimic::{Arguments, Completion, Trial};

/// A test fails by panicking. An error is the reason why it was skipped.
type Outcome<T = ()> = Result<T, String>;

/// The vendors' tables in one layout, if `PMC_TEST_TABLES` says where they are.
fn published(layout: &str) -> Outcome<PathBuf> {
    let root = std::env::var_os("PMC_TEST_TABLES").filter(|root| !root.is_empty());
    let root =
        root.ok_or(format!("PMC_TEST_TABLES does not name a directory with {layout} in it"))?;
    let path = Path::new(&root).join(layout);
    assert!(path.is_dir(), "PMC_TEST_TABLES is set, but {} is not there", path.display());
    Ok(path)
}

fn trial(name: &str, test: impl FnOnce() -> Outcome + Send + 'static) -> Trial {
    Trial::ignorable_test(name, || {
        Ok(test().err().map_or(Completion::Completed, Completion::ignored_with))
    })
}

macro_rules! trials {
    ($($test:path),* $(,)?) => { vec![$(trial(stringify!($test), $test)),*] };
}

fn main() {
    let mut trials = trials![
        tables::every_listed_event_resolves_and_is_found_by_its_code,
        tables::every_core_event_encodes_or_is_refused_alone_with_its_reason,
        tables::intel_tables_give_constraints_and_extra_msrs,
        tables::amd_built_in_events_agree_with_the_tables,
        tables::arm_built_in_events_agree_with_the_tables,
        metrics::every_metric_parses_and_has_the_value_that_python_works_out,
        metrics::each_cpus_metrics_are_found_with_their_tree,
        metrics::events_outside_the_cores_get_their_encodings,
    ];
    for (cpu, layout, pmu, at_least, known) in [
        (CORE_2, None, "core", 25, known::CORE_2),
        (SKYLAKE, None, "skl", 200, known::SKYLAKE),
        (SKYLAKE, Some("intel-perfmon"), "skl", 200, known::SKYLAKE),
        (ICE_LAKE_SERVER, Some("intel-perfmon"), "icx", 200, known::ICE_LAKE_SERVER),
        (SAPPHIRE_RAPIDS, Some("intel-perfmon"), "spr", 200, known::SAPPHIRE_RAPIDS),
        (ZEN_3, Some("pmu-events"), "amd64_fam19h_zen3", 70, known::ZEN_3),
        (ZEN_4, Some("pmu-events"), "amd64_fam19h_zen4", 200, known::ZEN_4),
    ] {
        trials.push(trial(
            &format!("libpfm::{pmu}::{}", layout.unwrap_or("built-in")),
            move || {
                let tables = layout.map(published).transpose()?.into_iter().collect();
                libpfm::compare(&built_in(cpu).with_table_dirs(tables), pmu, at_least, known)
            },
        ));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
