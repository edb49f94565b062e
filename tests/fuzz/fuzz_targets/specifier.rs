//! An event specifier, a list of them, or a CPU id. The first byte chooses the CPU.

#![no_main]

use std::sync::LazyLock;

use pmc_events::Catalog;

#[path = "../../../crates/pmc-events/tests/damage/checks.rs"]
mod checks;

static CATALOGS: LazyLock<Vec<Catalog>> = LazyLock::new(checks::catalogs);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [cpu, text @ ..] = input {
        let catalog = &CATALOGS[usize::from(*cpu) % CATALOGS.len()];
        checks::specifier(catalog, &String::from_utf8_lossy(text));
    }
});
