//! Logs from other writers: earlier and later releases, and FreeBSD's kernel.

use std::io::{self, Read};

use pmc_abi::Flags;
use pmclog::{Ending, Problem, Reader, Record};

use crate::common::{INITIALIZE, SOFT, assert_holds, every_kind, read, write};
use crate::stored::VERSION_1;

/// A log of INITIALIZE and one record, whose header has the padding that FreeBSD leaves.
fn log_with(kind: u8, body: &[&[u8]]) -> Vec<u8> {
    let body = body.concat();
    let len = u16::try_from(16 + body.len()).unwrap().to_le_bytes();
    [&write(&[INITIALIZE])[..], &len, &[kind, 0xEE], &[0xDE; 12], &body].concat()
}

#[test]
fn the_kernels_dynamic_allocation_has_its_name_later() {
    for period in [0, 65, 1000, 65_536, 0x4142_4344, 1 << 40] {
        let mut name = [0; 56];
        name[..10].copy_from_slice(b"CLOCK.PROF");
        let start = [SOFT.0, 0x2_0001, 0x80, 0].map(u32::to_le_bytes).concat();
        let log = log_with(17, &[&start, &u64::to_le_bytes(period), &name]);
        let expected = Record::allocation(SOFT, 0x2_0001, Flags::CALLCHAIN, period, b"CLOCK.PROF");
        assert_holds(&log, &[INITIALIZE, expected]);
    }
}

#[test]
fn a_vendor_event_of_freebsds_is_labelled_by_class_and_number() {
    let fields = [0x0010_0711, 0x1000, 0x280, 0, 1000, 0].map(u32::to_le_bytes).concat();
    let text = read(&log_with(5, &[&fields])).text;
    assert!(text.ends_with("allocate  0x100711 \"IAP:0x1000\" 0x280\n"), "{text}");
}

#[test]
fn padding_is_ignored() {
    let log = log_with(14, &[&[7, 0, 0, 0], &[0xDE; 4], &[0; 8], b"/bin\0\xDE\xDE\xDE"]);
    assert_holds(&log, &[INITIALIZE, Record::MapIn { pid: 7, start: 0, path: b"/bin" }]);
    let log = log_with(13, &[b"PMCX", b"PMCX"]);
    assert_holds(&log, &[INITIALIZE, Record::UserData { value: 0x5843_4D50 }]);
}

#[test]
fn what_later_releases_add_is_skipped() {
    let next = Record::SysExit { pid: 1 };
    let unknown_tag = log_with(13, &[b"PMCX\0\0\0\0PMCX", &[99, 0, 0, 0], &[1; 40]]);
    for log in [log_with(21, &[&[1; 65_000]]), unknown_tag] {
        assert_holds(&[log, write(&[next])].concat(), &[INITIALIZE, next]);
    }
    let new_field = log_with(13, &[b"PMCX\0\0\0\0PMCX", &[8, 0, 0, 0], &[1; 8]]);
    assert_holds(&new_field, &[INITIALIZE, Record::End]);
}

#[test]
fn other_versions_are_refused_by_name() {
    let refusal = |log: &[u8]| read(log).end.unwrap_err().to_string();
    let mut log = write(&[INITIALIZE]);
    log[18] = 1;
    assert!(read(&log).end.is_ok(), "a minor version is not refused");
    log[19] = 9;
    assert_eq!(
        refusal(&log),
        "the log has pmclog version 9, and only version 10 can be read (at byte 0)"
    );
    assert_eq!(
        refusal(&write(&[INITIALIZE, Record::Format { version: 2 }])),
        "the log has format version 2, and this release reads up to 1 (at byte 112)"
    );
    assert!(refusal(b"#!/bin/sh\n").starts_with("not a pmcstat log"));
    assert!(refusal(b"").starts_with("the log is empty"));
}

#[test]
fn the_ending_tells_whether_a_log_is_whole() {
    use Record::{CloseLog, DropNotify, End};
    let format = Record::Format { version: 1 };
    for (records, ending) in [
        (&[INITIALIZE][..], Ending::Stock { closed: false }),
        (&[INITIALIZE, CloseLog], Ending::Stock { closed: true }),
        (&[INITIALIZE, format], Ending::Unfinished),
        (&[INITIALIZE, format, CloseLog], Ending::Unfinished),
        (&[INITIALIZE, format, End, DropNotify], Ending::Unfinished),
        (&[INITIALIZE, format, End, CloseLog], Ending::Clean),
        (&[INITIALIZE, format, End, CloseLog, CloseLog], Ending::Clean),
    ] {
        assert_eq!(read(&write(records)).end.unwrap(), ending, "{records:?}");
    }
}

/// Gives a byte at a time, and fails where a pipe would wait.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        buffer[0] = *self.0.split_off_first().ok_or(io::ErrorKind::TimedOut)?;
        Ok(1)
    }
}

#[test]
fn a_stream_is_read_as_it_comes_and_not_past_its_close() {
    let mut reader = Reader::new(Trickle(VERSION_1));
    for record in every_kind() {
        assert_eq!(reader.next_record().unwrap().unwrap().2, record);
    }
    assert_eq!(reader.next_record().unwrap(), None);

    let mut reader = Reader::new(Trickle(&VERSION_1[..120]));
    assert_eq!(reader.next_record().unwrap().unwrap().2, INITIALIZE);
    let error = reader.next_record().unwrap_err();
    assert!(matches!((error.offset, error.problem), (112, Problem::Io(_))));
}

#[test]
fn a_record_may_have_65_532_bytes_and_no_more() {
    let of_length = |len: usize| read(&log_with(13, &[&vec![0; len - 16]]));
    assert_eq!(of_length(65_532).records, 2);
    let refusal = of_length(65_533).end.unwrap_err().to_string();
    assert_eq!(refusal, "the log is damaged: a record has an impossible length (at byte 112)");
}

#[test]
fn a_call_chain_may_have_512_addresses_and_no_more() {
    let of_depth = |depth: usize| read(&log_with(16, &[&[0; 16], &vec![1; 8 * depth]]));
    assert_eq!(of_depth(512).text.matches(" 0x101010101010101\n").count(), 512);
    assert_eq!(
        of_depth(513).end.unwrap_err().to_string(),
        "the log is damaged: a call chain has more than 512 addresses (at byte 112)"
    );
}
