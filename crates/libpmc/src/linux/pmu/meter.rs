//! How Linux counts each event, and what is left to a user whom it does not allow that.

use std::io::ErrorKind::NotFound;
use std::os::fd::RawFd;
use std::sync::OnceLock;

use pmc_abi::{Caps, Class};
use pmc_events::Event;

use super::features;
use super::machine::Platform;
use super::route::{Route, Traits};
use super::soft::{Kind, clock_rate, kind_of};
use crate::linux::sys::NANOSECONDS;
use crate::linux::sys::perf::{
    Config, Counts, Perf, Scope, denied, failure, is_denial, is_rejection,
};
use crate::linux::target::usage::UsageField;
use crate::{Error, ErrorKind, Reading, Result, Source, Turns};

/// Where a counter's figures come from.
#[derive(Clone, Debug)]
pub(crate) enum Feed {
    /// The sum of these events.
    Perf(Vec<Config>),
    Usage(UsageField),
}

/// How an event is measured for this user.
#[derive(Clone, Debug)]
pub(crate) struct Meter {
    pub feed: Feed,
    pub source: Source,
    /// For a clock, whose feed is in nanoseconds, its ticks per second.
    ticks_per_second: Option<u64>,
    pub traits: Traits,
    /// Whether other users of `perf_event` can keep it waiting for a counter.
    pub may_wait: bool,
    /// The `precise_ip` of its samples.
    pub precision: u32,
}

/// A meter, and the event that was opened to try it. That is best kept until a real one is open:
/// Linux patches its own code, on all CPUs, for the first event of a kind and after the last.
pub(crate) type Choice = (Meter, Option<Perf>);

/// Linux's timers for sampling fire no more often than this.
const TIMER_MIN_NS: u64 = 10_000;

impl Meter {
    /// The events whose sum is the count. Resource usage has none.
    pub fn configs(&self) -> &[Config] {
        if let Feed::Perf(configs) = &self.feed { configs } else { &[] }
    }

    /// Makes its events count only the cgroup whose directory is open as `cgroup`.
    pub fn confine_to(&mut self, cgroup: RawFd) {
        if let Feed::Perf(configs) = &mut self.feed {
            for config in configs {
                config.cgroup = Some(cgroup);
                config.kinds.iter_mut().for_each(|(_, kind)| kind.cgroup = Some(cgroup));
            }
        }
    }

    /// A clock's nanoseconds as its ticks, energy as microjoules and traffic as bytes. Any other count stays as it is.
    pub fn in_ticks(&self, count: u64) -> u64 {
        if let Some(scale) = self.traits.scale {
            return (count as f64 * scale) as u64;
        }
        let scale = |rate| (u128::from(count) * u128::from(rate) / u128::from(NANOSECONDS)) as u64;
        self.ticks_per_second.map_or(count, scale)
    }

    pub fn is_clock(&self) -> bool {
        self.ticks_per_second.is_some()
    }

    /// A period in the feed's own unit.
    pub fn feed_period(&self, period: u64) -> u64 {
        self.ticks_per_second.map_or(period, |rate| {
            let nanoseconds = u128::from(period) * u128::from(NANOSECONDS);
            (nanoseconds / u128::from(rate)).min(i64::MAX as u128) as u64
        })
    }

    /// The reading for the feed's figures. `is_multiplexed` says whether it shares its row.
    #[inline]
    pub fn reading(&self, figures: Counts, is_multiplexed: bool) -> Reading {
        let Counts { events, running_ns, waiting_ns } = figures;
        let counted = self.in_ticks(events);
        let enabled_ns = running_ns + waiting_ns;
        let turns = Turns { counted, enabled_ns, running_ns, partial: self.traits.is_partial };
        let turns = (is_multiplexed || self.may_wait).then_some(turns);
        let value = turns.map_or(counted, |turns| turns.scaled());
        Reading { value, source: self.source, incomplete: false, throttled: false, turns }
    }

    /// The period that the kernel will keep to, if it is asked for `wanted`.
    pub fn period_for(&self, wanted: u64) -> u64 {
        wanted.max(self.ticks_per_second.map_or(1, |_| self.in_ticks(TIMER_MIN_NS).max(1)))
    }

