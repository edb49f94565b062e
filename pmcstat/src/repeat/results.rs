//! Each command's runs, what they come to, and that as data.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::statistics::{CONFIDENCE, Change, Spread};
use crate::data;
use crate::figure::Figure;
use crate::follow::End;
use crate::summary::Summary;

pub const CSV_COLUMNS: &[&str] = &[
    "command",
    "command_index",
    "runs",
    "failed_runs",
    "mean",
    "stddev",
    "min",
    "max",
    "change",
    "change_percent",
    "change_low",
    "change_high",
    "significant",
    "exit_status",
];

/// One command's runs.
pub struct Series {
    pub command: String,
    /// How many have succeeded.
    pub runs: u64,
    /// How many have failed, by how they ended.
    pub failures: BTreeMap<String, u64>,
    /// Each figure's sum, and its value in each run that succeeded.
    figures: Vec<(Figure, Vec<u64>)>,
}

pub struct Row<'a> {
    /// The sum over the runs.
    pub figure: &'a Figure,
    pub spread: Spread,
    /// Against the first command.
    pub change: Option<Change>,
}

pub type Results<'a> = Vec<(&'a Series, Vec<Row<'a>>)>;

impl Series {
    pub fn new(command: String) -> Self {
        Self { command, runs: 0, failures: BTreeMap::new(), figures: Vec::new() }
    }

    pub fn add(&mut self, end: &End, figures: Vec<Figure>) {
        if let Some(why) = end.failure() {
            *self.failures.entry(why).or_default() += 1;
            return;
        }
        self.runs += 1;
        for figure in figures {
            let value = figure.value;
            // An event may be named twice, and a summary's may find no row in some runs.
            let is_its = |(sum, values): &&mut (Figure, Vec<u64>)| {
                is_same(sum, &figure) && (values.len() as u64) < self.runs
            };
            match self.figures.iter_mut().find(is_its) {
                Some((sum, values)) => {
                    sum.add(&figure);
                    values.extend((figure.share() > 0.0).then_some(value));
                }
                None => {
                    let values = Vec::from_iter((figure.share() > 0.0).then_some(value));
                    self.figures.push((figure, values));
                }
            }
        }
    }

    pub fn failed_runs(&self) -> u64 {
        self.failures.values().sum()
    }
}

fn is_same(a: &Figure, b: &Figure) -> bool {
    (&a.event, &a.heading, a.origin) == (&b.event, &b.heading, b.origin)
}

pub fn of(all: &[Series]) -> Results<'_> {
    let comparisons = all[1..].iter().map(|series| series.figures.len()).sum();
    let rows = |index: usize| {
        let rows = all[index].figures.iter().filter_map(move |(figure, values)| {
            let spread = Spread::of(values)?;
            let base = all[0].figures.iter().find(|(first, _)| index > 0 && is_same(first, figure));
            let change = base.and_then(|(_, base)| spread.against(&Spread::of(base)?, comparisons));
            Some(Row { figure, spread, change })
        });
        rows.collect()
    };
    all.iter().enumerate().map(|(index, series)| (series, rows(index))).collect()
}

fn counter(row: &Row<'_>) -> Value {
    let Row { figure, spread, change } = row;
    let mean = |sum: u64| (sum as f64 / spread.runs).round() as u64;
    let more = json!({
        "value": spread.mean.round() as u64,
        "time_enabled_ns": mean(figure.enabled_ns),
        "time_running_ns": mean(figure.running_ns),
        "mean": spread.mean,
        "stddev": spread.deviation,
        "min": spread.min,
        "max": spread.max,
        "change": change.map(|change| change.difference),
        "change_percent": change.and_then(|change| change.percent(change.difference)),
        "change_low": change.map(|change| change.difference - change.margin),
        "change_high": change.map(|change| change.difference + change.margin),
        "significant": change.map(|change| change.is_significant()),
    });
    data::with(data::counter(figure), more)
}

pub fn object(results: &Results<'_>, status: u8, summary: Option<&Summary>) -> Value {
    let (mut commands, mut counters) = (Vec::new(), Vec::new());
    for (index, (series, rows)) in results.iter().enumerate() {
        let command = json!({
            "command": series.command,
            "command_index": index,
            "runs": series.runs,
            "failed_runs": series.failed_runs(),
        });
        counters.extend(rows.iter().map(|row| data::with(counter(row), command.clone())));
        let failures =
            series.failures.iter().map(|(why, runs)| json!({ "ending": why, "runs": runs }));
        commands.push(data::with(command, json!({ "failures": failures.collect::<Value>() })));
    }
    json!({
        "kind": "statistics",
        "commands": commands,
        "counters": counters,
        "confidence": CONFIDENCE,
        "exit_status": status,
        "not_counted": summary.map_or(json!([]), Summary::not_counted),
    })
}
