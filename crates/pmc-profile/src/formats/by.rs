//! `--by`: samples by function, line, object, program, process, thread or CPU.

use std::cmp::Reverse;
use std::fmt;

use super::table::{aligned, share};
use crate::filter::Key;
use crate::profile::Line;
use crate::samples::Origin;
use crate::{Map, Profile, Set, percent};

/// A row's value for one of the table's columns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    /// A name, which is safe to print.
    Text(String),
    /// A pid, a thread's id or a CPU.
    Number(i64),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Number(number) => write!(f, "{number}"),
        }
    }
}

/// The samples of one event that have the same values.
#[derive(Clone, Debug)]
pub struct Tally {
    /// The event.
    pub event: String,
    /// One for each column.
    pub values: Vec<Value>,
    /// The samples that were taken there.
    pub own: u64,
    /// Those that have it anywhere in their stack.
    pub inclusive: u64,
}

/// A table of samples.
#[derive(Clone, Debug)]
pub struct Breakdown {
    /// The keys' names. A process has a column `pid` too, and a thread `tid`.
    pub columns: Vec<&'static str>,
    /// Each event, with all its samples.
    pub totals: Vec<(String, u64)>,
    /// The largest first.
    pub rows: Vec<Tally>,
}

impl Profile<'_> {
    /// A line of a site's, or its function where the line is not known.
    pub(crate) fn line_name(&self, site: u32, line: &Line) -> String {
        match &line.source {
            Some(source) if line.number != 0 => format!("{source}:{}", line.number),
            _ => format!(
                "{} (no line)",
                line.inlined.as_deref().unwrap_or(&self.function(site).name)
            ),
        }
    }

    fn values(&self, keys: &[Key], origin: &Origin, frame: &[String]) -> Vec<Value> {
        let (mut values, mut frame) = (Vec::new(), frame.iter().cloned());
        let text = |name: &str| Value::Text(name.to_owned());
        for key in keys {
            match key {
                Key::Program => values.push(text(self.program(origin))),
                Key::Process => {
                    values.extend([Value::Number(origin.pid.into()), text(self.program(origin))])
                }
                Key::Thread => {
                    let name = self
                        .samples
                        .last_names
                        .get(&(origin.pid, origin.tid))
                        .unwrap_or(&origin.thread);
                    values.extend([
                        Value::Number(origin.tid.into()),
                        text(&self.samples.names[*name as usize]),
                    ]);
                }
                Key::Cpu => values.push(Value::Number(origin.cpu.into())),
                _ => values.extend(frame.next().map(Value::Text)),
            }
        }
        values
    }

    /// The samples by `keys`, which the collector must have been given too.
    #[must_use]
    pub fn by(&self, keys: &[Key]) -> Breakdown {
        // Each site's values for the keys that belong to a frame, innermost first.
        let (mut frames, mut of_site) =
            (Set::<Vec<String>>::default(), Map::<u32, Vec<usize>>::default());
        let mut describe = |site: u32| {
            let function = self.function(site);
            let lines = self.place(site).frames().take(if keys.contains(&Key::Line) {
                usize::MAX
            } else {
                1
            });
            let value = |key: &Key, line: &Line| match key {
                Key::Function => function.name.clone(),
                Key::Line => self.line_name(site, line),
                _ => self.binary(function).map_or(&function.name, |binary| &binary.name).clone(),
            };
            let of_line = |line| {
                keys.iter().filter(|key| key.is_of_frame()).map(|key| value(key, &line)).collect()
            };
            Vec::from_iter(lines.map(of_line).map(|values| frames.insert_full(values).0))
        };
        let (mut sums, mut totals) =
            (Map::<(&str, Origin, usize), [u64; 2]>::default(), Map::<&str, u64>::default());
        for stack in self.samples.stacks() {
            let (event, mut seen) = (&*self.samples.counters[stack.counter].name, Set::default());
            *totals.entry(event).or_default() += stack.count;
            for site in self.chain(&stack) {
                seen.extend(of_site.entry(site).or_insert_with(|| describe(site)).iter().copied());
            }
            for (depth, frame) in seen.into_iter().enumerate() {
                let [own, inclusive] = sums.entry((event, *stack.origin, frame)).or_default();
                (*own, *inclusive) =
                    (*own + stack.count * u64::from(depth == 0), *inclusive + stack.count);
            }
        }
        let mut merged = Map::<(&str, Vec<Value>), [u64; 2]>::default();
        for ((event, origin, frame), [own, inclusive]) in sums {
            let sum =
                merged.entry((event, self.values(keys, &origin, &frames[frame]))).or_default();
            *sum = [sum[0] + own, sum[1] + inclusive];
        }
        merged.sort_by(|a, its, b, theirs| {
            (totals.get_index_of(a.0), Reverse(its), &a.1).cmp(&(
                totals.get_index_of(b.0),
                Reverse(theirs),
                &b.1,
            ))
        });
        let columns = keys.iter().flat_map(|&key| {
            let id =
                [(Key::Process, "pid"), (Key::Thread, "tid")].into_iter().find(|it| it.0 == key);
            id.map(|it| it.1).into_iter().chain([key.name()])
        });
        let row = |((event, values), [own, inclusive]): ((&str, _), [u64; 2])| Tally {
            event: event.to_owned(),
            values,
            own,
            inclusive,
        };
        Breakdown {
            columns: columns.collect(),
            totals: totals.into_iter().map(|(event, total)| (event.to_owned(), total)).collect(),
            rows: merged.into_iter().map(row).collect(),
        }
    }
}

impl Breakdown {
    /// A table for each event, with the rows that have `threshold` percent of its samples.
    #[must_use]
    pub fn text(&self, threshold: f64) -> String {
        let table = |(event, total): &(String, u64)| {
            let rows = self.rows.iter().filter(|row| row.event == *event);
            let (shown, others): (Vec<_>, Vec<_>) =
                rows.partition(|row| percent(row.inclusive, *total) >= threshold);
            let headings = ["self", "samples", "inclusive"]
                .iter()
                .chain(&self.columns)
                .map(|it| it.to_uppercase());
            let mut lines = vec![headings.collect()];
            let figures = |own: u64, inclusive| [share(own, *total), own.to_string(), inclusive];
            lines.extend(shown.iter().map(|row| {
                figures(row.own, share(row.inclusive, *total))
                    .into_iter()
                    .chain(row.values.iter().map(Value::to_string))
                    .collect()
            }));
            if !others.is_empty() {
                let own = others.iter().map(|row| row.own).sum();
                lines.push(
                    [&figures(own, String::new())[..], &[format!("[{} more]", others.len())]]
                        .concat(),
                );
            }
            format!("{total} samples of {event}\n\n{}", aligned(&lines, self.columns.len()))
        };
        Vec::from_iter(self.totals.iter().map(table)).join("\n")
    }
}
