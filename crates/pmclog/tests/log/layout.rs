//! The bytes of each record. FreeBSD's types, sizes and offsets are those that a C compiler gives
//! for `sys/pmclog.h` of 14.2 on amd64.

use pmc_abi::log::{Branch, CALLCHAIN_DEPTH_MAX, Count, RECORD_MAX};
use pmc_abi::{CounterId, Flags};
use pmclog::Record;

use crate::common::INITIALIZE;

const ID: CounterId = CounterId(0x11);
const PID: i32 = 0x22;
const TID: u32 = 0x33;
const A: u64 = 0x0102_0304_0506_0708;
const B: u64 = 0x1112_1314_1516_1718;

/// Asserts the whole record: `numbers` and `text` at their offsets, and zero everywhere else.
#[track_caller]
fn check(record: Record<'_>, kind: u8, len: u16, numbers: &[(usize, u64)], text: (usize, &str)) {
    let mut expected = vec![0; len.into()];
    let first = 0xEE00_0000 | u64::from(kind) << 16 | u64::from(len);
    for &(offset, number) in [(0, first), (8, B)].iter().chain(numbers) {
        let size = if number >> 32 == 0 { 4 } else { 8 };
        expected[offset..][..size].copy_from_slice(&number.to_le_bytes()[..size]);
    }
    expected[text.0..][..text.1.len()].copy_from_slice(text.1.as_bytes());
    let mut bytes = Vec::new();
    record.write(B, &mut |piece| bytes.extend_from_slice(piece));
    assert_eq!(bytes, expected);
    assert_eq!(record.len(), expected.len());
}

const NONE: (usize, &str) = (0, "");

/// The same for one of our additions, whose `numbers` follow its signature and its tag.
#[track_caller]
fn ours(record: Record<'_>, tag: u64, len: u16, numbers: &[(usize, u64)], text: (usize, &str)) {
    let prefix = [(16, 0x5843_4D50), (24, 0x5843_4D50), (28, tag)];
    check(record, 13, len, &[&prefix, numbers].concat(), text);
}

#[test]
fn records_about_the_log() {
    let fields = [(16, 0x0A00_0000), (20, 0x98), (24, 3_000_000_000), (32, 1_700_000_000), (40, 5)];
    check(INITIALIZE, 3, 112, &fields, (48, "GenuineIntel-6-5E-3"));
    check(Record::CloseLog, 1, 16, &[], NONE);
    check(Record::DropNotify, 2, 16, &[], NONE);
    check(Record::UserData { value: 9 }, 13, 24, &[(16, 9)], NONE);
}

#[test]
fn records_that_say_more_about_samples() {
    let (id, of) = (ID, (32, 0x11));
    ours(Record::Precise { id, exact: true }, 9, 40, &[of, (36, 1)], NONE);
    let branches = &[Branch { from: A, to: B, flags: 1, cycles: 7 }];
    let fields = [of, (36, 1), (40, A), (48, B), (56, 1), (60, 7)];
    ours(Record::Branches { id, branches }, 10, 64, &fields, NONE);
    let counts = &[Count::new(CounterId(0x44), A)];
    ours(Record::Counts { id, counts }, 11, 56, &[of, (36, 1), (40, 0x44), (48, A)], NONE);
    let energy = Record::Energy { id, package: 2, microjoules: [Some(A), None, Some(B)] };
    ours(energy, 12, 64, &[of, (36, 2), (40, A), (48, u64::MAX), (56, B)], NONE);
    ours(Record::Overflows { id, cpu: 3, overflows: A }, 13, 48, &[of, (36, 3), (40, A)], NONE);
    let share = Record::Share { id, enabled_ns: B, running_ns: A };
    ours(share, 14, 56, &[of, (40, B), (48, A)], NONE);
}

