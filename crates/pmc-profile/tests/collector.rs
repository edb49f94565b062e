//! Address spaces over time, with files that do not exist and so show as offsets.

use pmc_abi::CounterId;
use pmc_profile::{Collector, Filter, Symbols, Timeline, View};
use pmclog::Record;

const ID: CounterId = CounterId(1);

fn map(pid: i32, start: u64, path: &[u8]) -> [Record<'_>; 2] {
    let detail =
        Record::MappingDetail { pid, start, length: 0x1000, file_offset: 0x5000, build_id: b"" };
    [Record::MapIn { pid, start, path }, detail]
}

fn sample(pid: i32, addresses: &[u64]) -> Record<'_> {
    Record::CallChain { pid, tid: 1, id: ID, cpu: 0, user: true, addresses }
}

#[test]
fn a_sample_is_placed_by_the_mappings_of_its_moment() {
    let mut so_far = Vec::new();
    let mut name_after = |records: &[Record<'static>], pid| {
        so_far.extend(records.iter().copied().chain([sample(pid, &[0x1010])]));
        let mut collector = Collector::new(
            Filter::default(),
            &[],
            Some(Timeline::new(tempfile::tempfile().unwrap())),
        );
        so_far.iter().for_each(|record| collector.add(0, record));
        let ((samples, timeline), mut lines) = (collector.finish(), Vec::new());
        let profile = Symbols::new(None).profile(&samples, View::default());
        timeline
            .unwrap()
            .replay(&samples, |sample| profile.write_sampled(sample, &mut lines))
            .unwrap();
        String::from_utf8(lines).unwrap().rsplit(' ').nth(2).unwrap().to_owned()
    };
    let exec =
        Record::ProcExec { id: ID, pid: 2, interpreter_base: 0, load_bias: 0x1000, path: b"/no/c" };
    assert_eq!(name_after(&[], 1), "[unknown]");
    assert_eq!(name_after(&map(1, 0x1000, b"/no/a"), 1), "a+0x5010");
    assert_eq!(name_after(&[Record::ProcFork { parent: 1, child: 2 }], 2), "a+0x5010");
    assert_eq!(name_after(&map(1, 0x1000, b"/no/b"), 1), "b+0x5010");
    assert_eq!(name_after(&[], 2), "a+0x5010");
    assert_eq!(name_after(&[exec], 2), "c+0x10");
    assert_eq!(name_after(&[Record::SysExit { pid: 2 }], 2), "c+0x10");
    assert_eq!(
        name_after(&[Record::MapOut { pid: 1, start: 0x1000, end: 0x1011 }], 1),
        "[unknown]"
    );
    assert_eq!(name_after(&[Record::ProcFork { parent: 1, child: 2 }], 2), "[unknown]");
}

#[test]
fn a_stack_is_kept_once_whatever_its_process_its_load_address_and_its_garbage() {
    let (mut collector, mut random) = (Collector::default(), fastrand::Rng::with_seed(1));
    for pid in 1..5000 {
        let start = random.u64(1..1 << 20) << 12;
        map(pid, start, b"/no/prog").iter().for_each(|record| collector.add(0, record));
        let addresses = [start + 1, start + 2, random.u64(1 << 40..)];
        collector.add(0, &sample(pid, &addresses));
        collector.add(0, &Record::SysExit { pid });
    }
    assert_eq!((collector.samples().distinct(), collector.samples().total()), (1, 4999));
}
