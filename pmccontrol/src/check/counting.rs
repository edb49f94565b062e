//! Checks of counting.
//!
//! Noise only adds events. So one count that is too low is a failure, and counts that are too high
//! are one if all of many attempts are.

use libpmc::{Abilities, Counter, Request, Source};

use super::probes::Work;
use super::{Bench, Checked, Verdict};

const ATTEMPTS_MIN: u32 = 3;
const ATTEMPTS_MAX: u32 = 100;
/// With fewer undisturbed attempts than this, a high count proves nothing.
const ATTEMPTS_TO_FAIL: u32 = 10;

/// A count less the cost of reading, and the events that were caused.
#[derive(Clone, Copy)]
struct Count {
    counted: u64,
    caused: u64,
    source: Source,
}

impl Count {
    fn excess(self) -> u64 {
        self.counted.saturating_sub(self.caused)
    }
}

impl Bench<'_> {
    /// Process mode, on each row that can count the event. SOFT's rows are all alike.
    pub fn count_on_each_row(&self) -> Checked<String> {
        let first = self.allocate(Request::process)?;
        let rows = if self.probe.work == Work::Loop { self.class.rows } else { 1 };
        let others = (1..rows).map_while(|_| self.allocate(Request::process).ok());
        let counters: Vec<_> = [first].into_iter().chain(others).collect();
        let count = |counter: Counter| {
            self.judge(&counter, &self.cpus[..1], &format!("row {}", counter.id().row()))
        };
        self.describe(counters.into_iter().map(count).collect(), "row")
    }

    /// Process mode, while the thread moves over all CPUs.
    pub fn count_across_cpus(&self) -> Checked<String> {
        let place = format!("{} CPUs", self.cpus.len());
        self.describe(vec![self.judge(&self.allocate(Request::process)?, self.cpus, &place)], "")
    }

    pub fn count_on_each_cpu(&self) -> Checked<String> {
        let count = |&cpu: &u32| {
            let counter = self.allocate(|event| Request::system(event, cpu))?;
            self.judge(&counter, &[cpu], &format!("CPU {cpu}"))
        };
        self.describe(self.cpus.iter().map(count).collect(), "CPU")
    }

    /// One verdict for several counters: every failure, or else the worst count.
    fn describe(&self, results: Vec<Checked<Count>>, noun: &str) -> Checked<String> {
        let (all, mut counts, mut failures, mut skipped) =
            (results.len(), Vec::new(), Vec::new(), None);
        for result in results {
            match result {
                Ok(count) => counts.push(count),
                Err(Verdict::Failed(text)) => failures.push(text),
                Err(error @ Verdict::Error(_)) => return Err(error),
                Err(other) => skipped = Some(other),
            }
        }
        if !failures.is_empty() {
            return Err(Verdict::Failed(failures.join("; ")));
        }
        let Some(worst) = counts.iter().max_by_key(|count| count.excess()) else {
            return Err(skipped.unwrap_or(Verdict::Skipped("there is no counter".into())));
        };
        let scope = match counts.len() {
            checked if checked < all => {
                format!(", on only {checked} of {all} {noun}s: the rest were busy")
            }
            1 => String::new(),
            _ => format!(", the worst of {all} {noun}s"),
        };
        Ok(format!("{}{scope}", self.figures(*worst)))
    }

    fn figures(&self, Count { counted, caused, source }: Count) -> String {
        let source = match source {
            Source::UserModeOnly => " (user mode only)",
            Source::ResourceUsage => " (from resource usage)",
            _ => "",
        };
        match self.probe.is_exact() {
            true => format!("{counted} for {caused}{source}"),
            false => format!("{counted} for {caused} to {}{source}", caused + self.probe.slack),
        }
    }

    fn judge(&self, counter: &Counter, cpus: &[u32], place: &str) -> Checked<Count> {
        let failed = |count| Verdict::Failed(format!("{place}: {}", self.figures(count)));
        self.subject.pin(cpus[0]);
        counter.start()?;
        let (mut cost, mut best, mut attempts) = (u64::MAX, None::<Count>, 0);
        let net =
            |count: Count, cost| Count { counted: count.counted.saturating_sub(cost), ..count };
        for _ in 0..ATTEMPTS_MAX {
            let idle = self.attempt(counter, cpus, 0)?;
            cost = cost.min(idle.map_or(u64::MAX, Count::excess));
            let Some(count) = self.attempt(counter, cpus, self.probe.rounds)? else { continue };
            if count.counted < count.caused {
                return Err(failed(count));
            }
            let least =
                *best.insert(best.filter(|best| best.excess() < count.excess()).unwrap_or(count));
            attempts += u32::from(cost != u64::MAX);
            let slack = self.probe.slack * cpus.len() as u64;
            if attempts >= ATTEMPTS_MIN && net(least, cost).excess() <= slack {
                return Ok(net(least, cost.min(least.excess())));
            }
        }
        Err(match best.filter(|_| attempts >= ATTEMPTS_TO_FAIL) {
            Some(least) => failed(net(least, cost)),
            None => Verdict::Skipped(
                "other work kept taking the CPU or the counter; run this on a quiet machine".into(),
            ),
        })
    }

    /// Counts `rounds` on each of `cpus`. It gives nothing if other work may have changed the count.
    fn attempt(&self, counter: &Counter, cpus: &[u32], rounds: u64) -> Checked<Option<Count>> {
        let (subject, is_system) = (self.subject, counter.id().mode().is_system());
        // Stock's module brings a process's count up to date only when it leaves the CPU.
        let read = || {
            if !self.pmc.machine().can(Abilities::READ_RUNNING_TARGET) && !is_system {
                subject.nap();
            }
            counter.read()
        };
        let at_first = subject.switches();
        let before = read()?;
        let (at_work, mut done) = (subject.switches(), 0);
        for &cpu in cpus {
            if cpus.len() > 1 {
                subject.pin(cpu);
            }
            done += subject.run(self.probe.work, rounds)?;
        }
        let lost_time = self.probe.work == Work::Ticks && subject.switches() != at_work;
        let reading = read()?.since(&before);
        let had_company = is_system && subject.switches() != at_first;
        let count = Count {
            counted: reading.value,
            caused: self.probe.events_in(done),
            source: reading.source,
        };
        Ok((!lost_time && !had_company && reading.share() == 1.0).then_some(count))
    }
}
