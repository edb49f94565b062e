//! What FreeBSD's main branch writes: the header of `pmc record`, call chains of several parts,
//! and new numbers. `data/pmc-record.pmclog` is made up, in the layouts of that branch's headers.

use pmc_abi::{Class, CounterId, CpuType, Flags, Mode};
use pmclog::{Ending, Problem, Reader, Record, Summary};

use crate::common::{IAP, INITIALIZE, assert_holds, read, write};

const LOG: &[u8] = include_bytes!("../data/pmc-record.pmclog");
/// Where its first record begins.
const RECORDS: usize = 240;

/// A log with one call chain that has the flag for several parts, and these words.
fn multipart(addresses: &[u64]) -> Vec<u8> {
    let sample = Record::CallChain { pid: 1, tid: 2, id: IAP, cpu: 0, user: true, addresses };
    let mut log = write(&[INITIALIZE, sample]);
    log[INITIALIZE.len() + 28] |= 2;
    log
}

#[test]
fn a_log_of_pmc_record_is_read_with_its_parts_apart_from_its_addresses() {
    let outcome = read(LOG);
    assert_eq!(outcome.end.unwrap(), Ending::Stock { closed: true });
    let expected = r#"initlog 0xa030000 "AMD_K8"
        allocate 0x317 "IBS.FETCH" 0x80
        allocate 0x100318 "IBS.OP" 0x80
        exec 0xffffffff 70 0x0 0x400000 "/bin/work"
        callchain 70 0x317 0 2 u ... 0x402008 ... 0x406015
        ibs-fetch 0x317 4 ... 0x7001000001000 ... 0x0 ... 0x406030 ... 0x1234030
        callchain 70 0x100318 1 1 u ... 0x406020
        ibs-op 0x100318 8 ... 0x61000 ... 0x402040 ... 0x2000000000 ... 0x0 ... 0x60001
            ... 0x7fffffffe000 ... 0x5678000 ... 0x0
        part 0x100318 1 9 ... 0x402050"#;
    assert!(outcome.text.split_whitespace().eq(expected.split_whitespace()), "{}", outcome.text);
    assert_eq!(Reader::new(LOG).next_record().unwrap().unwrap().0, RECORDS as u64);
    assert_eq!(read(&LOG[RECORDS..]).text, outcome.text);
}

#[test]
fn a_chain_may_have_four_parts_and_no_address() {
    let sample = Record::CallChain { pid: 1, tid: 2, id: IAP, cpu: 0, user: true, addresses: &[] };
    let part = |kind, words| Record::Part { id: IAP, kind, words };
    let parts = [part(2, &[5]), part(3, &[]), part(2, &[6, 7]), part(0xFF, &[8])];
    let log = multipart(&[u64::from_le_bytes([2, 1, 3, 0, 2, 2, 0xFF, 1]), 5, 6, 7, 8]);
    assert_holds(&log, &[&[INITIALIZE, sample], &parts[..]].concat());
}

#[test]
fn parts_that_overrun_their_record_are_damage() {
    let outcome = read(&multipart(&[u64::from_le_bytes([3, 3, 1, 0, 0, 0, 0, 0]), 5, 6]));
    let message = "the log is damaged: a call chain is too short for its parts (at byte 112)";
    assert_eq!((outcome.records, &*outcome.end.unwrap_err().to_string()), (1, message));
}

#[test]
fn a_header_that_cannot_be_read_is_named() {
    for (at, byte, words) in [
        (4, 1, "has version 1, and only version 0 can be read (at byte 0)"),
        (6, 5, "from a 32-bit machine"),
        (11, 0xFF, "cut short inside a record (at byte 8)"),
        (RECORDS + 2, 5, "does not begin with an INITIALIZE record (at byte 240)"),
    ] {
        let mut log = LOG.to_vec();
        log[at] = byte;
        let message = read(&log).end.unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_cut_or_a_change_at_any_byte_gives_records_or_an_error() {
    for at in 1..LOG.len() {
        match read(&LOG[..at]).end {
            Ok(ending) => {
                assert!(at > RECORDS && ending == Ending::Stock { closed: false }, "{at}")
            }
            Err(error) => assert!(matches!(error.problem, Problem::Cut), "{at}: {error}"),
        }
        for byte in [0, 0xFF, LOG[at] ^ 1, LOG[at] ^ 2] {
            let mut changed = LOG.to_vec();
            changed[at] = byte;
            let error = read(&changed).end.err();
            assert!(error.is_none_or(|error| error.offset <= LOG.len() as u64), "{at}");
        }
    }
}

#[test]
fn new_cpu_types_classes_and_events_have_names() {
    let types = (0xA0..=0xA4).map(|number| CpuType(number).to_string().replace("INTEL_", ""));
    let expected = "EMERALD_RAPIDS ALDERLAKEN GRANITE_RAPIDS METEOR_LAKE SAPPHIRE_RAPIDS";
    assert_eq!(types.collect::<Vec<_>>().join(" "), expected);
    for (class, event, flags, name) in [
        (0x03, 0x2002, Flags::empty(), "IBS:0x2002"),
        (0x19, 0x14702, Flags::empty(), "ENERGY.DRAM"),
        (0x19, 0x14703, Flags::empty(), "RAPL:0x14703"),
        (0x1A, 0x14801, Flags::empty(), "APERF"),
        (0x1A, 0x14803, Flags::empty(), "PERF:0x14803"),
        (0x07, 0x2000, Flags::EV_PMU, "IAP:0x2000"),
    ] {
        let id = CounterId::new(0, Mode::SystemCounting, Class(class), 20);
        let mut summary = Summary::default();
        summary.add(&Record::Allocate { id, event, flags, period: 0 });
        assert_eq!(summary.counters()[0].name, name);
    }
}
