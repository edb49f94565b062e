//! A log, from the reader to every report. The files that it names are looked for in `corpus/root`.

#![no_main]

#[path = "../../../crates/pmc-profile/tests/damage/reports.rs"]
mod reports;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/root");

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    // The reader ignores this byte of padding.
    let view = log.get(4).copied().unwrap_or(0);
    reports::check(log, &mut pmc_profile::Symbols::new(Some(ROOT.into())), view.into());
});
