//! The sums of what samples carry besides a call chain: branches, a group's counts, and energy.

use std::collections::BTreeMap;

use pmc_abi::log::{Branch, Count};
use pmc_abi::{CounterId, ENERGY_DOMAINS};
use pmclog::{Record, grow};

use crate::Map;

/// Whether `record` belongs to the sample before it, and so must be left out if that is.
#[must_use]
pub fn follows_sample(record: &Record<'_>) -> bool {
    use Record::{Branches, Counts, Energy, Part, UserStack};
    matches!(
        record,
        Branches { .. } | Counts { .. } | Energy { .. } | Part { .. } | UserStack { .. }
    )
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BranchCount {
    pub times: u64,
    pub mispredicted: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Payloads {
    /// By the sites of the source and the target.
    pub branches: Map<(u32, u32), BranchCount>,
    pub branch_stacks: u64,
    /// Events by the sample's counter, its innermost site, and the group's member that counted them.
    pub counts: Map<((u32, u32), u32), u64>,
    /// Microjoules by the sample's site, and by package.
    pub energy: Map<u32, [u64; ENERGY_DOMAINS]>,
    pub packages: BTreeMap<u32, [Option<u64>; ENERGY_DOMAINS]>,
}

impl Payloads {
    pub fn merge(&mut self, other: Self) {
        self.branch_stacks += other.branch_stacks;
        for (ends, taken) in other.branches {
            let sum = self.branches.entry(ends).or_default();
            (sum.times, sum.mispredicted) =
                (sum.times + taken.times, sum.mispredicted + taken.mispredicted);
        }
        other
            .counts
            .into_iter()
            .for_each(|(key, events)| grow(self.counts.entry(key).or_default(), events));
        // They are of one stack, and so of one site.
        for (&site, (&package, &used)) in other.energy.keys().cycle().zip(&other.packages) {
            self.add_energy(site, package, used);
        }
    }

    pub fn add_branches(&mut self, branches: &[Branch], mut site: impl FnMut(u64) -> u32) {
        self.branch_stacks += 1;
        for branch in branches {
            let taken = self.branches.entry((site(branch.from), site(branch.to))).or_default();
            taken.times += 1;
            taken.mispredicted += u64::from(branch.is_mispredicted());
        }
    }

    pub fn add_counts(
        &mut self,
        sample: (u32, u32),
        counts: &[Count],
        index: impl Fn(CounterId) -> Option<u32>,
    ) {
        for count in counts {
            if let Some(member) = index(count.id) {
                grow(self.counts.entry((sample, member)).or_default(), count.events);
            }
        }
    }

    pub fn add_energy(&mut self, site: u32, package: u32, used: [Option<u64>; ENERGY_DOMAINS]) {
        let of_site = self.energy.entry(site).or_default();
        let of_package = self.packages.entry(package).or_default();
        for ((of_site, of_package), used) in of_site.iter_mut().zip(of_package).zip(used) {
            if let Some(used) = used {
                grow(of_site, used);
                grow(of_package.get_or_insert(0), used);
            }
        }
    }
}
