//! What a counter has to log, and the events that make the kernel report it.

use std::io;

use perf_event_open_sys::bindings as sys;
use pmc_abi::log::Record;
use pmc_abi::rules::Refusal;
use pmc_abi::{CounterId, Features, Flags, Mode};

use super::pace::{Pace, for_cpu};
use super::sample::Layout;
use crate::error::IntoError;
use crate::linux::pmu::meter::{Feed, Meter};
use crate::linux::record::{attributes, dummy, with_losses};
use crate::linux::sys::perf::{Config, Perf, Scope, denied, failure, is_denial};
use crate::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(crate) struct Plan {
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
    config.open_as(attributes, scope.place().0, Some(cpu), leader)
}

/// Makes an event report mappings, forks, execs and exits.
fn track(attributes: &mut sys::perf_event_attr) {
    attributes.set_mmap(1);
    attributes.set_mmap2(1);
    attributes.set_build_id(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
}

/// Opens an event that does only that.
pub(super) fn open_tracker(scope: Scope, cpu: u32) -> io::Result<Perf> {
    let mut attributes = attributes(&dummy(), Some(scope));
    track(&mut attributes);
    open_in(&dummy(), attributes, scope, cpu, None)
}

fn switches() -> Config {
    Config::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_CONTEXT_SWITCHES.into())
}

