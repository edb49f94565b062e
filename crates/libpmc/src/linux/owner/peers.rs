//! The rules that concern several of an owner's counters.

use pmc_abi::log::COUNTS_MAX;
use pmc_abi::rules::Refusal;
use pmc_abi::{CounterId, Flags, Mode};
use pmc_events::Event;

use crate::error::OrRefuse;
use crate::linux::counter::PerfCounter;
use crate::linux::owner::Owner;
use crate::linux::pmu::meter::Meter;
use crate::{Error, Result};

impl Owner {
    /// Checks that a new counter on `cpu`, or in process mode, can be beside the others.
    pub(crate) fn check_peers(
        &self,
        (event, meter): (&Event, &Meter),
        (mode, flags): (Mode, Flags),
        cpu: Option<u32>,
    ) -> Result<()> {
        let counts_it = |other: &PerfCounter| {
            (other.event, other.meter.traits.reader) == (event.code, meter.traits.reader)
                && other.id.cpu() != cpu
        };
        if meter.traits.reader.is_some() && self.counters.iter().any(counts_it) {
            return Err(Refusal::PackageCounted).or_refuse();
        }
        let group = self.counters.iter().filter(|counter| counter.is_in_group(cpu));
        if flags.contains(Flags::SAMPLE_COUNTS) && group.count() >= COUNTS_MAX {
            return Err(Refusal::BadGroupSize).or_refuse();
        }
        let mut leaders = self.counters.iter().filter(|counter| counter.leads_group(cpu));
        match leaders.next().filter(|_| flags.contains(Flags::SAMPLE_COUNTS)) {
            Some(_) if mode.is_sampling() => Err(Error::unsupported(
                "on Linux only one counter's samples can carry a group's counts",
                "leave them out of the others",
            )),
            Some(leader) if leader.is_hooked() => Err(Error::unsupported(
                "on Linux a group is fixed when its sampling counter first starts",
                "allocate all its counters before that",
            )),
            _ => Ok(()),
        }
    }

    /// Checks that the groups of `ids`, which are about to start, each cover one set of processes.
    pub(crate) fn check_groups(&self, ids: &[CounterId]) -> Result<()> {
        let group = self.counters.iter().filter(|counter| {
            counter.is_in_group(None)
                && (ids.contains(&counter.id) || counter.progress.is_running())
        });
        match group.clone().find(|counter| counter.leads_group(None)) {
            Some(leader) if group.clone().any(|it| it.coverage() != leader.coverage()) => {
                let why = "on Linux, samples carry counts only of the processes that are sampled";
                let remedy = "give the group's counters the same targets and descendants";
                Err(Error::unsupported(why, remedy))
            }
            _ => Ok(()),
        }
    }
}
