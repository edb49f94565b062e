//! `--sample-counts`: each function's share of every counter of a group, and its IPC.

use super::table::{ByFunction, share};
use crate::{Map, Profile, Set, percent};

/// The vendors' names for the instructions retired, and for the core's cycles. The TSC is neither.
const INSTRUCTIONS: &[&str] = &[
    "INST_RETIRED.ANY",
    "INST_RETIRED.ANY_P",
    "INSTRUCTION_RETIRED",
    "ex_ret_instr",
    "INST_RETIRED",
];
const CYCLES: &[&str] = &[
    "CPU_CLK_UNHALTED.THREAD",
    "CPU_CLK_UNHALTED.THREAD_P",
    "CPU_CLK_UNHALTED.CORE",
    "CPU_CLK_UNHALTED.CORE_P",
    "UNHALTED_CORE_CYCLES",
    "ls_not_halted_cyc",
    "CPU_CYCLES",
];

/// The names of a table's events, each with the index of one of its counters.
type Events<'a> = Map<&'a str, u32>;

impl Profile<'_> {
    /// A table for each event whose samples carry counts, if any does. It has the functions with
    /// `threshold` percent of some column.
    #[must_use]
    pub fn counts(&self, threshold: f64) -> Option<String> {
        let mut groups = Map::<&str, (u32, Events<'_>)>::default();
        for &((sampler, _), member) in self.samples.payloads.counts.keys() {
            let (_, members) =
                groups.entry(self.name(sampler)).or_insert((sampler, Map::default()));
            members.entry(self.name(member)).or_insert(member);
        }
        // The columns are in the order of allocation, whatever a record's is.
        groups.values_mut().for_each(|(_, members)| members.sort_by(|_, a, _, b| a.cmp(b)));
        let tables =
            groups.values().map(|(sampler, members)| self.group(*sampler, members, threshold));
        (!groups.is_empty()).then(|| tables.collect::<Vec<_>>().join("\n"))
    }

    fn name(&self, counter: u32) -> &str {
        &self.samples.counters[counter as usize].name
    }

    /// The columns are the samples, the events that they stand for, and then each member.
    fn group(&self, sampler: u32, members: &Events<'_>, threshold: f64) -> String {
        let (mut table, name) = (ByFunction::new(2 + members.len()), self.name(sampler));
        // Two members with one name count the same events, so only the first of them is added.
        let mut columns = Map::<(u32, usize), u32>::default();
        let mut samplers = Set::default();
        for (&((counter, site), member), &events) in &self.samples.payloads.counts {
            let column = members.get_index_of(self.name(member));
            if let Some(column) = column.filter(|_| self.name(counter) == name)
                && *columns.entry((counter, column)).or_insert(member) == member
            {
                table.add(self.place(site).function, 2 + column, events);
                samplers.insert(counter as usize);
            }
        }
        for stack in self.samples.stacks().filter(|stack| samplers.contains(&stack.counter)) {
            let function = self.place(stack.sites[0]).function;
            let period = self.samples.counters[stack.counter].period;
            table.add(function, 0, stack.count);
            table.add(function, 1, stack.count.saturating_mul(period));
        }

        let counters: Vec<u32> = [sampler].into_iter().chain(members.values().copied()).collect();
        let ipc = self.ipc_columns(&counters);
        let mut headings = vec!["SAMPLES".to_owned(), "SHARE".to_owned()];
        headings.extend(members.keys().flat_map(|&name| [name.to_owned(), "SHARE".to_owned()]));
        headings.extend(ipc.map(|_| "IPC".to_owned()));
        let cells = |row: &[u64]| {
            let shown = (0..row.len()).filter(|&column| column != 1);
            let figures =
                shown.flat_map(|at| [row[at].to_string(), share(row[at], table.totals[at])]);
            let ipc = ipc.map(|(instructions, cycles)| match row[1 + cycles] {
                0 => "-".to_owned(),
                cycles => format!("{:.2}", row[1 + instructions] as f64 / cycles as f64),
            });
            figures.chain(ipc).collect()
        };
        let names: Set<_> = counters.iter().map(|&counter| self.name(counter)).collect();
        format!(
            "Counts with {} samples of {name}\n\
             An estimate by function: each sample is given all that was counted since the last.\n\n{}{}",
            table.totals[0],
            table.text(self, threshold, headings, cells),
            String::from_iter(names.into_iter().filter_map(|name| self.mark(name)))
        )
    }

    /// The line that marks the event `name`, if its counters ran for only part of their time.
    fn mark(&self, name: &str) -> Option<String> {
        let shares =
            self.samples.counters.iter().filter(|it| it.name == name).flat_map(|it| it.share);
        let least = shares
            .filter(|(all, running)| running < all)
            .map(|(all, running)| percent(running, all));
        let least = least.reduce(f64::min)?.min(99.9);
        Some(format!(
            "# {name}: counted for as little as {least:.1}% of the time; its figures are too low, and are not scaled\n"
        ))
    }

    /// The indices in `counters` of instructions and of cycles that count in the same rings. A
    /// member is preferred to the sampling counter, which is first, since a member's count is exact.
    fn ipc_columns(&self, counters: &[u32]) -> Option<(usize, usize)> {
        let find = |names: &'static [&'static str]| {
            let places = counters.iter().enumerate().rev();
            places.filter_map(move |(place, &counter)| Some((place, self.rings(counter, names)?)))
        };
        find(INSTRUCTIONS).find_map(|(instructions, rings)| {
            Some((instructions, find(CYCLES).find(|&(_, its)| its == rings)?.0))
        })
    }

    /// Whether a counter counts in user mode and in the kernel, if it counts all of one of `events`.
    fn rings(&self, counter: u32, events: &[&str]) -> Option<[bool; 2]> {
        let own_name = self.samples.counters[counter as usize].event.split(',').next()?;
        events.iter().find(|event| event.eq_ignore_ascii_case(own_name))?;
        let mut rings = [false; 2];
        for qualifier in self.name(counter).split(',').skip(1) {
            match qualifier.trim().to_ascii_lowercase().as_str() {
                "usr" => rings[0] = true,
                "os" => rings[1] = true,
                "precise" | "" => {}
                _ => return None,
            }
        }
        Some(if rings == [false; 2] { [true; 2] } else { rings })
    }
}
