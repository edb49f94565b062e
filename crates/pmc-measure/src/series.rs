//! Each command's repeated runs, and what they come to.

use std::collections::BTreeMap;

use crate::figure::Figure;
use crate::metrics::Worked;
use crate::statistics::{Change, Spread};

/// A figure or a metric over the runs that succeeded.
#[derive(Clone)]
struct Row {
    /// The sum of its figures. A metric's say only how exact it is.
    figure: Figure,
    /// A metric as the last run had it.
    metric: Option<Worked>,
    values: Vec<f64>,
    /// The last run that has added to it.
    run: u64,
}

/// One command's runs.
pub struct Series {
    /// The command line.
    pub command: String,
    /// How many have succeeded.
    pub runs: u64,
    /// How many have failed, by how they ended.
    pub failures: BTreeMap<String, u64>,
    rows: Vec<Row>,
}

/// One figure or metric over a command's runs.
pub struct Statistic<'a> {
    /// The sum over the runs.
    pub figure: &'a Figure,
    /// The metric, if it is one.
    pub metric: Option<&'a Worked>,
    /// Its value in each run that has one.
    pub values: &'a [f64],
    /// Its mean and spread.
    pub spread: Spread,
    /// Against the first command.
    pub change: Option<Change>,
}

/// Each command with its statistics.
pub type Results<'a> = Vec<(&'a Series, Vec<Statistic<'a>>)>;

impl Row {
    fn is_like(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.figure.method, it.metric.is_some());
        (&self.figure.event, &self.figure.heading, key(self))
            == (&other.figure.event, &other.figure.heading, key(other))
    }
}

impl Series {
    /// A command that has not run yet.
    pub fn new(command: String) -> Self {
        Self { command, runs: 0, failures: BTreeMap::new(), rows: Vec::new() }
    }

    /// An earlier series of `command`, with those of this one's rows that it has `values` for. That is
    /// told whether the row is a metric's.
    pub fn earlier(
        &self,
        command: String,
        values: impl Fn(&Figure, bool) -> Option<Vec<f64>>,
    ) -> Self {
        let row =
            |it: &Row| Some(Row { values: values(&it.figure, it.metric.is_some())?, ..it.clone() });
        let rows = Vec::from_iter(self.rows.iter().filter_map(row));
        Self {
            runs: rows.iter().map(|it| it.values.len() as u64).max().unwrap_or(0),
            rows,
            ..Self::new(command)
        }
    }

    /// Adds a run. The figures of one that has had a `failure` are left out.
    pub fn add(&mut self, failure: Option<String>, figures: Vec<Figure>, metrics: Vec<Worked>) {
        if let Some(why) = failure {
            *self.failures.entry(why).or_default() += 1;
            return;
        }
        self.runs += 1;
        let run = self.runs;
        let of_metric = |it: Worked| Row {
            figure: it.quality.clone(),
            values: Vec::from_iter(it.value.clone()),
            metric: Some(it),
            run,
        };
        let of_figure = |figure: Figure| Row {
            values: Vec::from_iter((figure.share() > 0.0).then_some(figure.value as f64)),
            figure,
            metric: None,
            run,
        };
        for new in metrics.into_iter().map(of_metric).chain(figures.into_iter().map(of_figure)) {
            // An event may be named twice, and a summary's may find no row in some runs.
            match self.rows.iter_mut().find(|row| row.is_like(&new) && row.run < run) {
                Some(row) => {
                    row.figure.add(&new.figure);
                    row.values.extend(new.values);
                    row.run = run;
                    row.metric = row.metric.take().filter(|it| it.value.is_err()).or(new.metric);
                }
                None => self.rows.push(new),
            }
        }
    }

    /// How many runs have failed.
    pub fn failed_runs(&self) -> u64 {
        self.failures.values().sum()
    }

    /// The metrics that some run could not work out, each as the first such run had it.
    pub fn unworked(&self) -> impl Iterator<Item = &Worked> {
        self.rows.iter().flat_map(|row| &row.metric).filter(|it| it.value.is_err())
    }
}

/// Each command's statistics, with their changes against the first command.
pub fn compare(all: &[Series]) -> Results<'_> {
    let comparisons = all[1..].iter().map(|series| series.rows.len()).sum();
    let spread = |row: &Row| Spread::of(row.values.iter().copied());
    let rows = |index: usize| {
        let rows = all[index].rows.iter().filter_map(move |row| {
            let (own, base) =
                (spread(row)?, all[0].rows.iter().find(|first| index > 0 && first.is_like(row)));
            let change = base.and_then(|base| own.against(&spread(base)?, comparisons));
            Some(Statistic {
                figure: &row.figure,
                metric: row.metric.as_ref(),
                values: &row.values,
                spread: own,
                change,
            })
        });
        rows.collect()
    };
    all.iter().enumerate().map(|(index, series)| (series, rows(index))).collect()
}