/// Opens a stopped group whose first event samples the others' counts at each context switch.
pub(super) fn open_switches(configs: &[Config], scope: Scope, cpu: u32) -> io::Result<Vec<Perf>> {
    let switch = switches();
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
pub(crate) fn check_flags(meter: &Meter, flags: Flags, cpu: u32) -> Result<()> {
    let (Feed::Perf(configs), true) = (&meter.feed, flags.contains(Flags::LOG_PROCCSW)) else {
        return Ok(());
    };
    let scope = Scope::TRIAL;
    open_switches(configs, scope, cpu).map(drop).map_err(|cause| match cause.raw_os_error() {
        _ if is_denial(&cause) => denied("logging the count at each context switch", 1),
        Some(libc::EINVAL) => Error::unsupported(
            "logging this event's count at each context switch needs Linux 6.12 or later, \
             and a free counter",
            "log it at each exit instead",
        ),
        _ => failure(cause),
    })
}

fn layout(meter: &Meter, flags: Flags) -> Layout {
    let rings = meter.configs().iter().map(|config| config.rings).collect();
    Layout { flags, precision: meter.precision, rings, stack_bytes: 0 }
}

/// The attributes of a stopped event that takes samples.
fn sampler(config: &Config, layout: Layout, period: u64, scope: Scope) -> sys::perf_event_attr {
    let mut attributes = attributes(config, Some(scope));
    attributes.set_disabled(1);
    attributes.__bindgen_anon_1.sample_period = period;
    layout.ask(&mut attributes);
    attributes
}

/// Refuses a sampling counter on `cpu` if the kernel will not give its samples what it asks for.
pub(crate) fn check_sampler(meter: &Meter, (mode, flags): (Mode, Flags), cpu: u32) -> Result<()> {
    let scope = if mode.is_system() { Scope::Cpu(cpu) } else { Scope::TRIAL };
    if flags.contains(Flags::OFF_CPU) {
        switches().open(scope).map_err(|cause| match is_denial(&cause) {
            true => denied("sampling a thread as it blocks", 1),
            false => failure(cause),
        })?;
    }
    let plain = Layout { precision: 0, ..layout(meter, Flags::empty()) };
    let no_precision = || Refusal::NotPrecise.into_error();
    let no_branches = || {
        let why = "the kernel cannot record branches with this event";
        Error::unsupported(why, "sample unhalted-cycles")
    };
    let no_counts = || {
        let why = "counts with each sample need Linux 6.12 or later, or in system mode 6.0";
        Error::new(ErrorKind::Unsupported, why)
    };
    for (layout, refusal) in [
        (Layout { precision: meter.precision, ..plain }, no_precision as fn() -> Error),
        (Layout { flags: flags & Flags::BRANCHES, ..plain }, no_branches),
        (Layout { flags: flags & Flags::SAMPLE_COUNTS, ..plain }, no_counts),
    ] {
        let is_wanted = mode.is_sampling() && (layout.precision != 0 || !layout.flags.is_empty());
        let Some(config) = meter.configs().first().filter(|_| is_wanted) else { continue };
        let opened = open_in(config, sampler(config, layout, 1 << 20, scope), scope, cpu, None);
        opened.map_err(|cause| match cause.raw_os_error() {
            _ if is_denial(&cause) => denied("sampling in this way", 1),
            Some(libc::EINVAL | libc::EOPNOTSUPP) => refusal(),
            _ => failure(cause),
        })?;
    }
    Ok(())
}

impl Plan {
    pub fn has_descendants(&self) -> bool {
        self.flags.contains(Flags::DESCENDANTS)
    }

    /// Whether it covers whatever runs on a CPU, or whatever runs in a cgroup.
    pub(super) fn is_wide(&self) -> bool {
        self.id.mode().is_system() || self.id.serial().is_some()
    }

    pub(super) fn layout(&self) -> Layout {
        layout(&self.meter, self.flags)
    }

    /// Whether the samples of `sampler` carry its counts.
    pub(super) fn is_member_of(&self, sampler: &Self) -> bool {
        (self.flags & sampler.flags).contains(Flags::SAMPLE_COUNTS)
            && self.id.cpu() == sampler.id.cpu()
            && (self.id.mode().is_sampling(), sampler.id.mode().is_sampling()) == (false, true)
    }

    pub(super) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let (id, name, precision) = (self.id, self.name.as_bytes(), self.meter.precision);
        let precise = Record::Precise { id, exact: precision == Features::PRECISION_EXACT };
        let allocation = Record::allocation(id, self.event, self.flags, self.period, name);
        [allocation, Record::EventName { id, name }]
            .into_iter()
            .chain((precision != Features::PRECISION_NONE).then_some(precise))
    }

    /// Opens the stopped events that take its samples on `cpu`. They are one group if they carry
    /// counts, which `is_pinned` keeps from taking turns with the members' own events.
    pub(super) fn open_samplers(
        &self,
        (scope, cpu): (Scope, u32),
        layout: Layout,
        pace: Pace,
        is_pinned: bool,
    ) -> io::Result<Vec<Perf>> {
        let (mut events, waits) = (Vec::<Perf>::new(), [switches()]);
        for config in
            if self.flags.contains(Flags::OFF_CPU) { &waits } else { self.meter.configs() }
        {
            let config = &if pace.is_by_cpu { for_cpu(config) } else { config.clone() };
            let mut asked = sampler(config, layout, pace.step, scope);
            // Some PMUs refuse this, but only a clock has events in an idle CPU.
            asked
                .set_exclude_idle((pace.is_by_cpu && config.pmu == sys::PERF_TYPE_SOFTWARE).into());
            if pace.is_own_tracker && events.is_empty() {
                track(&mut asked);
            }
            events.push(if self.flags.contains(Flags::SAMPLE_COUNTS) {
                asked.set_pinned((is_pinned && events.is_empty()).into());
                open_in(config, asked, scope, cpu, events.first())?.in_group(events.len())
            } else {
                with_losses(asked, |asked| open_in(config, asked, scope, cpu, None))?
            });
        }
        Ok(events)
    }

    /// Opens copies of its events in the group of `leader`. They count only while that does.
    pub(super) fn open_copies(
        &self,
        (scope, cpu): (Scope, u32),
        leader: Option<&Perf>,
        is_running: bool,
    ) -> io::Result<Vec<Perf>> {
        let open = |config| {
            let mut attributes = attributes(config, Some(scope));
            attributes.set_disabled((!is_running).into());
            attributes.set_enable_on_exec(0);
            open_in(config, attributes, scope, cpu, leader)
        };
        self.meter.configs().iter().map(open).collect()
    }
}
