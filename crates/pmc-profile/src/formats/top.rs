//! `-T`: the functions, or the call paths, with the most samples.

use std::cmp::Reverse;
use std::fmt;

use crate::profile::{Function, UNKNOWN};
use crate::{Map, Profile, percent};

/// What a [`Top`] lists.
#[derive(Clone, Copy, Debug)]
pub struct TopView {
    /// The least percentage that is shown.
    pub threshold: f64,
    /// Whether the counters of one event are one table.
    pub merges: bool,
    /// Whether a row is a whole call path, and not a function.
    pub paths: bool,
    /// Whether a path has a dot for each caller whose own samples are under the threshold.
    pub skips_links: bool,
}

impl Default for TopView {
    fn default() -> Self {
        Self { threshold: 0.5, merges: true, paths: false, skips_links: false }
    }
}

/// A function with its share of the samples. The strings are safe to print.
#[derive(Clone, Debug)]
pub struct Row {
    /// Its percentage.
    pub share: f64,
    /// The name of its file.
    pub image: String,
    /// Its name.
    pub function: String,
    /// Its callers with their percentages, or the path to it from the nearest caller outward.
    pub callers: String,
}

/// One event's table. It displays as stock's.
#[derive(Clone, Debug)]
pub struct Top {
    /// The event and its number of samples.
    pub heading: String,
    /// What the samples do not show. Only the first table has these.
    pub notes: Vec<String>,
    /// The event's name.
    pub event: String,
    /// The largest first.
    pub rows: Vec<Row>,
}

/// Samples by function and callers.
type Counts = Map<Vec<usize>, u64>;

fn largest_first<K: Ord>(
    counts: impl IntoIterator<Item = (K, u64)>,
) -> impl Iterator<Item = (K, u64)> {
    let mut counts: Vec<_> = counts.into_iter().map(|(key, count)| (Reverse(count), key)).collect();
    counts.sort_unstable();
    counts.into_iter().map(|(Reverse(count), key)| (key, count))
}

