//! A run with no event named: the best events that the machine has, and resource usage for the rest.

mod text;

use libpmc::{Flags, Pmc};
use pmc_cli::{Context, Failure, Result, Status};
use serde_json::{Value, json};

use crate::columns::{self, Column};
use crate::figure::{Figure, Gap, Origin, Unit};
use crate::follow::End;
use crate::options::{Options, Scope, Wanted};
use crate::usage::{self, Process, Usage, Watch};

const CPU_TIME: &str = "task-clock";

/// The events that every summary has, and how resource usage gives each.
type StandIn = (&'static str, Unit, fn(&Usage) -> u64);
const ALWAYS: [StandIn; 3] = [
    (CPU_TIME, Unit::Nanoseconds, |usage| usage.user_ns + usage.system_ns),
    ("page-faults", Unit::Events, |usage| usage.faults),
    ("context-switches", Unit::Events, |usage| usage.switches),
];

/// The others. The first get the rows, if there are too few.
const IF_POSSIBLE: &[&str] = &[
    #[cfg(target_os = "linux")]
    "cpu-migrations",
    "instructions",
    "cpu-cycles",
    "branches",
    "branch-misses",
    "cache-references",
    "cache-misses",
];

pub struct Summary {
    /// The events that have no counter.
    missing: Vec<(&'static str, Failure)>,
    /// For the whole system, what it had used before.
    system: Option<Usage>,
    /// The processes of `-t`, if resource usage has to stand in for a counter.
    watch: Option<Watch>,
}

impl Summary {
    /// Allocates what the machine can count.
    pub fn allocate(pmc: &Pmc, options: &Options, pids: &[i32]) -> Result<(Self, Vec<Column>)> {
        let (mut columns, mut no_threads) = (Vec::new(), None);
        let mut missing: Vec<(&str, Failure)> = Vec::new();
        let has_pmu = pmc.machine().classes.iter().any(|info| info.class.is_hardware());
        let phantom = pmc_cli::phantom_counters(pmc.machine());
        let events = ALWAYS.iter().map(|(event, ..)| event).chain(IF_POSSIBLE);
        // A whole CPU's clock runs while it idles.
        for (place, &event) in
            events.enumerate().filter(|(_, e)| !options.system || **e != CPU_TIME)
        {
            if let Some(why) = phantom.filter(|_| !is_always(event)) {
                missing.push((event, Failure::new(Status::Unavailable, why)));
                continue;
            }
            if pmc.machine().is_stock && !options.system && event == "page-faults" {
                let why = "FreeBSD's own hwpmc misses threads and children";
                missing.push((event, Failure::new(Status::Unavailable, why)));
                continue;
            }
            let (scope, flags) = match options.system {
                true => (Scope::System(None), Flags::empty()),
                false => (Scope::Process, Flags::DESCENDANTS),
            };
            let wanted = Wanted::counting(event, event, scope, flags);
            let allocate =
                |per_thread| columns::of(pmc, options, (place, &wanted), pids, per_thread);
            let mut result = allocate(options.per_thread);
            if let (true, Err(failure)) = (options.per_thread, &result) {
                no_threads.get_or_insert(failure.clone());
                result = allocate(false);
            }
            match result {
                Ok(mut found) => columns.append(&mut found),
                Err(failure) if failure.status() == Status::Data => return Err(failure),
                Err(failure) => {
                    // With no PMU, what else is wrong with a hardware event is beside the point.
                    let first =
                        missing.iter().find(|(name, _)| !has_pmu && *name == "instructions");
                    missing.push((event, first.map_or(failure, |(_, why)| Failure::clone(why))));
                }
            }
        }
        if let Some(failure) =
            no_threads.filter(|_| !columns.iter().any(|column| column.per_thread))
        {
            return Err(failure);
        }
        let needs_usage = missing.iter().any(|(event, _)| is_always(event));
        let watch = (needs_usage && !pids.is_empty()).then(|| Watch::begin(pids)).transpose();
        let system = options.system.then(usage::system).transpose();
        let what = "cannot read the resource usage";
        Ok((Self { missing, system: system.context(what)?, watch: watch.context(what)? }, columns))
    }

    /// What was used, and what that lacks.
    fn usage(&self, end: &End) -> (Usage, Option<Gap>) {
        if let Some(before) = self.system {
            return (usage::system().unwrap_or(before).combine(before, u64::saturating_sub), None);
        }
        let (own, gap) = match (end.exit, end.pid) {
            (Some((_, usage)), _) => (usage, None),
            (None, Some(pid)) => (Process::new(pid).look(), Some(Gap::Polled)),
            (None, None) => (Usage::default(), Some(Gap::Polled)),
        };
        match &self.watch {
            Some(watch) => (own.combine(watch.used(), u64::saturating_add), Some(Gap::Polled)),
            None => (own, gap),
        }
    }

    /// The times, then the counts, with resource usage where there was no counter.
    pub fn figures(&self, mut counted: Vec<Figure>, end: &End) -> Vec<Figure> {
        let (usage, gap) = self.usage(end);
        let from_usage = |event, value, unit, origin| Figure {
            gap,
            ..Figure::new(event, value, unit, origin, end.elapsed)
        };
        let mut figures = vec![Figure::elapsed(end.elapsed)];
        for (event, unit, pick) in ALWAYS {
            let origin = match self.missing.iter().find(|(name, _)| *name == event) {
                _ if event == CPU_TIME && cfg!(target_os = "freebsd") => Origin::Usage,
                Some((_, why)) if why.status() == Status::Denied => Origin::Denied,
                Some(_) => Origin::NoEvent,
                None => Origin::Usage,
            };
            figures.push(match counted.iter().position(|figure| figure.event == event) {
                Some(place) => counted.remove(place),
                None => from_usage(event, pick(&usage), unit, origin),
            });
            if event == CPU_TIME && gap.is_none() {
                figures.push(from_usage("user-time", usage.user_ns, unit, Origin::Usage));
                figures.push(from_usage("system-time", usage.system_ns, unit, Origin::Usage));
            }
        }
        figures.append(&mut counted);
        if usage.peak_bytes > 0 {
            figures.push(from_usage("peak-memory", usage.peak_bytes, Unit::Bytes, Origin::Usage));
        }
        for figure in &mut figures {
            (figure.heading, figure.is_system) = (figure.event.clone(), self.system.is_some());
        }
        figures
    }

    /// The events that have no figure, each with the reason.
    fn absent(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let absent = self.missing.iter().filter(|(event, _)| !is_always(event));
        absent.map(|(event, failure)| (*event, failure.cause()))
    }

    pub fn not_counted(&self) -> Value {
        self.absent().map(|(event, reason)| json!({ "event": event, "reason": reason })).collect()
    }
}

fn is_always(event: &str) -> bool {
    ALWAYS.iter().any(|(name, ..)| *name == event)
}