#[test]
fn records_about_counters() {
    let (id, pid, tid, flags) = (ID, PID, TID, Flags::CALLCHAIN);
    let fields = [(16, 0x11), (20, 0x1000), (24, 0x80), (32, A)];
    check(Record::Allocate { id, event: 0x1000, flags, period: A }, 5, 40, &fields, NONE);
    let fields = [(16, 0x11), (20, 0x2_0001), (24, 0x80), (28, 1000)];
    check(Record::allocation(id, 0x2_0001, flags, 1000, b"A.B"), 17, 96, &fields, (32, "A.B"));
    let both = [(16, 0x11), (20, 0x22)];
    check(Record::Attach { id, pid, path: b"/a/b" }, 6, 32, &both, (24, "/a/b"));
    check(Record::Detach { id, pid }, 7, 24, &both, NONE);
    let fields = [(16, A), (24, 0x11), (28, 0x22), (32, 0x33)];
    check(Record::ProcCsw { id, pid, tid, value: A }, 8, 40, &fields, NONE);
    check(Record::ProcExit { id, pid, value: A }, 10, 32, &[both[0], both[1], (24, A)], NONE);
    let sample = Record::CallChain { pid, tid, id, cpu: 3, user: true, addresses: &[A, B] };
    let fields = [(16, 0x22), (20, 0x33), (24, 0x11), (28, 0x3_0001), (32, A), (40, B)];
    check(sample, 16, 48, &fields, NONE);
}

#[test]
fn records_about_processes() {
    let (id, pid, tid, path, name) = (ID, PID, TID, &b"/ab"[..], &b"sh"[..]);
    check(Record::MapIn { pid, start: A, path }, 14, 36, &[(16, 0x22), (24, A)], (32, "/ab"));
    check(Record::MapOut { pid, start: A, end: B }, 15, 40, &[(16, 0x22), (24, A), (32, B)], NONE);
    let exec = Record::ProcExec { id, pid, interpreter_base: A, load_bias: B, path };
    check(exec, 9, 44, &[(16, 0x22), (20, 0x11), (24, A), (32, B)], (40, "/ab"));
    check(Record::ProcFork { parent: 1, child: 2 }, 11, 24, &[(16, 1), (20, 2)], NONE);
    check(Record::SysExit { pid }, 12, 24, &[(16, 0x22)], NONE);
    let thread = Record::ThreadCreate { tid, pid, flags: 7, name };
    check(thread, 18, 52, &[(16, 0x33), (20, 0x22), (24, 7)], (32, "sh"));
    check(Record::ThreadExit { tid }, 19, 24, &[(16, 0x33)], NONE);
    check(Record::ProcCreate { pid, flags: 7, name }, 20, 44, &[(16, 0x22), (20, 7)], (24, "sh"));
}

#[test]
fn additions_are_as_the_manual_says() {
    let (id, pid) = (ID, PID);
    ours(Record::Format { version: 1 }, 1, 36, &[(32, 1)], NONE);
    ours(Record::EventName { id, name: b"ab" }, 2, 40, &[(32, 0x11)], (36, "ab"));
    let detail = Record::MappingDetail { pid, start: A, length: B, file_offset: 5, build_id: b"x" };
    ours(detail, 3, 68, &[(32, 0x22), (36, 1), (40, A), (48, B), (56, 5)], (64, "x"));
    ours(Record::Lost { id, cpu: 2, samples: A }, 4, 48, &[(32, 0x11), (36, 2), (40, A)], NONE);
    ours(Record::LostRecords { records: A }, 5, 40, &[(32, A)], NONE);
    ours(Record::Throttled { id, times: A }, 6, 48, &[(32, 0x11), (40, A)], NONE);
    let totals = Record::Totals { id, events: A, samples_taken: B, samples_lost: 5 };
    ours(totals, 7, 64, &[(32, 0x11), (40, A), (48, B), (56, 5)], NONE);
    ours(Record::End, 8, 32, &[], NONE);
}

#[test]
fn limits_are_freebsds() {
    assert_eq!((RECORD_MAX, CALLCHAIN_DEPTH_MAX), (4128, 512));
}
