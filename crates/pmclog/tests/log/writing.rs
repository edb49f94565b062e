//! What is written comes back, and what FreeBSD's reader cannot take is not written.

use std::io::{self, Write};

use pmc_abi::log::RECORD_MAX;
use pmc_abi::{EVENT_TSC, Flags};
use pmclog::{Reader, Record, Writer};

use crate::common::{IAP, INITIALIZE, SOFT, assert_holds, every_kind, write};

#[track_caller]
fn assert_written_as(record: Record<'_>, expected: Record<'_>) {
    let log = write(&[INITIALIZE, record]);
    assert_eq!(log.len(), INITIALIZE.len() + record.len());
    assert!(record.len() <= RECORD_MAX);
    assert_holds(&log, &[INITIALIZE, expected]);
}

#[test]
fn every_record_comes_back_with_its_offset_and_time() {
    let records = every_kind();
    let log = write(&records);
    let mut reader = Reader::new(&log[..]);
    let mut offset = 0;
    for (tsc, record) in (0..).zip(records) {
        assert_eq!(reader.ending(), None);
        assert_eq!(reader.next_record().unwrap(), Some((offset, tsc, record)));
        offset += record.len() as u64;
    }
    assert_eq!(offset, log.len() as u64);
}

#[test]
fn text_of_any_length_comes_back_cut_to_its_field() {
    type Make = fn(&[u8]) -> Record<'_>;
    let makers: [(usize, Make); 8] = [
        (1023, |path| Record::MapIn { pid: 1, start: 2, path }),
        (1023, |path| Record::Attach { id: SOFT, pid: 1, path }),
        (1023, |path| Record::ProcExec {
            id: SOFT,
            pid: 1,
            interpreter_base: 2,
            load_bias: 3,
            path,
        }),
        (1023, |name| Record::EventName { id: SOFT, name }),
        (63, |name| Record::allocation(SOFT, 1, Flags::empty(), 0, name)),
        (19, |name| Record::ProcCreate { pid: 1, flags: 2, name }),
        (19, |name| Record::ThreadCreate { tid: 3, pid: 1, flags: 2, name }),
        (64, |build_id| Record::MappingDetail {
            pid: 1,
            start: 2,
            length: 3,
            file_offset: 4,
            build_id,
        }),
    ];
    let text = vec![b'x'; 70_000];
    for (limit, make) in makers {
        for len in (0..70).chain(1018..1030).chain([text.len()]) {
            assert_written_as(make(&text[..len]), make(&text[..len.min(limit)]));
        }
    }
    assert_written_as(makers[0].1(b"/a\0/b"), makers[0].1(b"/a"));
}

#[test]
fn a_sample_stays_within_what_freebsd_can_take() {
    let sample =
        |cpu, addresses| Record::CallChain { pid: 1, tid: 2, id: SOFT, cpu, user: true, addresses };
    let deep: Vec<u64> = (0..10_000).collect();
    assert_written_as(sample(0, &deep), sample(0, &deep[..512]));
    assert_eq!(sample(0, &deep).len(), RECORD_MAX);
    assert_written_as(sample(0, &[]), sample(0, &[0]));
    assert_written_as(sample(70_000, &[1]), sample(1023 + 0x1FFF, &[1]));
}

#[test]
fn a_sample_keeps_a_cpu_that_freebsd_lacks() {
    for cpu in [0, 1022, 1023, 1024, 8191] {
        let sample =
            Record::CallChain { pid: 1, tid: 2, id: SOFT, cpu, user: true, addresses: &[1] };
        assert_written_as(sample, sample);
        let mut bytes = Vec::new();
        sample.write(0, &mut |piece| bytes.extend(piece));
        let [flags, for_freebsd] =
            [28, 30].map(|at| u16::from_le_bytes([bytes[at], bytes[at + 1]]));
        assert_eq!((flags & 7, u32::from(for_freebsd)), (1, cpu.min(1023)));
    }
}

#[test]
fn an_empty_unmapping_is_not_written() {
    for end in [4, 5] {
        let record = Record::MapOut { pid: 1, start: 5, end };
        assert_eq!((record.len(), write(&[record])), (0, Vec::new()));
    }
}

#[test]
fn freebsd_is_never_asked_to_name_an_event_that_it_cannot() {
    let (id, period) = (IAP, 1000);
    let tsc = Record::allocation(id, EVENT_TSC, Flags::empty(), 0, b"TSC");
    assert!(matches!(tsc, Record::AllocateDyn { name: b"TSC", .. }));
    for (event, flags) in [(EVENT_TSC, Flags::EV_PMU), (0x1_1600, Flags::empty())] {
        let named = |name| Record::AllocateDyn { id, event, flags, period, name };
        assert_eq!(Record::allocation(id, event, flags, period, b"a"), named(b"a"));
        assert_written_as(Record::Allocate { id, event, flags, period }, named(b""));
    }
}

#[test]
fn a_period_that_does_not_fit_is_unknown() {
    let with = |period| Record::allocation(IAP, 1, Flags::EV_PMU, period, b"a");
    assert_written_as(with(u32::MAX.into()), with(u32::MAX.into()));
    assert_written_as(with((1 << 32) + 7), with(0));
}

#[test]
fn a_users_word_is_never_an_addition() {
    for value in [u32::from_le_bytes(*b"PMCX"), 1, 8] {
        assert_written_as(Record::UserData { value }, Record::UserData { value });
    }
}

#[test]
fn nothing_follows_a_failed_write() {
    /// Counts its calls, and fails the first.
    struct FullOnce(usize);
    impl Write for FullOnce {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += 1;
            if self.0 == 1 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(bytes.len()) }
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut writer = Writer::new(FullOnce(0));
    for record in [INITIALIZE, Record::End] {
        assert_eq!(writer.write(0, &record).unwrap_err().kind(), io::ErrorKind::StorageFull);
    }
    assert_eq!(writer.into_inner().0, 1);
}
