//! What a counter has to log, and the events that make the kernel report it.

use std::io;

use perf_event_open_sys::bindings as sys;
use pmc_abi::log::Record;
use pmc_abi::{CounterId, Flags};

use super::raw::{attributes, dummy, with_losses};
use crate::linux::events::{Feed, Meter, denied};
use crate::linux::perf::{Config, Perf, Scope, is_denial};
use crate::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(in crate::linux) struct Plan {
    pub id: CounterId,
    pub event: u32,
    pub name: String,
    pub flags: Flags,
    pub period: u64,
    pub meter: Meter,
}

fn open_in(
    config: &Config,
    attributes: sys::perf_event_attr,
    scope: Scope,
    cpu: u32,
    leader: Option<&Perf>,
) -> io::Result<Perf> {
    let tid = if let Scope::Thread { tid, .. } = scope { tid } else { -1 };
    config.open_as(attributes, tid, Some(cpu), leader)
}

/// Opens an event that reports mappings, forks, execs and exits.
pub(super) fn open_tracker(scope: Scope, cpu: u32) -> io::Result<Perf> {
    let mut attributes = attributes(&dummy(), Some(scope));
    attributes.set_mmap(1);
    attributes.set_mmap2(1);
    attributes.set_build_id(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
    open_in(&dummy(), attributes, scope, cpu, None)
}

/// Opens a stopped group whose first event samples the others' counts at each context switch.
pub(super) fn open_switches(configs: &[Config], scope: Scope, cpu: u32) -> io::Result<Vec<Perf>> {
    let switch = Config::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_CONTEXT_SWITCHES.into());
    let mut leader = attributes(&switch, Some(scope));
    leader.sample_type |= u64::from(sys::PERF_SAMPLE_READ);
    leader.read_format = sys::PERF_FORMAT_GROUP.into();
    leader.__bindgen_anon_1.sample_period = 1;
    leader.set_disabled(1);
    let mut group = vec![open_in(&switch, leader, scope, cpu, None)?];
    for config in configs {
        let member = attributes(config, Some(scope));
        group.push(open_in(config, member, scope, cpu, Some(&group[0]))?);
    }
    Ok(group)
}

/// Refuses `flags` if this kernel cannot give this user their records.
pub(in crate::linux) fn check_flags(meter: &Meter, flags: Flags, cpu: u32) -> Result<()> {
    let (Feed::Perf(configs), true) = (&meter.feed, flags.contains(Flags::LOG_PROCCSW)) else {
        return Ok(());
    };
    let scope = Scope::Thread { tid: 0, descendants: false, from_exec: true };
    open_switches(configs, scope, cpu).map(drop).map_err(|cause| match cause.raw_os_error() {
        _ if is_denial(&cause) => denied("logging the count at each context switch", 1),
        Some(libc::EINVAL) => Error::new(
            ErrorKind::Unsupported,
            "logging this event's count at each context switch needs Linux 6.12 or later, \
             and a free counter; log it at each exit instead",
        ),
        _ => Error::system("perf_event_open", cause),
    })
}

impl Plan {
    pub fn has_descendants(&self) -> bool {
        self.flags.contains(Flags::DESCENDANTS)
    }

    pub(super) fn records(&self) -> [Record<'_>; 2] {
        let (id, name) = (self.id, self.name.as_bytes());
        [
            Record::allocation(id, self.event, self.flags, self.period, name),
            Record::EventName { id, name },
        ]
    }

    /// Opens a stopped event that takes samples.
    pub(super) fn open_sampler(&self, config: &Config, scope: Scope, cpu: u32) -> io::Result<Perf> {
        let mut attributes = attributes(config, Some(scope));
        attributes.set_disabled(1);
        attributes.__bindgen_anon_1.sample_period = self.meter.feed_period(self.period);
        if self.flags.contains(Flags::CALLCHAIN) {
            attributes.sample_type |= u64::from(sys::PERF_SAMPLE_CALLCHAIN);
            // Asking for the kernel's chain can need privilege even where no sample is the kernel's.
            attributes.set_exclude_callchain_kernel(attributes.exclude_kernel());
        }
        with_losses(attributes, |attributes| open_in(config, attributes, scope, cpu, None))
    }
}
