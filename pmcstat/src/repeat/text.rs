//! The statistics of repeated runs, for people.

use std::fs::File;

use pmc_cli::as_text;

use super::results::{Results, Row, Series};
use super::statistics::CONFIDENCE;
use crate::figure::marks;
use crate::style::{Cell, Look, Style};

pub fn of(results: &Results<'_>, absence: Option<String>, out: &File) -> String {
    let style = Style::of(out);
    // All commands' columns line up.
    let mut rows = Vec::new();
    for (_, its) in results {
        let change = if its.iter().any(|row| row.change.is_some()) { "change" } else { "" };
        let heading = ["event", "mean", "stddev", "min", "max", change];
        rows.push(heading.map(|word| (word.to_owned(), Look::Dim)).into());
        rows.extend(its.iter().map(|row| cells(row, style)));
    }
    let mut lines = style.align(&rows, "<>>>>><<").into_iter();

    let (mut text, mut notes) = (String::new(), Vec::new());
    for (index, (series, its)) in results.iter().enumerate() {
        let number =
            if results.len() > 1 { format!("Command {}: ", index + 1) } else { String::new() };
        text += &format!("\n{number}{}", title(series, style));
        let table: String = lines.by_ref().take(its.len() + 1).collect();
        text += if its.is_empty() { "" } else { &table };
        for mark in marks(&its.iter().map(|row| row.figure.clone()).collect::<Vec<_>>()) {
            notes.extend((!notes.contains(&mark)).then_some(mark));
        }
    }
    notes.extend(absence);
    text += "\n";
    if results.iter().any(|(_, its)| its.iter().any(|row| row.change.is_some())) {
        let confidence = CONFIDENCE * 100.0;
        let line = format!(
            "# changes are against command 1; the intervals hold together with {confidence}% confidence"
        );
        text += &(style.paint(&line, Look::Dim) + "\n");
    } else if results.len() > 1 {
        notes.push(
            "# nothing to compare: that takes two good runs of command 1, and of another".into(),
        );
    }
    text + &style.notes(&notes)
}

fn title(series: &Series, style: Style) -> String {
    let (command, runs) = (style.paint(&as_text(&series.command), Look::Bold), series.runs);
    let mut text = format!("{command} ({runs} run{})\n", if runs == 1 { "" } else { "s" });
    for (why, failed) in &series.failures {
        let all = runs + series.failed_runs();
        let line = format!("  {failed} of {all} runs failed ({why}), and are left out");
        text += &(style.paint(&line, Look::Red) + "\n");
    }
    text
}

fn cells(row: &Row<'_>, style: Style) -> Vec<Cell> {
    let (spread, unit) = (row.spread, row.figure.unit);
    let mut cells = vec![
        (as_text(&row.figure.heading), Look::Plain),
        (style.real(spread.mean, unit), Look::Bold),
        (
            spread.deviation.map_or("-".into(), |it| format!("± {}", style.real(it, unit))),
            Look::Plain,
        ),
        (style.whole(spread.min, unit), Look::Plain),
        (style.whole(spread.max, unit), Look::Plain),
    ];
    if let Some(change) = row.change {
        let (verdict, look) = match change.is_significant() {
            true if change.difference > 0.0 => ("higher", Look::Red),
            true => ("lower", Look::Green),
            false => ("no difference", Look::Dim),
        };
        let amount = |amount: f64| match change.percent(amount) {
            Some(percent) => format!("{percent:.1}%"),
            None => style.real(amount, unit),
        };
        let sign = if change.difference < 0.0 { '-' } else { '+' };
        cells.push((format!("{sign}{}", amount(change.difference.abs())), look));
        cells.push((format!("± {}", amount(change.margin)), look));
        cells.push((verdict.to_owned(), look));
    }
    cells
}
