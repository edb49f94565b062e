//! Text tables, for the reports on branches, counts, energy and overflows.

use std::cmp::Reverse;

use pmclog::grow;

use crate::{Map, Profile, percent};

/// Lines in columns. The last `texts` are aligned left, and the others, which are numbers, right.
pub(super) fn aligned(rows: &[Vec<String>], texts: usize) -> String {
    let columns = rows.first().map_or(0, Vec::len);
    let cells = |column| rows.iter().filter_map(move |row| row.get(column));
    // One long C++ name must not push every line's next column away.
    let width = |column| cells(column).map(|it: &String| it.chars().count().min(60)).max();
    let widths: Vec<_> = (0..columns).map(|column| width(column).unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
                match column + texts < columns {
                    true => format!("{cell:>width$}  "),
                    false => format!("{cell:width$}  "),
                }
            });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub(super) fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", percent(part, whole))
}

/// Several figures for each function.
pub(super) struct ByFunction {
    rows: Map<usize, Vec<u64>>,
    pub totals: Vec<u64>,
}

impl ByFunction {
    pub fn new(columns: usize) -> Self {
        Self { rows: Map::default(), totals: vec![0; columns] }
    }

    pub fn add(&mut self, function: usize, column: usize, figure: u64) {
        let row = self.rows.entry(function).or_insert_with(|| vec![0; self.totals.len()]);
        grow(&mut row[column], figure);
        grow(&mut self.totals[column], figure);
    }

    /// The functions with `threshold` percent of any column, then the others as one, then the total.
    pub fn text(
        &self,
        profile: &Profile<'_>,
        threshold: f64,
        headings: Vec<String>,
        cells: impl Fn(&[u64]) -> Vec<String>,
    ) -> String {
        let is_shown = |row: &[u64]| {
            row.iter().zip(&self.totals).any(|(&part, &whole)| percent(part, whole) >= threshold)
        };
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|&(&function, row)| (Reverse(row), &profile.functions[function].name));
        let (shown, others): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|(_, row)| is_shown(row));

        let line = |figures: Vec<String>, function: &str, image: &str| {
            [figures, vec![image.to_owned(), function.to_owned()]].concat()
        };
        let mut lines = vec![line(headings, "FUNCTION", "IMAGE")];
        for (&function, row) in shown {
            let function = &profile.functions[function];
            let image = profile.binary(function).map_or("", |binary| &binary.name);
            lines.push(line(cells(row), &function.name, image));
        }
        if !others.is_empty() {
            let mut sums = vec![0; self.totals.len()];
            for (_, row) in &others {
                sums.iter_mut().zip(*row).for_each(|(sum, &figure)| grow(sum, figure));
            }
            lines.push(line(cells(&sums), &format!("[{} more]", others.len()), ""));
        }
        lines.push(line(cells(&self.totals), "[total]", ""));
        aligned(&lines, 2)
    }
}
