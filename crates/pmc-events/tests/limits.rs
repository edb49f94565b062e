//! Each limit of `docs/events.md`: input at the limit is read, and one past it is refused.

mod common;

use common::*;

const MAP: &str = "GenuineIntel-6-8F,V1,core,core\n";
const TABLE: &str = r#"[{"EventName": "ONE", "EventCode": "0x11"}]"#;

/// Checks the `files` of size `limit`, which have the event `ONE`, and those of the next size.
#[track_caller]
fn assert_limit(limit: usize, words: &str, files: impl Fn(usize) -> Vec<(String, String)>) {
    let [at, past] = [limit, limit + 1].map(|size| {
        let files = files(size);
        let files = files.iter().map(|(name, text)| (&**name, &**text));
        directory(&[("mapfile.csv", MAP)].into_iter().chain(files).collect::<Vec<_>>())
    });
    assert_eq!(bits(&with_tables(SAPPHIRE_RAPIDS, &at), "one"), 0x11);
    let message = refusal(&with_tables(SAPPHIRE_RAPIDS, &past), "one");
    assert!(message.contains(words), "{message}");
}

fn padded(text: &str, len: usize) -> String {
    text.to_owned() + &" ".repeat(len - text.len())
}

/// `TABLE`, and then a file for each of `others`.
fn with_others(others: impl IntoIterator<Item = String>) -> Vec<(String, String)> {
    let texts = [TABLE.to_owned()].into_iter().chain(others);
    texts.enumerate().map(|(n, text)| (format!("core/{n:03}.json"), text)).collect()
}

#[test]
fn a_specifier_has_512_bytes() {
    let catalog = built_in(SAPPHIRE_RAPIDS);
    assert_eq!(bits(&catalog, &padded("event=0x11", 512)), 0x11);
    assert_eq!(refusal(&catalog, &padded("event=0x11", 513)), "a specifier has at most 512 bytes");
}

#[test]
fn a_map_has_1_mib() {
    assert_limit(1 << 20, "mapfile.csv: larger than the limit of 1 MiB", |size| {
        [with_others([]), vec![("mapfile.csv".into(), padded(MAP, size))]].concat()
    });
}

#[test]
fn a_cpus_tables_have_16_mib_in_all() {
    assert_limit(16 << 20, "001.json: larger than the limit of 16 MiB", |size| {
        with_others([padded("[]", size - TABLE.len())])
    });
}

#[test]
fn a_cpus_tables_have_256_files() {
    assert_limit(256, "256.json: past the limit of 256 files", |count| {
        with_others(vec!["[]".to_owned(); count - 1])
    });
}

#[test]
fn a_table_has_8_kinds_of_core() {
    assert_limit(8, "009.json: field Unit: past the limit of 8 kinds", |count| {
        with_others(
            (0..count).map(|n| TABLE.replace("ONE\"", &format!("TWO\", \"Unit\": \"cpu_{n}\""))),
        )
    });
}

#[test]
fn a_name_in_a_table_has_512_bytes() {
    let names = [512, 513].map(|size| "x".repeat(size));
    let files = with_others(names.iter().map(|name| TABLE.replace("ONE", name)));
    let files = files.iter().map(|(name, text)| (&**name, &**text));
    let tables = directory(&files.chain([("mapfile.csv", MAP)]).collect::<Vec<_>>());
    let listed = with_tables(SAPPHIRE_RAPIDS, &tables).list(pmc_abi::Class::IAP);
    assert_eq!(names.map(|name| listed.iter().any(|event| event.name == name)), [true, false]);
}