    /// Adapts it to a counter that writes to the log, which only perf events can feed.
    pub fn for_log(mut self, is_sampling: bool) -> Result<Self> {
        let Feed::Perf(configs) = &self.feed else {
            let needed = if matches!(self.feed, Feed::Usage(UsageField::Switches)) { 1 } else { 2 };
            return Err(denied("sampling or logging this event", needed));
        };
        // Such a clock counts in both rings, but its ticks in the kernel give no sample.
        if is_sampling && self.ticks_per_second.is_some() && configs[0].rings == Caps::USER {
            self.source = Source::UserModeOnly;
        }
        Ok(self)
    }

    /// The best way to measure `event` on `cpu`, or in processes, that the kernel allows.
    pub fn choose(platform: &Platform, event: &Event, cpu: Option<u32>) -> Result<Choice> {
        let (kind, ticks_per_second) = (kind_of(event), clock_rate(event));
        let is_precise = event.caps.contains(Caps::PRECISE);
        let precision = if is_precise { features::precision(platform) } else { 0 };
        let Route { configs, traits } = platform.route(event, cpu)?;
        let may_wait = traits.is_core || event.class == Class::PMU;
        let meter = |feed, source, trial| {
            Ok((Self { feed, source, ticks_per_second, traits, may_wait, precision }, trial))
        };
        let try_open = |config: &Config, scope| match config.open(scope) {
            Ok(event) => Ok(Some(event)),
            Err(cause) if is_denial(&cause) => Ok(None),
            Err(cause) if traits.is_core && cause.kind() == NotFound => {
                Err(platform.cores.absent())
            }
            Err(cause) if is_rejection(&cause) => {
                let why = "it is older than Linux 5.13, or cannot count this";
                let why = format!("the kernel rejects it ({cause}): {why}");
                Err(Error::new(ErrorKind::Unavailable, why))
            }
            Err(cause) => Err(failure(cause)),
        };
        let scope = cpu.map_or(Scope::TRIAL, Scope::Cpu);
        if let Some(trial) = try_open(&configs[0], scope)? {
            let source = if configs[0].is_share { Source::Disturbed } else { Source::Counter };
            return meter(Feed::Perf(configs), source, Some(trial));
        }
        if cpu.is_some() {
            return Err(denied("counting a whole CPU", 0));
        }

        let names_rings = event.caps.intersects(Caps::USER | Caps::SYSTEM);
        let user_only = Config { rings: Caps::USER, ..configs[0].clone() };
        let (user_only_gives, figure) = match kind.filter(|_| !names_rings) {
            Some(Kind::Faults(_, figure)) => (Some(Source::UserModeOnly), Some(figure)),
            // A clock runs in both rings, whatever it is told.
            Some(Kind::Clock(_)) => (Some(Source::Counter), Some(UsageField::CpuTime)),
            Some(Kind::Scheduler(_, figure)) => (None, figure),
            None if !names_rings && traits.is_core => (Some(Source::UserModeOnly), None),
            _ => (None, None),
        };
        if let Some(source) = user_only_gives
            && let Some(trial) = try_open(&user_only, scope)?
        {
            return meter(Feed::Perf(vec![user_only]), source, Some(trial));
        }
        match figure {
            Some(figure) => meter(Feed::Usage(figure), Source::ResourceUsage, None),
            _ if configs[0].rings == Caps::USER => Err(denied("this event", 2)),
            _ => Err(denied("this event", 1)),
        }
    }
}

impl Platform {
    /// Whether this user could count `event`, in a process or else on a CPU. There can be thousands
    /// of events, so `allowed` keeps the answers that hold for all of the cores' and all tracepoints.
    pub fn can_count(&self, event: &Event, allowed: &[OnceLock<bool>; 2]) -> bool {
        let can = |cpu| Meter::choose(self, event, cpu).is_ok();
        match event.class {
            Class::ENERGY | Class::PMU => {
                can(None) || can(self.machine.active_cpus.first().copied())
            }
            Class::SOFT if event.name.contains(':') => *allowed[0].get_or_init(|| can(None)),
            _ if event.caps.contains(Caps::PRECISE) && features::precision(self) == 0 => false,
            class if class.is_hardware() && !event.is_of_kernel() => {
                self.route(event, None).is_ok() && *allowed[1].get_or_init(|| can(None))
            }
            _ => can(None),
        }
    }
}