impl Profile<'_> {
    /// A table for each event that has samples.
    #[must_use]
    pub fn top(&self, view: TopView) -> Vec<Top> {
        let mut tables = Map::<(&str, Option<usize>), Counts>::default();
        for (index, counter) in self.samples.counters.iter().enumerate() {
            tables.entry((&counter.name, (!view.merges).then_some(index))).or_default();
        }
        for stack in self.samples.stacks() {
            let event = (
                &*self.samples.counters[stack.counter].name,
                (!view.merges).then_some(stack.counter),
            );
            let chain = self.stock_chain(&stack).take(if view.paths { usize::MAX } else { 2 });
            let chain = chain.map(|site| self.place(site).function).collect();
            *tables[&event].entry(chain).or_default() += stack.count;
        }
        let (all, sampled) =
            (self.samples.total(), tables.iter().filter(|(_, counts)| !counts.is_empty()));
        let mut notes = self.notes();
        let is_unresolved = |function: usize| {
            function == UNKNOWN
                || matches!(
                    self.functions[function],
                    Function { symbol: None, binary: Some(_), .. }
                )
        };
        let table = |(&(name, index), counts): (&(&str, Option<usize>), &Counts)| {
            let total = counts.values().sum();
            let unresolved: u64 =
                counts.iter().filter(|(chain, _)| is_unresolved(chain[0])).map(|(_, n)| n).sum();
            let event = name.to_owned();
            let name = index.map_or(format!("[{name}]"), |index| format!("{name}.{index}"));
            let share = percent(total, all);
            let heading =
                format!("PMC: {name} Samples: {total} ({share:.1}%) , {unresolved} unresolved");
            Top {
                heading,
                event,
                notes: std::mem::take(&mut notes),
                rows: self.rows(counts, total, view),
            }
        };
        sampled.map(table).collect()
    }

    /// One function's callers, the functions that it calls, and its lines, each with its percentage of
    /// the samples of `event`. A row's `callers` is empty.
    #[must_use]
    pub fn around(&self, event: &str, (image, function): (&str, &str)) -> [Vec<Row>; 3] {
        let name = |site| {
            let function = self.function(site);
            (self.binary(function).map_or("[unknown]", |it| &it.name), function.name.clone())
        };
        let (mut lists, mut total) = <([Map<(&str, String), u64>; 3], u64)>::default();
        for stack in
            self.samples.stacks().filter(|it| self.samples.counters[it.counter].name == event)
        {
            total += stack.count;
            let (chain, mut seen) = (self.chain(&stack), crate::Set::default());
            for (depth, &site) in chain
                .iter()
                .enumerate()
                .filter(|&(_, &site)| self.function(site).name == function && name(site).0 == image)
            {
                let callee = depth
                    .checked_sub(1)
                    .map_or((image, "[itself]".to_owned()), |inner| name(chain[inner]));
                let line = self
                    .place(site)
                    .frames()
                    .next()
                    .map(|line| (image, self.line_name(site, &line)));
                let neighbours = [chain.get(depth + 1).copied().map(name), Some(callee), line];
                // A recursion's samples count once.
                seen.extend(
                    neighbours.into_iter().enumerate().filter_map(|(list, it)| Some((list, it?))),
                );
            }
            seen.into_iter()
                .for_each(|(list, it)| *lists[list].entry(it).or_default() += stack.count);
        }
        let row = |((image, function), count): ((&str, String), u64)| Row {
            share: percent(count, total),
            image: image.to_owned(),
            function,
            callers: String::new(),
        };
        lists.map(|list| largest_first(list).map(row).collect())
    }

    fn rows(&self, counts: &Counts, total: u64, view: TopView) -> Vec<Row> {
        let is_shown = |count: u64| percent(count, total) >= view.threshold;
        let name = |function: usize| &*self.functions[function].name;
        let row = |function: usize, count, callers: Vec<String>| Row {
            share: percent(count, total),
            image: self
                .binary(&self.functions[function])
                .map_or("[unknown]", |b| &b.name)
                .to_owned(),
            function: name(function).to_owned(),
            callers: callers.join(if view.paths { " < " } else { " " }),
        };
        let mut own = Map::<usize, (u64, Vec<(usize, u64)>)>::default();
        for (chain, &count) in counts {
            let (sum, callers) = own.entry(chain[0]).or_default();
            *sum += count;
            callers.extend(chain.get(1).filter(|_| is_shown(count)).map(|&caller| (caller, count)));
        }
        if view.paths {
            let link = |&caller: &usize| {
                let is_kept =
                    !view.skips_links || own.get(&caller).is_some_and(|&(sum, _)| is_shown(sum));
                if is_kept { name(caller) } else { "." }.to_owned()
            };
            let paths = largest_first(
                counts.iter().map(|(chain, &n)| (chain, n)).filter(|&(_, n)| is_shown(n)),
            );
            return paths
                .map(|(chain, count)| row(chain[0], count, chain[1..].iter().map(link).collect()))
                .collect();
        }
        let shown =
            own.iter().map(|(&function, &(sum, _))| (function, sum)).filter(|&(_, n)| is_shown(n));
        let with_callers = |(function, count): (usize, u64)| {
            let callers = &own[&function].1;
            let caller = |(caller, count)| match callers.len() {
                1 => name(caller).to_owned(),
                _ => format!("{}:{:.1}", name(caller), percent(count, total)),
            };
            row(function, count, largest_first(callers.iter().copied()).map(caller).collect())
        };
        largest_first(shown).map(with_callers).collect()
    }
}

impl fmt::Display for Top {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            self.rows.iter().map(|row| row.image.chars().count()).fold(10, usize::max).min(40);
        self.notes.iter().try_for_each(|note| writeln!(f, "Note: {note}"))?;
        writeln!(f, "{}\n\n%SAMP {:width$} {:30} CALLERS", self.heading, "IMAGE", "FUNCTION")?;
        self.rows.iter().try_for_each(|Row { share, image, function, callers }| {
            writeln!(
                f,
                "{}",
                format!("{share:5.1} {image:width$} {function:30} {callers}").trim_end()
            )
        })
    }
}
