//! What a counter keeps for all that goes beyond plain samples, and granting a request for those.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use pmc_abi::log::Record;
use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, check_features, reveals_energy, reveals_others};
use pmc_abi::{Caps, Class, CounterId, Features, Flags};

use super::addenda::WITH_SAMPLES;
use super::control::reading;
use super::counter::Counter;
use super::joules::Ledger;
use super::log::{Appender, Room};
use super::process::Process;
use super::{Driver, Registry, machine_cpus};
use crate::support::{List, Shared};
use crate::{Kernel, Pinned, Privilege, Result, Sleepable};

/// The flags of a counter whose overflows are tallied.
pub(super) const TALLIED: Flags = Flags::OVERFLOWS_ONLY.union(Flags::ROTATES);

/// A counter's overflows on one CPU. Only that CPU changes them.
#[derive(Default)]
struct Tally {
    overflows: AtomicU64,
    /// What those were when the present turn began.
    seen: AtomicU64,
    turn: AtomicU32,
}

pub(super) struct Extras<K: Kernel> {
    /// The rings that it counts in.
    pub rings: Caps,
    /// If its samples are precise, whether they have the event's own address.
    pub is_exact: Option<bool>,
    pub ledger: Option<Shared<K, Ledger<K>>>,
    tallies: List<K, Tally>,
}

impl<K: Kernel> Extras<K> {
    /// The memory that is its alone.
    pub fn bytes(&self) -> usize {
        size_of_val::<[_]>(&self.tallies)
    }

    pub fn count_overflows(&self, cpu: &Pinned, overflows: u64) {
        if let Some(tally) = self.tallies.get(cpu.cpu() as usize) {
            tally.overflows.fetch_add(overflows, Relaxed);
        }
    }

    /// The number of turns that a trigger has ended on this CPU. Overflows that came too fast for
    /// turns of their own end one between them, so that no group is passed over.
    pub fn turns(&self, cpu: &Pinned) -> u32 {
        self.tallies.get(cpu.cpu() as usize).map_or(0, |tally| {
            let overflows = tally.overflows.load(Relaxed);
            let is_over = u32::from(tally.seen.swap(overflows, Relaxed) != overflows);
            tally.turn.fetch_add(is_over, Relaxed).wrapping_add(is_over)
        })
    }
}

impl<K: Kernel> Counter<K> {
    /// The bytes that its `precise` and `share` records need.
    pub fn extra_log_bytes(&self) -> usize {
        if self.extras.is_exact.is_some() || self.is_partial() { 96 } else { 0 }
    }

    pub fn announce_extras(&self, log: &mut Appender<'_, K>) {
        if let Some(exact) = self.extras.is_exact {
            log.append(&Record::Precise { id: self.id, exact }, Room::Kept);
        }
    }

    pub fn sign_off_extras(&self, log: &mut Appender<'_, K>) {
        let (id, times) = (self.id, reading(self));
        if self.is_partial() {
            let share =
                Record::Share { id, enabled_ns: times.enabled_ns, running_ns: times.running_ns };
            log.append(&share, Room::Kept);
        }
        for (cpu, tally) in (0..).zip(self.extras.tallies.iter()) {
            let overflows = tally.overflows.load(Relaxed);
            if overflows != 0 && self.flags.contains(Flags::OVERFLOWS_ONLY) {
                log.record(&Record::Overflows { id, cpu, overflows });
            }
        }
    }
}

impl<K: Kernel> Driver<K> {
    pub(super) fn features(&self, cx: &mut Sleepable, cpu: u32) -> Features {
        let site = self.classes.site(cpu);
        let mut features =
            Features { cpu, package: site.package, core: site.core, ..Features::default() };
        self.classes.entries().iter().for_each(|class| class.ops.features(&mut features));
        if features.precision != Features::PRECISION_NONE && K::can_run_guests(cx) {
            features.precision = Features::PRECISION_BLOCKED;
        }
        features
    }

    /// Checks that the machine has what a request needs, and that the caller may have it.
    pub(super) fn check_extras(&self, cx: &mut Sleepable, request: &Allocate) -> Result<()> {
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
    pub(super) fn make_extras(
        &self,
        cx: &mut Sleepable,
        registry: &Registry<K>,
        owner: &Process<K>,
        request: &Allocate,
    ) -> Result<Extras<K>> {
        let (flags, caps) =
            (Flags::from_bits_retain(request.flags), Caps::from_bits_retain(request.caps));
        let owned = || registry.counters.iter().filter(|counter| counter.owner.is(owner));
        let package = |cpu| self.classes.site(cpu).package;
        let counts_its_package = |other: &Shared<K, Counter<K>>| {
            (other.id.class(), other.event) == (Class::ENERGY, request.event)
                && other
                    .id
                    .cpu()
                    .is_some_and(|cpu| cpu != request.cpu && package(cpu) == package(request.cpu))
        };
        if Class(request.class) == Class::ENERGY && owned().any(counts_its_package) {
            return Err(Refusal::PackageCounted);
        }
        if flags.intersects(WITH_SAMPLES) {
            self.queues.all().try_for_each(|queue| queue.make_room_for_addenda(cx))?;
        }
        let ledger = match owned().find_map(|other| other.extras.ledger.clone()) {
            _ if !flags.contains(Flags::ENERGY) => None,
            Some(shared) => Some(shared),
            None => Some(Ledger::new(cx, self.classes.packages())?),
        };
        let cpus = if flags.intersects(TALLIED) { K::cpu_count() } else { 0 };
        Ok(Extras {
            rings: caps.rings(),
            is_exact: (caps.contains(Caps::PRECISE))
                .then(|| self.features(cx, 0).precision != Features::PRECISION_NEXT),
            ledger,
            tallies: List::filled(cx, cpus as usize, |_| Ok(Tally::default()))?,
        })
    }

    /// How often a counter that takes no samples has overflowed on `cpu`.
    pub(super) fn overflows(&self, cx: &mut Sleepable, id: CounterId, cpu: u32) -> Result<u64> {
        let counter = self.callers_counter(cx, id)?;
        machine_cpus::<K>().check(cpu)?;
        let tally = counter.extras.tallies.get(cpu as usize).ok_or(Refusal::BadArgument)?;
        Ok(tally.overflows.load(Relaxed))
    }
}
