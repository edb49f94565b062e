//! A measurement with no event named: the best events that the machine has, and resource usage for the rest.

use libpmc::{Abilities, ErrorKind, Flags};

use crate::allocate::Allocator;
use crate::column::{Column, Scope, Wanted};
use crate::error::{Error, Result};
use crate::figure::{CPU_TIME, Figure, Gap, Method, Unit};
use crate::machine::phantom_counters;
use crate::processes::is_anothers;
use crate::usage::{self, End, Process, Usage, Watch};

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

/// What a summary needs besides its counters.
pub struct Summary {
    /// The events that have no counter.
    missing: Vec<(&'static str, Error)>,
    /// For the whole system, what it had used before.
    system: Option<Usage>,
    /// The running targets, if resource usage has to stand in for a counter.
    watch: Option<Watch>,
    /// Whether resource usage covers the targets. It is not kept for single threads, or for a service.
    has_usage: bool,
    /// Whether a target is another user's.
    is_foreign: bool,
}

impl Summary {
    /// Allocates what the machine can count, for the whole system or else for the processes and
    /// their descendants.
    pub fn allocate(allocator: Allocator<'_>, is_system: bool) -> Result<(Self, Vec<Column>)> {
        let (machine, pids) = (allocator.pmc.machine(), &allocator.targets.pids);
        let has_usage = allocator.targets.threads.is_empty() && allocator.targets.service.is_none();
        let (mut columns, mut missing) = (Vec::new(), Vec::<(&str, Error)>::new());
        let (phantom, mut no_threads) = (phantom_counters(machine), None);
        let events = ALWAYS.iter().map(|(event, ..)| event).chain(IF_POSSIBLE);
        // A whole CPU's clock runs while it idles, so it does not give the CPU time.
        for &event in events.filter(|&&event| !is_system || event != CPU_TIME) {
            if let Some(why) = phantom.clone().filter(|_| !is_always(event)) {
                missing.push((event, why));
                continue;
            }
            if event == "page-faults" && !is_system && !machine.can(Abilities::COUNT_WHOLE_PROCESS)
            {
                let why = "the driver misses threads and children";
                missing.push((event, Error::new(ErrorKind::Unavailable, "cannot count", why)));
                continue;
            }
            let wanted = match is_system {
                true => Wanted::new(event, Scope::System(None), Flags::empty()),
                false => Wanted::new(event, Scope::Process, Flags::DESCENDANTS),
            };
            let mut result = allocator.columns(&wanted);
            if let (true, Err(error)) = (allocator.per_thread, &result) {
                no_threads.get_or_insert(error.clone());
                result = Allocator { per_thread: false, ..allocator }.columns(&wanted);
            }
            match result {
                Ok(mut found) => columns.append(&mut found),
                Err(error)
                    if matches!(error.kind, ErrorKind::NoProcess | ErrorKind::CpuOffline) =>
                {
                    return Err(error);
                }
                Err(error) => {
                    // With no PMU, every hardware event is given the same reason as the first.
                    let first = missing.iter().find(|(name, _)| *name == "instructions");
                    let first = first.filter(|_| machine.no_pmu().is_some());
                    missing.push((event, first.map_or(error, |(_, why)| why.clone())));
                }
            }
        }
        if let Some(error) = no_threads.filter(|_| !columns.iter().any(|it| it.per_thread)) {
            return Err(error);
        }
        if let Some((_, why)) = missing
            .iter()
            .find(|it| it.0 == "page-faults")
            .filter(|_| !has_usage && columns.is_empty())
        {
            return Err(why.clone());
        }
        let needs_usage = has_usage && missing.iter().any(|(event, _)| is_always(event));
        let is_foreign = needs_usage && pids.iter().any(|&pid| is_anothers(pid));
        let failed = |error| Error::of_system("cannot read the resource usage", &error);
        let watch = (needs_usage && !pids.is_empty()).then(|| Watch::begin(pids)).transpose();
        let system = is_system.then(usage::system).transpose().map_err(failed)?;
        Ok((
            Self { missing, system, watch: watch.map_err(failed)?, has_usage, is_foreign },
            columns,
        ))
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
        // Only a counter of CPU time can show that resource usage has every descendant.
        let counted_ns = counted.iter().find(|it| it.event == CPU_TIME && it.source() == "counter");
        let is_whole = counted_ns
            .is_some_and(|it| it.value - it.value / 100 <= usage.user_ns + usage.system_ns);
        let lacks_unwaited =
            end.had_children && self.system.is_none() && gap.is_none() && !is_whole;
        let from_usage = |event, value, unit, method| Figure {
            gap,
            ..Figure::new(event, value, unit, method, end.elapsed)
        };
        let mut figures = vec![Figure::elapsed(end.elapsed)];
        for (event, unit, pick) in ALWAYS.into_iter().filter(|_| self.has_usage) {
            let method = match self.missing.iter().find(|(name, _)| *name == event) {
                _ if event == CPU_TIME && cfg!(target_os = "freebsd") => Method::Usage,
                Some((_, why)) if why.kind == ErrorKind::Denied && self.is_foreign => {
                    Method::Foreign
                }
                Some((_, why)) if why.kind == ErrorKind::Denied => Method::Denied,
                Some(_) => Method::NoEvent,
                None => Method::Usage,
            };
            figures.push(match counted.iter().position(|figure| figure.event == event) {
                Some(place) => counted.remove(place),
                None => from_usage(event, pick(&usage), unit, method),
            });
            if event == CPU_TIME && gap.is_none() {
                figures.extend(usage.times(end));
            }
        }
        figures.append(&mut counted);
        if usage.peak_bytes > 0 && self.has_usage {
            figures.push(Figure {
                is_upper_bound: usage.is_peak_in_doubt(),
                ..from_usage("peak-memory", usage.peak_bytes, Unit::Bytes, Method::Usage)
            });
        }
        for figure in &mut figures {
            (figure.heading, figure.is_system) = (figure.event.clone(), self.system.is_some());
            figure.lacks_unwaited = lacks_unwaited && figure.source() == "resource-usage";
        }
        figures
    }

    /// The events that have no figure, each with the reason.
    pub fn absent(&self) -> impl Iterator<Item = &(&'static str, Error)> {
        self.missing.iter().filter(|(event, _)| !self.has_usage || !is_always(event))
    }
}

fn is_always(event: &str) -> bool {
    ALWAYS.iter().any(|(name, ..)| *name == event)
}
