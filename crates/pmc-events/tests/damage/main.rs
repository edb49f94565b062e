//! Any specifier gives an event or a message, and any table gives events or its fault.

mod checks;

use fastrand::Rng;
use tempfile::TempDir;

const MAP: &str = "Family-model,Version,Filename,EventType,Core Type
GenuineIntel-6-97,V1,/core.json,hybridcore,0x20
GenuineIntel-6-(97|9A),V1,/core.json,hybridcore,0x40
AuthenticAMD-25-[[:xdigit:]]+,v1,core.json,core
0x00000000410fd0c0,v1,core.json,core";

const TABLE: &str = r#"{"Events": [
  {"EventName": "LOW", "EventCode": "0x11", "UMask": "0x01", "Counter": "0,1,2,31", "Invert": 1},
  {"EventName": "OCR:a=b", "EventCode": "0x2a,0x2b", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x4"},
  {"EventName": "SLOTS", "EventCode": "0", "UMask": "0x04", "Counter": "Fixed counter 3"},
  {"EventName": "BIG", "EventCode": "0xcd", "Unit": "cpu_core", "CounterMask": "255", "PEBS": "2"}
]}"#;

/// What the grammars are made of, and the numbers at their edges.
const PIECES: &str = ", : = - . \" [ { \0 é \n 0 1 32 64 255 256 0xFFF 18446744073709551615 \
    null r iaf- k8- ,usr ,edge ,cmask= ,umask= ,anythread ,precise :p event=";

/// `text` with a few bytes replaced by [`PIECES`].
fn changed(text: &str, random: &mut Rng) -> Vec<u8> {
    let (mut bytes, pieces) = (text.as_bytes().to_vec(), PIECES.split(' ').collect::<Vec<_>>());
    for _ in 0..random.usize(1..3) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..3));
        bytes.splice(start..end, random.choice(&pieces).unwrap().bytes());
    }
    bytes
}

#[test]
fn a_changed_specifier_gives_an_event_or_a_message() {
    let (mut random, mut outcomes) = (Rng::with_seed(1), [0; 2]);
    for catalog in checks::catalogs() {
        for text in ["cycles", "page-faults,os", "instructions", "event=0xD1,umask=1", "r01c2:k"] {
            for round in 0..40 {
                let qualifier = random.choice(["usr", "OS", "edge", "cmask=0xFF", "pc"]).unwrap();
                let text = format!("{text},{qualifier}");
                let text = if round < 8 { text.into_bytes() } else { changed(&text, &mut random) };
                let is_event = checks::specifier(&catalog, &String::from_utf8_lossy(&text));
                outcomes[usize::from(is_event)] += 1;
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 20), "{outcomes:?}");
}

#[test]
fn a_changed_table_gives_its_events_or_its_fault() {
    let (mut random, mut outcomes, directory) =
        (Rng::with_seed(1), [0; 2], TempDir::new().unwrap());
    for cpu in ["GenuineIntel-6-97", "AuthenticAMD-25-11", "0x410fd0c0"] {
        let read = |map: &[u8], table: &[u8]| checks::tables(directory.path(), cpu, map, table);
        assert!(read(MAP.as_bytes(), TABLE.as_bytes()) > read(MAP.as_bytes(), b"[]"));
        for _ in 0..300 {
            let (map, table) = (changed(MAP, &mut random), changed(TABLE, &mut random));
            for events in [read(&map, TABLE.as_bytes()), read(MAP.as_bytes(), &table)] {
                outcomes[usize::from(events.is_some())] += 1;
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}
