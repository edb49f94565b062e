//! The reports on what samples carry, from made-up records of a program that is gone.

use pmc_abi::log::{Branch, Count};
use pmc_abi::{CounterId, Flags};
use pmc_profile::{Collector, Profile, Symbols, View};
use pmclog::Record;

const ID: CounterId = CounterId(1);
const MEMBER: CounterId = CounterId(2);

/// The lines of a report on samples at these addresses, each followed by its record.
fn report(
    samples: &[(u64, Record<'_>)],
    write: impl Fn(&Profile<'_>) -> Option<String>,
) -> Vec<String> {
    let mut collector = Collector::default();
    for (id, name) in [(ID, "CPU_CLK_UNHALTED.THREAD"), (MEMBER, "INST_RETIRED.ANY")] {
        collector.add(0, &Record::allocation(id, id.0, Flags::empty(), 1000, name.as_bytes()));
    }
    collector.add(0, &Record::MapIn { pid: 7, start: 0x1000, path: b"/gone/p" });
    for (address, record) in samples {
        let addresses = &[*address];
        collector
            .add(0, &Record::CallChain { pid: 7, tid: 7, id: ID, cpu: 0, user: true, addresses });
        collector.add(0, record);
    }
    let text = write(&Symbols::new(None).profile(collector.samples(), View::default())).unwrap();
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn branches_are_ranked_by_how_often_they_are_taken_and_missed() {
    let branch = |from, flags| Branch { from, to: 0x1000, flags, cycles: 0 };
    let branches = [[branch(0x1010, 0); 2], [branch(0x1010, 1), branch(0x1020, 1)]].concat();
    let samples = [
        (0x1000, Record::Branches { id: ID, branches: &branches }),
        (0x1000, Record::Branches { id: ID, branches: &branches[..2] }),
        (0x1000, Record::Branches { id: ID, branches: &[branch(0x1020, 1), branch(0x10, 0)] }),
    ];
    let lines = report(&samples, |profile| profile.branches(0.5));
    assert_eq!(lines[0], "Branches: 8 taken in the stacks of 3 samples, 3 mispredicted (37.5%)");
    assert_eq!(
        lines.iter().filter(|line| line.ends_with("p+0x0")).collect::<Vec<_>>(),
        [
            "62.5% 5 1 20.0% p+0x10 p+0x0",
            "25.0% 2 2 100.0% p+0x20 p+0x0",
            "12.5% 1 0 0.0% [unknown] p+0x0",
            "66.7% 2 2 100.0% p+0x20 p+0x0",
            "33.3% 5 1 20.0% p+0x10 p+0x0",
        ]
    );
}

#[test]
fn small_rows_are_summed_and_another_counters_record_is_not_the_samples() {
    let counts = [9000, 600, 400].map(|events| [Count::new(MEMBER, events)]);
    let mut samples = vec![(0x1010, Record::Counts { id: ID, counts: &counts[0] }); 2];
    samples.push((0x1010, Record::Counts { id: MEMBER, counts: &counts[0] }));
    samples.push((0x1020, Record::Counts { id: ID, counts: &counts[1] }));
    samples.push((0x1030, Record::Counts { id: ID, counts: &counts[2] }));
    assert_eq!(
        report(&samples, |profile| profile.counts(25.0))[4..],
        [
            "3 60.0% 18000 94.7% 6.00 p p+0x10",
            "2 40.0% 1000 5.3% 0.50 [2 more]",
            "5 100.0% 19000 100.0% 3.80 [total]"
        ]
    );
}

#[test]
fn packages_add_up_and_a_domain_that_none_counts_has_no_column() {
    let energy = |package, used| Record::Energy {
        id: ID,
        package,
        microjoules: [Some(used), None, Some(1)],
    };
    let samples = [
        (0x1010, energy(0, 1_000_000)),
        (0x1010, energy(1, 500_000)),
        (0x1020, energy(1, 500_000)),
    ];
    let lines = report(&samples, |profile| profile.energy(0.5));
    assert_eq!(lines[1], "Energy of package 1: package 1.000000 J, DRAM 0.000002 J");
    assert_eq!(
        lines[4..],
        [
            "PACKAGE-J SHARE DRAM-J SHARE IMAGE FUNCTION",
            "1.500000 75.0% 0.000002 66.7% p p+0x10",
            "0.500000 25.0% 0.000001 33.3% p p+0x20",
            "2.000000 100.0% 0.000003 100.0% [total]",
        ]
    );
}
