//! A log that is cut or changed gives records or an error, and never a panic.

use fastrand::Rng;
use pmclog::{Ending, Problem, Record};

use crate::common::{INITIALIZE, every_kind, read, write};

/// Where each record of [`every_kind`] begins, and where the log ends.
fn boundaries() -> Vec<usize> {
    let mut offsets = vec![0];
    for record in every_kind() {
        offsets.push(offsets[offsets.len() - 1] + record.len());
    }
    offsets
}

#[test]
fn a_log_cut_at_any_byte_gives_its_whole_records_and_says_so() {
    let (log, boundaries) = (write(&every_kind()), boundaries());
    for len in 1..log.len() {
        let whole = boundaries.partition_point(|&offset| offset <= len) - 1;
        let outcome = read(&log[..len]);
        assert_eq!(outcome.records, whole, "cut at {len}");
        match outcome.end {
            Ok(ending) => {
                assert_eq!(boundaries[whole], len);
                assert_eq!(ending == Ending::Clean, every_kind()[whole - 1] == Record::End);
            }
            Err(error) => {
                assert!(matches!(error.problem, Problem::Cut), "cut at {len}: {error}");
                assert_eq!(error.offset, boundaries[whole] as u64);
                assert_ne!(boundaries[whole], len);
            }
        }
    }
}

#[test]
fn a_change_spares_the_records_before_it() {
    let (log, boundaries, mut random) = (write(&every_kind()), boundaries(), Rng::with_seed(1));
    for at in 0..log.len() {
        let before = boundaries.partition_point(|&offset| offset <= at) - 1;
        for round in 0..6 {
            let mut changed = log.clone();
            changed[at] = [0, 0xFF, log[at] ^ 4, random.u8(..)][round.min(3)];
            for _ in 3..round {
                changed[random.usize(at..log.len())] = random.u8(..);
            }
            let outcome = read(&changed);
            assert!(outcome.records >= before, "byte {at}");
            assert!(!outcome.text.contains(|c: char| c.is_control() && c != '\n'), "byte {at}");
            if let Err(error) = outcome.end {
                assert!((boundaries[before]..log.len()).contains(&(error.offset as usize)));
            }
        }
    }
}

#[test]
fn each_kind_of_damage_is_named() {
    let log = write(&[INITIALIZE, Record::MapIn { pid: 1, start: 2, path: b"/ab" }]);
    for (at, byte, reason) in [
        (3, 0, "a record lacks the magic number"),
        (0, 0, "a record has an impossible length"),
        (0, 35, "a record has an impossible length"),
        (0, 24, "a record is too short for its type"),
        (35, b'c', "a path or a name has no end"),
        (2, 16, "a call chain's addresses are not 64 bits wide"),
    ] {
        let mut log = log.clone();
        log[112 + at] = byte;
        let message = read(&log).end.unwrap_err().to_string();
        assert_eq!(message, format!("the log is damaged: {reason} (at byte 112)"));
    }
}
