//! An event table, and after a NUL a map file that calls it `core.json`.

#![no_main]

use std::sync::LazyLock;

use tempfile::TempDir;

#[path = "../../../crates/pmc-events/tests/damage/checks.rs"]
mod checks;

/// Models that have no large table built in. The input's length chooses one.
const CPUS: [&str; 3] = ["GenuineIntel-6-97", "GenuineIntel-6-17", "AuthenticAMD-25-11"];
const MAP: &[u8] = b".*,v1,core.json,core";

static DIRECTORY: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut files = input.splitn(2, |&byte| byte == 0);
    let (table, map) = (files.next().unwrap_or_default(), files.next().unwrap_or(MAP));
    checks::tables(DIRECTORY.path(), CPUS[input.len() % CPUS.len()], map, table);
});
