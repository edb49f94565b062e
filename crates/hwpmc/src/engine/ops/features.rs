//! What a CPU can add to a sample, and granting a request for that.

use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, check_features, reveals_energy, reveals_others};
use pmc_abi::{Caps, Class, CounterId, Features, Flags};

use super::driver::{Driver, machine_cpus};
use crate::engine::sample::WITH_SAMPLES;
use crate::engine::state::{
    Counter, EnergyAccounts, Process, Registry, SampleOptions, TALLIED, Tally,
};
use crate::support::{List, Shared};
use crate::{Kernel, Privilege, Result, Sleepable};

impl<K: Kernel> Driver<K> {
    pub(crate) fn features(&self, cx: &mut Sleepable, cpu: u32) -> Features {
        let site = self.runtime.classes.site(cpu);
        let mut features =
            Features { cpu, package: site.package, core: site.core, ..Features::default() };
        for class in self.runtime.classes.entries() {
            class.ops.features(cx, &mut features);
        }
        features
    }

    /// Checks that the machine has what a request needs, and that the caller may have it.
    pub(crate) fn check_options(&self, cx: &mut Sleepable, request: &Allocate) -> Result<()> {
        check_features(request, &self.features(cx, 0))?;
        if reveals_energy(request) && !K::caller_has(cx, Privilege::Admin) {
            return Err(Refusal::EnergyDenied);
        }
        if reveals_others(request) && !K::caller_has(cx, Privilege::SystemMode) {
            return Err(Refusal::OthersDenied);
        }
        Ok(())
    }

    #[inline(never)]
    pub(crate) fn make_options(
        &self,
        cx: &mut Sleepable,
        registry: &Registry<K>,
        owner: &Process<K>,
        request: &Allocate,
    ) -> Result<SampleOptions<K>> {
        let (flags, caps) =
            (Flags::from_bits_retain(request.flags), Caps::from_bits_retain(request.caps));
        let owned = || registry.counters.iter().filter(|counter| counter.owner.is(owner));
        let package = |cpu| self.runtime.classes.site(cpu).package;
        let is_beside = |cpu| cpu != request.cpu && package(cpu) == package(request.cpu);
        let counts_its_package = |other: &Shared<K, Counter<K>>| {
            (other.id.class(), other.event) == (Class(request.class), request.event)
                && other.id.cpu().is_some_and(is_beside)
        };
        if Class(request.class) == Class::ENERGY && owned().any(counts_its_package) {
            return Err(Refusal::PackageCounted);
        }
        if flags.intersects(WITH_SAMPLES) {
            self.runtime
                .queues
                .all()
                .try_for_each(|queue| queue.make_room_for_payload(cx, flags))?;
        }
        let energy = match owned().find_map(|other| other.options.energy.clone()) {
            _ if !flags.contains(Flags::ENERGY) => None,
            Some(shared) => Some(shared),
            None => Some(EnergyAccounts::new(cx, self.runtime.classes.topology.packages)?),
        };
        let cpus = if flags.intersects(TALLIED) { K::cpu_count() } else { 0 };
        Ok(SampleOptions {
            rings: caps.rings(),
            is_exact: (caps.contains(Caps::PRECISE))
                .then(|| self.features(cx, 0).precision != Features::PRECISION_NEXT),
            energy,
            tallies: List::filled(cx, cpus as usize, |_| Ok(Tally::default()))?,
        })
    }

    /// How often a counter that takes no samples has overflowed on `cpu`.
    pub(crate) fn overflows(&self, cx: &mut Sleepable, id: CounterId, cpu: u32) -> Result<u64> {
        let counter = self.callers_counter(cx, id)?;
        machine_cpus::<K>().check(cpu)?;
        let tally = counter.options.tallies.get(cpu as usize).ok_or(Refusal::BadArgument)?;
        Ok(tally.overflows.load(Relaxed))
    }
}
