//! What a log has beside its stacks: branches, counts and energy with samples, and overflows.

use std::collections::BTreeMap;

use pmc_abi::log::{Branch, Count};
use pmc_abi::{CounterId, ENERGY_DOMAINS, Flags};
use pmclog::Record;

use crate::{Map, text};

/// Whether `record` belongs to the sample before it, and so must be left out if that is.
#[must_use]
pub fn follows_sample(record: &Record<'_>) -> bool {
    matches!(record, Record::Branches { .. } | Record::Counts { .. } | Record::Energy { .. })
}

/// A sample's counter, by its index, and its own site.
pub(crate) type Sampled = (u32, u32);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Taken {
    pub times: u64,
    pub mispredicted: u64,
}

/// What else the log says of a counter.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes {
    /// Its event's own name, where the counter's is what the user typed.
    pub event: String,
    /// Whether its precise samples have the address of the next instruction.
    pub is_one_late: bool,
    /// For an event that one kind of core lacks, its nanoseconds in all and on the other kind.
    pub share: Option<(u64, u64)>,
    /// By CPU, if it counts them.
    pub overflows: Option<BTreeMap<u32, u64>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Addenda {
    /// By the sites of the source and the target.
    pub branches: Map<(u32, u32), Taken>,
    pub branch_stacks: u64,
    /// By the sample, and the index of the group's member.
    pub counts: Map<(Sampled, u32), u64>,
    /// Microjoules by the sample's site, and by package.
    pub energy: Map<u32, [u64; ENERGY_DOMAINS]>,
    pub packages: BTreeMap<u32, [Option<u64>; ENERGY_DOMAINS]>,
    /// By the counter's index.
    pub notes: BTreeMap<u32, Notes>,
}

/// Adds without overflow: a damaged log can claim any figure.
pub(crate) fn grow(sum: &mut u64, by: u64) {
    *sum = sum.saturating_add(by);
}

impl Addenda {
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
        sample: Sampled,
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

    /// Takes what `record` says of the counter with this index.
    pub fn note(&mut self, counter: u32, record: &Record<'_>) {
        let notes = self.notes.entry(counter).or_default();
        match *record {
            Record::AllocateDyn { name, flags, .. } => {
                notes.event = text(name);
                if flags.contains(Flags::OVERFLOWS_ONLY) {
                    notes.overflows.get_or_insert_default();
                }
            }
            Record::Precise { exact, .. } => notes.is_one_late = !exact,
            Record::Share { enabled_ns, running_ns, .. } => {
                notes.share = Some((enabled_ns, running_ns));
            }
            Record::Overflows { cpu, overflows, .. } => {
                grow(notes.overflows.get_or_insert_default().entry(cpu).or_default(), overflows);
            }
            _ => {}
        }
    }
}

/// The warning for an event that could be sampled for `percent` of the time.
#[must_use]
pub fn one_kind_only(event: &str, percent: f64) -> String {
    format!(
        "{event} was sampled for {percent:.1}% of the time, as one kind of core lacks it; nothing is scaled"
    )
}

impl crate::Profile<'_> {
    /// A warning for each event whose samples are less than they seem.
    pub(crate) fn about_counters(&self) -> crate::Set<String> {
        let mut warnings = crate::Set::default();
        for (&index, notes) in &self.samples.addenda.notes {
            let name = &self.samples.counters[index as usize].name;
            if notes.is_one_late {
                warnings.insert(format!(
                    "this CPU's precise samples of {name} have the address of the instruction that ran after the event's"
                ));
            }
            if let Some((enabled_ns, running_ns)) = notes.share {
                warnings.insert(one_kind_only(name, crate::percent(running_ns, enabled_ns)));
            }
        }
        warnings
    }
}
