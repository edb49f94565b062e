//! Chooses the [`Pace`] of a counter, from what this user may open and what the target needs.

use std::io;

use pmc_abi::Flags;

use super::pace::Pace;
use super::plan::Plan;
use crate::linux::sys::perf::{Config, Scope};

/// A period of no more events than this loses too little to be worth a remedy.
const SHORT_PERIOD: u64 = 32;
/// From this many threads times CPUs on, a target is hooked with as few descriptors as possible.
const MANY_EVENTS: usize = 128;

/// Opens a stopped sampler on `cpu`. The count then needs an event of its own, so two must fit at once.
fn try_cpu(config: &Config, cpu: u32) -> io::Result<()> {
    let mut attributes = config.attributes(Scope::Cpu(cpu));
    attributes.set_disabled(1);
    let leader = config.open_as(attributes, -1, Some(cpu), None)?;
    attributes.set_disabled(0);
    config.open_as(attributes, -1, Some(cpu), Some(&leader)).map(drop)
}

impl Pace {
    /// For a first target that has `threads`, unless only some of them count. `can_double` says
    /// whether the owner leaves hardware counters for a second event beside each of its own.
    pub fn choose(plan: &Plan, threads: Option<usize>, cpus: &[u32], can_double: bool) -> Self {
        let is_of_waits = plan.flags.contains(Flags::OFF_CPU);
        let period = if is_of_waits { 1 } else { plan.meter.feed_period(plan.period).max(1) };
        let plain = Self { step: period, period, ..Self::default() };
        let (mode, is_hardware) = (plan.id.mode(), plan.meter.traits.is_core);
        // These need the thread's own counts.
        let traces = plan.flags.intersects(Flags::LOG_PROCEXIT | Flags::LOG_PROCCSW);
        let config = plan.meter.configs().first();
        let Some((config, threads)) =
            config.zip(threads).filter(|_| mode.is_sampling() && !plan.is_wide() && !traces)
        else {
            return plain;
        };
        let is_crowd = threads > 1 && threads * cpus.len() >= MANY_EVENTS;
        let can_share = period > SHORT_PERIOD && !plan.flags.contains(Flags::SAMPLE_COUNTS);
        if can_share
            && (plan.has_descendants() || is_crowd)
            && (can_double || !is_hardware)
            && !plan.flags.contains(Flags::OVERFLOWS_ONLY)
            && cpus.first().is_some_and(|&cpu| try_cpu(config, cpu).is_ok())
        {
            return Self { is_by_cpu: true, ..plain };
        }
        // An interrupt costs far more than a software event's sample. At the default periods, these
        // are about the 4 kHz of `perf record`.
        let (factor, least) = match (is_hardware, plan.meter.is_clock()) {
            _ if !can_share || !plan.has_descendants() => (1, 1),
            (true, _) => (4, 500_000),
            (_, true) => (4, 200_000),
            _ => (32, SHORT_PERIOD),
        };
        let step = period.div_ceil(factor).max(least).min(period);
        Self { step, is_own_tracker: is_crowd, ..plain }
    }
}
