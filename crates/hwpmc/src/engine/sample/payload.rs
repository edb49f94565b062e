//! A sample's payload: the top of its stack, the last branches, the counts of its group, and the
//! energy used. Each follows the sample in the log as a record of its own.

use pmc_abi::log::wire::NO_FIGURE;
use pmc_abi::log::{BRANCHES_MAX, Branch, COUNTS_MAX, Count, Record};
use pmc_abi::{CounterId, ENERGY_DOMAINS, Flags};

use super::user_stack::UserStack;

/// The flags that ask for something with each sample.
pub(crate) const WITH_SAMPLES: Flags =
    Flags::BRANCHES.union(Flags::SAMPLE_COUNTS).union(Flags::ENERGY).union(Flags::USER_STACK);

/// One sample's payload. All zeros are a valid value.
#[derive(Clone, Copy)]
pub(crate) struct Payload {
    pub stack: UserStack,
    pub branches: [Branch; BRANCHES_MAX],
    pub branch_count: usize,
    pub counts: [Count; COUNTS_MAX],
    pub count_count: usize,
    pub package: u32,
    pub microjoules: [u64; ENERGY_DOMAINS],
}

impl Payload {
    /// The records that a counter's `flags` ask for. `bytes` are those of its stack.
    pub fn records<'a>(
        &'a self,
        id: CounterId,
        flags: Flags,
        bytes: &'a [u8],
    ) -> [Option<Record<'a>>; 4] {
        let branches = self.branches.get(..self.branch_count).unwrap_or_default();
        let counts = self.counts.get(..self.count_count).unwrap_or_default();
        let microjoules = self.microjoules.map(|figure| (figure != NO_FIGURE).then_some(figure));
        [
            (Flags::USER_STACK, Record::UserStack { id, registers: self.stack.registers, bytes }),
            (Flags::BRANCHES, Record::Branches { id, branches }),
            (Flags::SAMPLE_COUNTS, Record::Counts { id, counts }),
            (Flags::ENERGY, Record::Energy { id, package: self.package, microjoules }),
        ]
        .map(|(flag, record)| flags.contains(flag).then_some(record))
    }
}
