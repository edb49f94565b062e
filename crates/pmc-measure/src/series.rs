//! Each command's repeated runs, and what they come to.

use std::collections::BTreeMap;

use crate::figure::Figure;
use crate::statistics::{Change, Spread};

/// One command's runs.
pub struct Series {
    /// The command line.
    pub command: String,
    /// How many have succeeded.
    pub runs: u64,
    /// How many have failed, by how they ended.
    pub failures: BTreeMap<String, u64>,
    /// Each figure's sum, and its value in each run that succeeded.
    figures: Vec<(Figure, Vec<u64>)>,
}

/// One figure over a command's runs.
pub struct Statistic<'a> {
    /// The sum over the runs.
    pub figure: &'a Figure,
    /// Its value in each run.
    pub values: &'a [u64],
    /// Its mean and spread.
    pub spread: Spread,
    /// Against the first command.
    pub change: Option<Change>,
}

impl Series {
    /// A command that has not run yet.
    pub fn new(command: String) -> Self {
        Self { command, runs: 0, failures: BTreeMap::new(), figures: Vec::new() }
    }

    /// An earlier series of `command`, with those of this one's figures that it has `values` for.
    pub fn earlier(&self, command: String, values: impl Fn(&Figure) -> Option<Vec<u64>>) -> Self {
        let figures = Vec::from_iter(
            self.figures.iter().filter_map(|(it, _)| Some((it.clone(), values(it)?))),
        );
        Self {
            runs: figures.iter().map(|it| it.1.len() as u64).max().unwrap_or(0),
            figures,
            ..Self::new(command)
        }
    }

    /// Adds a run. The figures of one that has had a `failure` are left out.
    pub fn add(&mut self, failure: Option<String>, figures: Vec<Figure>) {
        if let Some(why) = failure {
            *self.failures.entry(why).or_default() += 1;
            return;
        }
        self.runs += 1;
        for figure in figures {
            let value = (figure.share() > 0.0).then_some(figure.value);
            // An event may be named twice, and a summary's may find no row in some runs.
            let is_its = |(sum, values): &&mut (Figure, Vec<u64>)| {
                is_same(sum, &figure) && (values.len() as u64) < self.runs
            };
            match self.figures.iter_mut().find(is_its) {
                Some((sum, values)) => {
                    sum.add(&figure);
                    values.extend(value);
                }
                None => self.figures.push((figure, Vec::from_iter(value))),
            }
        }
    }

    /// How many runs have failed.
    pub fn failed_runs(&self) -> u64 {
        self.failures.values().sum()
    }
}

fn is_same(a: &Figure, b: &Figure) -> bool {
    (&a.event, &a.heading, a.method) == (&b.event, &b.heading, b.method)
}

/// Each command's statistics, with their changes against the first command.
pub fn compare(all: &[Series]) -> Vec<(&Series, Vec<Statistic<'_>>)> {
    let comparisons = all[1..].iter().map(|series| series.figures.len()).sum();
    let rows = |index: usize| {
        let rows = all[index].figures.iter().filter_map(move |(figure, values)| {
            let spread = Spread::of(values)?;
            let base = all[0].figures.iter().find(|(first, _)| index > 0 && is_same(first, figure));
            let change = base.and_then(|(_, base)| spread.against(&Spread::of(base)?, comparisons));
            Some(Statistic { figure, values, spread, change })
        });
        rows.collect()
    };
    all.iter().enumerate().map(|(index, series)| (series, rows(index))).collect()
}
