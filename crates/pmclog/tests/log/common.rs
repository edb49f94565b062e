//! A log with every kind of record, and ways to write and read one.

use pmc_abi::log::{KERNEL_PID, NO_COUNTER};
use pmc_abi::{CounterId, CpuType, EVENT_TSC, Flags, VERSION};
use pmclog::{Ending, Error, Reader, Record, Summary, Writer};

/// A software event's counter.
pub const SOFT: CounterId = CounterId(0xFFF2_0F00);
/// A vendor event's counter.
pub const IAP: CounterId = CounterId(0x0010_0711);
/// The TSC's counter.
pub const TSC: CounterId = CounterId(0x0001_0010);

pub const INITIALIZE: Record<'static> = Record::Initialize {
    version: VERSION,
    cpu_type: CpuType(0x98),
    tsc_frequency: 3_000_000_000,
    seconds: 1_700_000_000,
    nanoseconds: 5,
    cpuid: b"GenuineIntel-6-5E-3",
};

/// The records of `data/version-1.pmclog`, which has every kind that the first release wrote.
pub fn every_kind() -> Vec<Record<'static>> {
    let (pid, tid) = (70, 100_070);
    let vendor = Flags::EV_PMU | Flags::CALLCHAIN;
    let (start, length) = (0x8_0008_0000, 0x13_c000);
    vec![
        INITIALIZE,
        Record::Format { version: 1 },
        Record::allocation(SOFT, 0x2_0003, Flags::CALLCHAIN, 1000, b"PAGE_FAULT.ALL"),
        Record::allocation(IAP, 0xDEAD_BEEF, vendor, 65_536, b"inst_retired.any_p"),
        Record::EventName { id: IAP, name: b"inst_retired.any_p,usr" },
        Record::Allocate { id: TSC, event: EVENT_TSC, flags: Flags::empty(), period: 0 },
        Record::MapIn { pid: KERNEL_PID, start: 0xFFFF_FFFF_8020_0000, path: b"kernel" },
        Record::Attach { id: SOFT, pid, path: b"/usr/bin/env" },
        Record::ProcCreate { pid, flags: 0x1000_4002, name: b"env" },
        Record::ThreadCreate { tid, pid, flags: 0x1000_4002, name: b"main" },
        Record::ProcExec {
            id: NO_COUNTER,
            pid,
            interpreter_base: 0x7_0000_0000,
            load_bias: 0x100_0000,
            path: b"/bin/sh",
        },
        Record::MapIn { pid, start, path: b"/lib/libc.so.7" },
        Record::MappingDetail {
            pid,
            start,
            length,
            file_offset: 0x7_f000,
            build_id: b"\x01\0\xab",
        },
        Record::CallChain {
            pid,
            tid,
            id: SOFT,
            cpu: 0,
            user: true,
            addresses: &[0x8_0010_c990, 0x100_d770, 0x101_a880],
        },
        Record::CallChain { pid, tid, id: IAP, cpu: 1, user: false, addresses: &[!0x7F00_0000] },
        Record::ProcCsw { id: SOFT, pid, tid, value: 1 << 40 },
        Record::ProcFork { parent: pid, child: 71 },
        Record::MapOut { pid, start, end: start + length },
        Record::UserData { value: 0xC0FFEE },
        Record::DropNotify,
        Record::Lost { id: SOFT, cpu: 1, samples: 2 },
        Record::LostRecords { records: 3 },
        Record::Throttled { id: IAP, times: 4 },
        Record::ThreadExit { tid },
        Record::ProcExit { id: SOFT, pid, value: 3456 },
        Record::SysExit { pid: 71 },
        Record::Detach { id: SOFT, pid },
        Record::Totals { id: SOFT, events: 3456, samples_taken: 3, samples_lost: 2 },
        Record::End,
        Record::CloseLog,
    ]
}

/// A log of `records`, each with its index as its time stamp.
pub fn write(records: &[Record<'_>]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new());
    for (tsc, record) in (0..).zip(records) {
        writer.write(tsc, record).unwrap();
    }
    writer.into_inner()
}

/// All that a log gave.
pub struct Outcome {
    pub records: usize,
    pub text: String,
    pub summary: Summary,
    pub end: Result<Ending, Error>,
}

/// Reads, sums up and prints a log.
pub fn read(log: &[u8]) -> Outcome {
    let mut reader = Reader::new(log);
    let (mut records, mut text, mut summary) = (0, Vec::new(), Summary::default());
    let end = loop {
        match reader.next_record() {
            Ok(Some((_, _, record))) => {
                records += 1;
                summary.add(&record);
                pmclog::dump(&record, &summary, &mut text).unwrap();
            }
            Ok(None) => break Ok(reader.ending().unwrap()),
            Err(error) => break Err(error),
        }
    };
    assert!(reader.next_record().unwrap().is_none());
    assert_eq!(reader.ending(), end.as_ref().ok().copied());
    Outcome { records, text: String::from_utf8(text).unwrap(), summary, end }
}

/// Asserts that `log` holds exactly `records`.
#[track_caller]
pub fn assert_holds(log: &[u8], records: &[Record<'_>]) {
    let mut reader = Reader::new(log);
    for record in records {
        assert_eq!(reader.next_record().unwrap().unwrap().2, *record);
    }
    assert_eq!(reader.next_record().unwrap(), None);
}
