//! The records that say more about a sample, or stand in for samples.

use pmc_abi::log::{BRANCHES_MAX, Branch, COUNTS_MAX, Count, RECORD_MAX};
use pmclog::Record;

use crate::common::{IAP, INITIALIZE, SOFT, assert_holds, read, write};

const BRANCH: Branch = Branch { from: 0x1010, to: 0x1000, flags: 0, cycles: 12 };

#[test]
fn they_read_back_and_print() {
    let records = [
        INITIALIZE,
        Record::Precise { id: IAP, exact: false },
        Record::Branches {
            id: IAP,
            branches: &[Branch { flags: Branch::MISPREDICTED, ..BRANCH }, BRANCH],
        },
        Record::Branches { id: IAP, branches: &[] },
        Record::Counts { id: IAP, counts: &[Count::new(SOFT, 1 << 40)] },
        Record::Energy { id: IAP, package: 1, microjoules: [Some(900), Some(0), None] },
        Record::Overflows { id: IAP, cpu: 3, overflows: 17 },
        Record::Share { id: IAP, enabled_ns: 400, running_ns: 100 },
    ];
    let log = write(&records);
    assert_holds(&log, &records);
    assert_eq!(
        read(&log).text.lines().skip(1).collect::<Vec<_>>(),
        [
            "precise   0x100711 next",
            "branches  0x100711 2",
            "...       0x1010 0x1000 M 12",
            "...       0x1010 0x1000 P 12",
            "branches  0x100711 0",
            "counts    0x100711 1",
            "...       0xfff20f00 1099511627776",
            "energy    0x100711 1 900 0 -",
            "overflows 0x100711 3 17",
            "share     0x100711 400 100",
        ]
    );
}

#[test]
fn a_long_list_is_cut_to_what_freebsds_reader_takes() {
    let (branches, counts) = ([BRANCH; 1000], [Count::new(SOFT, 1); 1000]);
    let lists = |most_branches: usize, most_counts: usize| {
        [
            INITIALIZE,
            Record::Branches { id: IAP, branches: &branches[..most_branches] },
            Record::Counts { id: IAP, counts: &counts[..most_counts] },
        ]
    };
    assert!(lists(1000, 1000).iter().all(|record| record.len() <= RECORD_MAX));
    assert_holds(&write(&lists(1000, 1000)), &lists(BRANCHES_MAX, COUNTS_MAX));
}

#[test]
fn a_list_that_claims_more_than_it_has_is_damage() {
    let mut log = write(&[INITIALIZE, Record::Branches { id: IAP, branches: &[BRANCH] }]);
    log[INITIALIZE.len() + 36..][..4].fill(0xFF);
    assert!(read(&log).end.unwrap_err().to_string().contains("too short"));
}
