//! The names and figures of a log's counters.

use pmc_abi::Flags;
use pmclog::{Record, Totals};

use crate::common::{IAP, INITIALIZE, SOFT, TSC, every_kind, read, write};

const SAMPLE: Record<'static> =
    Record::CallChain { pid: 1, tid: 2, id: SOFT, cpu: 0, user: true, addresses: &[1] };

/// Each counter's name, samples logged and samples lost.
#[track_caller]
fn assert_figures(records: &[Record<'_>], expected: &[(&str, u64, u64)]) {
    let summary = read(&write(&[&[INITIALIZE], records].concat())).summary;
    let figures = summary.counters().iter().map(|c| (&*c.name, c.samples_logged, c.samples_lost));
    assert_eq!(figures.collect::<Vec<_>>(), expected);
}

#[test]
fn each_counter_has_its_best_name_and_its_figures() {
    let expected = [("PAGE_FAULT.ALL", 1, 2), ("inst_retired.any_p,usr", 1, 0), ("TSC", 0, 0)];
    assert_figures(&every_kind()[1..], &expected);
    let summary = read(&write(&every_kind())).summary;
    let [soft, iap, tsc] = [SOFT, IAP, TSC].map(|id| summary.counter(id).unwrap());
    assert_eq!(soft.totals, Some(Totals { events: 3456, samples_taken: 3, samples_lost: 2 }));
    assert_eq!((iap.period, iap.throttled, tsc.totals), (65_536, 4, None));
    assert_eq!(summary.records_lost(), 3);
}

#[test]
fn an_id_given_out_again_is_another_counter() {
    let a = Record::allocation(SOFT, 1, Flags::empty(), 1, b"a");
    let b = Record::allocation(SOFT, 2, Flags::empty(), 1, b"b");
    let totals = Record::Totals { id: SOFT, events: 1, samples_taken: 1, samples_lost: 0 };
    assert_figures(
        &[a, SAMPLE, a, SAMPLE, b, SAMPLE, totals, b],
        &[("a", 2, 0), ("b", 1, 0), ("b", 0, 0)],
    );
}

#[test]
fn losses_add_up_and_totals_cover_those_never_reported() {
    let lost = |samples| Record::Lost { id: SOFT, cpu: 0, samples };
    let totals = Record::Totals { id: SOFT, events: 9, samples_taken: 9, samples_lost: 9 };
    let name = "unknown:0xfff20f00";
    assert_figures(&[lost(2), lost(3)], &[(name, 0, 5)]);
    assert_figures(&[lost(2), totals], &[(name, 0, 9)]);
    assert_figures(&[lost(u64::MAX), lost(3)], &[(name, 0, u64::MAX)]);
}

#[test]
fn names_and_paths_stay_text() {
    let raw = ["é\x1b[2J\n\u{9b}\u{202e}\"\\".as_bytes(), b"\xFF"].concat();
    let shown = r#"é\x1b[2J\x0a\xc2\x9b\xe2\x80\xae\"\\\xff"#;
    assert_figures(&[Record::EventName { id: SOFT, name: &raw }], &[(shown, 0, 0)]);
    let text = read(&write(&[INITIALIZE, Record::MapIn { pid: 1, start: 0, path: &raw }])).text;
    assert_eq!(text.lines().nth(1).unwrap(), format!("map-in    1 0x0 \"{shown}\""));
}
