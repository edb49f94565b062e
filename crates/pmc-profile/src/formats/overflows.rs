//! `--overflows-only`: each event's overflows on each CPU.

use std::collections::BTreeMap;

use pmclog::grow;

use super::table::aligned;
use crate::{Map, Profile};

impl Profile<'_> {
    /// The table, if a counter counted its overflows. It leaves out the CPUs that have none.
    #[must_use]
    pub fn overflows(&self) -> Option<String> {
        let mut events = Map::<(&str, u64), BTreeMap<u32, u64>>::default();
        for counter in &self.samples.counters {
            let Some(overflows) = &counter.overflows else { continue };
            let cpus = events.entry((&counter.name, counter.period)).or_default();
            overflows.iter().for_each(|(&cpu, &count)| grow(cpus.entry(cpu).or_default(), count));
        }
        let mut lines = vec![["CPU", "OVERFLOWS", "PERIOD", "EVENT"].map(str::to_owned).to_vec()];
        for (&(name, period), cpus) in &events {
            let all = cpus.values().fold(0, |sum: u64, &count| sum.saturating_add(count));
            let period = if period == 0 { "?".to_owned() } else { period.to_string() };
            let rows = cpus.iter().map(|(cpu, &count)| (cpu.to_string(), count));
            let line = |(cpu, count): (String, u64)| {
                vec![cpu, count.to_string(), period.clone(), name.to_owned()]
            };
            lines.extend(rows.chain([("all".to_owned(), all)]).map(line));
        }
        (!events.is_empty()).then(|| aligned(&lines, 1))
    }
}
