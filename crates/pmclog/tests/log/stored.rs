//! The logs of `tests/data`, which every release must read. Never write one again: add another.

use std::collections::BTreeSet;

use pmc_abi::log::wire::{Kind, SIGNATURE, Tag};
use pmc_abi::log::{Branch, Cause, Count, FORMAT_VERSION, NO_COUNTER, Registers};
use pmc_abi::{CounterId, Flags};
use pmclog::{Ending, Reader, Record};

use crate::common::{IAP, INITIALIZE, assert_holds, every_kind, read, write};

pub const VERSION_1: &[u8] = include_bytes!("../data/version-1.pmclog");
const PAYLOADS: &[u8] = include_bytes!("../data/version-1-payloads.pmclog");
const PARTS: &[u8] = include_bytes!("../data/version-1-parts.pmclog");
const GAPS: &[u8] = include_bytes!("../data/version-1-gaps.pmclog");

const NAMES: &[u8] = include_bytes!("../data/version-1-names.pmclog");

/// The records of `data/version-1-names.pmclog`: a copy of a stack, a wait, and the names of a file and
/// of generated code.
fn names() -> Vec<Record<'static>> {
    const WAITS: CounterId = CounterId(0xFFF2_0F01);
    const FILE: &[u8] = b"\x0a\x09/bin/gone\x12\x01\x07\x18\x01\x2a\x0a\x0a\x05\x18\x80\x20\x08\x00\x18\x80\x20\
        \x32\x0c\x08\x10\x10\x40\x1a\x06packed\x3a\x08\x08\x1f\x12\x04\x10\x01\x18\x07\x3a\x08\x08\x20\x12\x04\x10\x01\x18\x07\x42\x06gone.c";
    const GENERATED: &[u8] = b"\x0a\x05[jit]\x12\x04\0\0\0\0\x32\x0c\x08\x50\x10\x60\x1a\x06jitted";
    let (pid, tid, start) = (70, 71, 0x40_0000);
    let sample = |id, addresses| Record::CallChain { pid, tid, id, cpu: 0, user: true, addresses };
    let registers = Registers { pc: 0x58, sp: 0x7000, fp: 0x7010, link: 0 };
    vec![
        INITIALIZE,
        Record::Format { version: 1 },
        Record::allocation(IAP, 1, Flags::CALLCHAIN | Flags::USER_STACK, 1000, b"CLOCK.PROF"),
        Record::allocation(WAITS, 2, Flags::CALLCHAIN | Flags::OFF_CPU, 1, b"CLOCK.HARD"),
        Record::MapIn { pid, start, path: b"/bin/gone" },
        Record::MappingDetail { pid, start, length: 0x1000, file_offset: 0, build_id: b"\x07" },
        Record::Generated { pid },
        sample(IAP, &[0x58, 0x40_0020]),
        Record::UserStack { id: IAP, registers, bytes: b"01234567" },
        sample(WAITS, &[0x40_0020]),
        Record::Gap { id: WAITS, cause: Cause::EARLIER_WAITS, figure: 0 },
        Record::Resumed { id: WAITS, tid },
        Record::Names { is_last: false, bytes: &FILE[..9] },
        Record::Names { is_last: true, bytes: &FILE[9..] },
        Record::Names { is_last: true, bytes: GENERATED },
        Record::End,
        Record::CloseLog,
    ]
}

/// The records of `data/version-1-gaps.pmclog`.
fn gaps() -> Vec<Record<'static>> {
    let (format, depth) = (Record::Format { version: 1 }, Record::Depth { addresses: 127 });
    let gap = Record::Gap { id: IAP, cause: Cause::UNFINISHED, figure: 600 };
    vec![INITIALIZE, format, depth, gap, Record::End, Record::CloseLog]
}

/// The records of `data/version-1-parts.pmclog`.
fn parts() -> Vec<Record<'static>> {
    vec![
        INITIALIZE,
        Record::Format { version: 1 },
        Record::CallChain {
            pid: 70,
            tid: 71,
            id: IAP,
            cpu: 0,
            user: true,
            addresses: &[0x40_2008],
        },
        Record::Part { id: IAP, kind: 3, words: &[0x6_1000, 0x40_2040] },
        Record::End,
        Record::CloseLog,
    ]
}

