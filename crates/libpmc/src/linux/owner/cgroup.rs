//! Counters of a cgroup. Each has an event on every CPU, which counts only while the cgroup runs
//! there. So they take no row, and there can be thousands.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, check_allocate, check_caps, writes_to_log};
use pmc_abi::{Caps, CounterId, Flags};
use pmc_events::Event;

use crate::error::{IntoError, OrRefuse};
use crate::linux::counter::PerfCounter;
use crate::linux::log::check_sampler;
use crate::linux::owner::Owner;
use crate::linux::pmu::features;
use crate::linux::pmu::machine::Platform;
use crate::linux::pmu::meter::Meter;
use crate::{Error, ErrorKind, Result};

/// An id has room for these many serial numbers with each of its rows.
const SERIALS: u32 = 0xFFF;

impl Owner {
    pub fn allocate_for_cgroup(
        &mut self,
        platform: &Platform,
        event: &Event,
        request: &Allocate,
        path: &Path,
    ) -> Result<CounterId> {
        let machine = &platform.machine;
        let (mode, flags) = check_allocate(request, &machine.cpus()).or_refuse()?;
        if mode.is_system() {
            return Err(Refusal::NoTargetsInSystemMode.into_error());
        } else if flags.intersects(
            Flags::LOG_PROCCSW | Flags::LOG_PROCEXIT | Flags::SAMPLE_COUNTS | Flags::OFF_CPU,
        ) {
            return Err(Error::unsupported(
                "a cgroup's counter does not follow single threads",
                "name its processes",
            ));
        }
        features::check(platform, event, request)?;
        check_caps(
            request.caps,
            mode,
            machine.class(event.class).map_or(Caps::empty(), |it| it.caps),
        )
        .or_refuse()?;
        let directory = File::open(path).map_err(|cause| {
            Error::new(ErrorKind::NoProcess, format!("cannot open the cgroup {path:?}: {cause}"))
        })?;
        let first = machine.active_cpus.first().copied();
        let (mut meter, _trial) = Meter::choose(platform, event, first)?;
        if meter.traits.reader.is_some() {
            return Err(Error::unsupported(
                "several CPUs share its counter, so it cannot follow a cgroup",
                "count it in system mode",
            ));
        } else if writes_to_log(mode, flags) {
            meter = meter.for_log(true)?;
            check_sampler(&meter, (mode, flags), first.unwrap_or(0))?;
        }
        meter.confine_to(directory.as_raw_fd());
        let id = self.free_id(|number| {
            CounterId::new(number % SERIALS, mode, event.class, number / SERIALS)
        })?;
        let counter = PerfCounter::new(id, event, flags, (meter, None), request.count)?;
        self.counters.push(counter.in_cgroup(directory, &machine.active_cpus)?);
        self.if_logging(id, PerfCounter::declare).map(|()| id)
    }

    /// The id for the first number that is free, from that of the last one on.
    fn free_id(&mut self, id_of: impl Fn(u32) -> CounterId) -> Result<CounterId> {
        let limit = SERIALS * pmc_abi::ROW_MAX as u32;
        let mut numbers = (1..=limit).map(|step| (self.last_serial + step) % limit);
        let free = numbers.find(|&number| self.counters.iter().all(|it| it.id != id_of(number)));
        self.last_serial = free.ok_or(Refusal::NoFreeRow).or_refuse()?;
        Ok(id_of(self.last_serial))
    }
}
