//! The rules that concern several of an owner's counters.

use pmc_abi::log::COUNTS_MAX;
use pmc_abi::rules::Refusal;
use pmc_abi::{Class, CounterId, Flags, Mode};
use pmc_events::Event;

use super::Counter;
use crate::error::OrRefuse;
use crate::linux::extras::SYSFS;
use crate::linux::owner::Owner;
use crate::{Error, ErrorKind, Result};

impl Counter {
    fn is_in_group(&self, cpu: Option<u32>) -> bool {
        self.flags.contains(Flags::SAMPLE_COUNTS) && self.id.cpu() == cpu
    }

    fn leads_group(&self, cpu: Option<u32>) -> bool {
        self.is_in_group(cpu) && self.id.mode().is_sampling()
    }
}

impl Owner {
    /// Checks that a new counter on `cpu`, or in process mode, can be beside the others.
    pub(in crate::linux) fn check_peers(
        &self,
        event: &Event,
        (mode, flags): (Mode, Flags),
        cpu: Option<u32>,
    ) -> Result<()> {
        let counts_it = |other: &Counter| {
            (other.id.class(), other.event) == (Class::ENERGY, event.code)
                && other
                    .id
                    .cpu()
                    .zip(cpu)
                    .is_some_and(|(its, our)| its != our && SYSFS.share_energy(its, our))
        };
        if event.class == Class::ENERGY && self.counters.iter().any(counts_it) {
            return Err(Refusal::PackageCounted).or_refuse();
        }
        let group = self.counters.iter().filter(|counter| counter.is_in_group(cpu));
        if flags.contains(Flags::SAMPLE_COUNTS) && group.count() >= COUNTS_MAX {
            return Err(Refusal::BadGroupSize).or_refuse();
        }
        let mut leaders = self.counters.iter().filter(|counter| counter.leads_group(cpu));
        let why = match leaders.next().filter(|_| flags.contains(Flags::SAMPLE_COUNTS)) {
            Some(_) if mode.is_sampling() => {
                "on Linux only one counter's samples can carry a group's counts; leave them out of \
                 the others"
            }
            Some(leader) if leader.targets.iter().any(|target| target.hooked.is_some()) => {
                "on Linux a group is fixed when its sampling counter first starts; allocate all \
                 its counters before that"
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Unsupported, why))
    }

    /// Checks that the groups of `ids`, which are about to start, each cover one set of processes.
    pub(in crate::linux) fn check_groups(&self, ids: &[CounterId]) -> Result<()> {
        let group = self.counters.iter().filter(|counter| {
            counter.is_in_group(None)
                && (ids.contains(&counter.id) || counter.progress.is_running())
        });
        let cover = |counter: &Counter| {
            let attached = counter.targets.iter().filter_map(|target| target.lineage.first());
            let pids: std::collections::BTreeSet<i32> = attached.copied().collect();
            (pids, counter.has_descendants())
        };
        match group.clone().find(|counter| counter.leads_group(None)) {
            Some(leader) if group.clone().any(|member| cover(member) != cover(leader)) => {
                let why = "on Linux, samples carry counts only of the processes that are sampled; \
                           give the group's counters the same targets and descendants";
                Err(Error::new(ErrorKind::Unsupported, why))
            }
            _ => Ok(()),
        }
    }
}