/// The records of `data/version-1-payloads.pmclog`: those that go with samples, or stand in for them.
fn payloads() -> Vec<Record<'static>> {
    const MEMBER: CounterId = CounterId(0x0011_0712);
    const SILENT: CounterId = CounterId(0x0010_0713);
    const LOOP: Branch = Branch { from: 0x40_2040, to: 0x40_2000, flags: 0, cycles: 12 };
    const CALL: Branch =
        Branch { from: 0x40_6010, to: 0x40_2000, flags: Branch::MISPREDICTED, cycles: 0 };
    const COUNTS: [[Count; 1]; 2] = [[Count::new(MEMBER, 3000)], [Count::new(MEMBER, 500)]];
    let (id, pid, path, start) = (IAP, 70, b"/bin/work", 0x40_0000);
    let sample =
        |cpu, addresses| Record::CallChain { pid, tid: 71, id, cpu, user: true, addresses };
    let allocation =
        |id, event, flags, name| Record::allocation(id, event, Flags::EV_PMU | flags, 1000, name);
    vec![
        INITIALIZE,
        Record::Format { version: 1 },
        allocation(id, 1, Flags::CALLCHAIN, &b"CPU_CLK_UNHALTED.THREAD_P"[..]),
        Record::Precise { id, exact: false },
        allocation(MEMBER, 2, Flags::empty(), b"INST_RETIRED.ANY"),
        allocation(SILENT, 3, Flags::OVERFLOWS_ONLY, b"L1D.REPLACEMENT"),
        Record::Precise { id: SILENT, exact: true },
        Record::ProcExec { id: NO_COUNTER, pid, interpreter_base: 0, load_bias: start, path },
        Record::MapIn { pid, start, path },
        Record::MappingDetail {
            pid,
            start,
            length: 0xA000,
            file_offset: 0,
            build_id: b"\x01\0\xab",
        },
        sample(0, &[0x40_2008, 0x40_6015]),
        Record::Branches { id, branches: &[LOOP, CALL] },
        Record::Counts { id, counts: &COUNTS[0] },
        Record::Energy { id, package: 0, microjoules: [Some(1_500_000), Some(900_000), None] },
        sample(3, &[0x40_6020]),
        Record::Branches { id, branches: &[LOOP] },
        Record::Counts { id, counts: &COUNTS[1] },
        Record::Energy { id, package: 1, microjoules: [Some(500_000), Some(0), Some(70)] },
        Record::Share { id, enabled_ns: 400, running_ns: 100 },
        Record::Totals { id, events: 2345, samples_taken: 2, samples_lost: 0 },
        Record::Overflows { id: SILENT, cpu: 0, overflows: 17 },
        Record::Overflows { id: SILENT, cpu: 3, overflows: 1 << 40 },
        Record::End,
        Record::CloseLog,
    ]
}

#[test]
fn each_opens_whole() {
    for (log, records, text) in [
        (VERSION_1, every_kind(), include_str!("../data/version-1.txt")),
        (PAYLOADS, payloads(), include_str!("../data/version-1-payloads.txt")),
        (PARTS, parts(), include_str!("../data/version-1-parts.txt")),
        (NAMES, names(), include_str!("../data/version-1-names.txt")),
        (GAPS, gaps(), include_str!("../data/version-1-gaps.txt")),
    ] {
        assert_holds(log, &records);
        assert_holds(&write(&records), &records);
        let outcome = read(log);
        assert_eq!(outcome.end.unwrap(), Ending::Clean);
        // The text files have no trailing blanks, where a line with no fields does.
        let lines: Vec<_> = outcome.text.lines().map(str::trim_end).collect();
        assert_eq!(lines, text.lines().collect::<Vec<_>>());
    }
    assert!(read(VERSION_1).text.contains("\ndrop      \n"));
}

/// This fails for a new version, type or tag, until a log with it is stored.
#[test]
fn together_they_hold_every_version_type_and_tag() {
    let [mut versions, mut kinds, mut tags] = [const { BTreeSet::new() }; 3];
    for log in [VERSION_1, PAYLOADS, PARTS, GAPS, NAMES] {
        let mut reader = Reader::new(log);
        while let Some((offset, _, record)) = reader.next_record().unwrap() {
            let bytes = &log[offset as usize..][..record.len()];
            kinds.insert(u32::from(bytes[2]));
            if let Some(tail) = bytes.get(24..).and_then(|tail| tail.strip_prefix(&SIGNATURE)) {
                tags.insert(u32::from(tail[0]));
            }
            if let Record::Format { version } = record {
                versions.insert(version);
            }
        }
    }
    assert_eq!(versions, (1..=FORMAT_VERSION).collect());
    assert_eq!(kinds, (0..=255).filter(|&n| Kind::from_raw(n).is_some()).map(u32::from).collect());
    assert_eq!(tags, (0..=255).filter(|&n| Tag::from_raw(n).is_some()).collect());
}
