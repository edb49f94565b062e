//! The records that say more about a sample, or stand in for samples.

use pmc_abi::log::{BRANCHES_MAX, Branch, COUNTS_MAX, Count, RECORD_MAX};
use pmclog::Record;

use crate::common::{IAP, INITIALIZE, SOFT, assert_holds, read, write};

const BRANCH: Branch = Branch { from: 0x1010, to: 0x1000, flags: 0, cycles: 12 };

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
    assert_holds(&write(&lists(0, 0)), &lists(0, 0));
    assert_holds(&write(&lists(1000, 1000)), &lists(BRANCHES_MAX, COUNTS_MAX));
}

#[test]
fn a_list_that_claims_more_than_it_has_is_damage() {
    let mut log = write(&[INITIALIZE, Record::Branches { id: IAP, branches: &[BRANCH] }]);
    log[INITIALIZE.len() + 36..][..4].fill(0xFF);
    assert!(read(&log).end.unwrap_err().to_string().contains("too short"));
}
