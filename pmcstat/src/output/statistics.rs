//! The statistics of repeated runs, as text or as data.

use std::fs::File;
use std::io::Write;

use pmc_cli::{Result, as_text};
use pmc_measure::metrics::Worked;
use pmc_measure::{CONFIDENCE, Results, Series, Statistic, Summary, Verdict};
use serde_json::{Value, json};

use super::data::{self, Data};
use super::marks::marks;
use super::style::{Cell, Look, Style};
use super::{metrics, summary};
use crate::plan::{Format, Repeat};
use crate::stream::Stream;

#[rustfmt::skip]
const CSV_COLUMNS: &[&str] = &[
    "command", "command_index", "runs", "failed_runs", "mean", "stddev", "min", "max",
    "change", "change_percent", "change_low", "change_high", "significant", "exit_status", "median", "verdict", "domain", "reason",
];

pub fn print(
    plan: &Repeat,
    results: &Results<'_>,
    summary: Option<&Summary>,
    status: u8,
    file: &File,
) -> Result<()> {
    let mut out = Stream::new(file);

    if plan.counting.format != Format::Text {
        let object = object(results, status, summary);
        return Data::new(plan.counting.format, CSV_COLUMNS).write(&mut out, &object);
    }
    let absence = summary.and_then(summary::absence).filter(|_| !plan.text.quiet);
    Ok(out.write_all(text(results, absence, file).as_bytes())?)
}

fn text(results: &Results<'_>, absence: Option<String>, out: &File) -> String {
    let style = Style::of(out);
    // All commands' columns line up.
    let mut rows = Vec::new();
    for (_, its) in results {
        let change = if its.iter().any(|row| row.change.is_some()) { "change" } else { "" };
        let heading = ["event", "mean", "stddev", "min", "max", "median", change];
        rows.push(heading.map(|word| (word.to_owned(), Look::Dim)).into());
        rows.extend(its.iter().map(|row| cells(row, style)));
    }
    let mut lines = style.align(&rows, "<>>>>>><<").into_iter();

    let (mut text, mut notes) = (String::new(), Vec::new());
    for (index, (series, its)) in results.iter().enumerate() {
        let number =
            if results.len() > 1 { format!("Command {}: ", index + 1) } else { String::new() };
        text += &format!("\n{number}{}", title(series, style));
        let table: String = lines.by_ref().take(its.len() + 1).collect();
        text += if its.is_empty() { "" } else { &table };
        let marks = marks(&its.iter().map(|row| row.figure.clone()).collect::<Vec<_>>());
        for mark in marks.into_iter().chain(series.unworked().filter_map(metrics::absence)) {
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

fn cells(row: &Statistic<'_>, style: Style) -> Vec<Cell> {
    let (spread, unit) = (row.spread, row.figure.unit);
    let real =
        |value| if row.metric.is_some() { metrics::number(value) } else { style.real(value, unit) };
    let whole =
        |value| if row.metric.is_some() { real(value) } else { style.whole(value as u64, unit) };
    let deviation = spread.deviation.map(|it| format!("± {}", real(it)));
    let mut cells = vec![
        (as_text(&row.figure.heading), Look::Plain),
        (real(spread.mean), Look::Bold),
        (deviation.unwrap_or("-".into()), Look::Plain),
        (whole(spread.min), Look::Plain),
        (whole(spread.max), Look::Plain),
        (real(spread.median), Look::Plain),
    ];
    if let Some(change) = row.change {
        let look = match change.verdict() {
            Verdict::Higher => Look::Red,
            Verdict::Lower => Look::Green,
            Verdict::NoDifference => Look::Dim,
            Verdict::Inconclusive => Look::Yellow,
        };
        let amount = |amount: f64| match change.percent(amount) {
            Some(percent) => format!("{percent:.1}%"),
            None => real(amount),
        };
        let sign = if change.difference < 0.0 { '-' } else { '+' };
        cells.push((format!("{sign}{}", amount(change.difference.abs())), look));
        cells.push((format!("± {}", amount(change.margin)), look));
        cells.push((change.verdict().words().to_owned(), look));
    }
    cells
}

fn counter(row: &Statistic<'_>) -> Value {
    let Statistic { figure, metric, spread, change, .. } = row;
    let mean = |sum: u64| (sum as f64 / spread.runs).round() as u64;
    let more = json!({
        "value": data::number(row, spread.mean),
        "time_enabled_ns": mean(figure.enabled_ns),
        "time_running_ns": mean(figure.running_ns),
        "mean": spread.mean,
        "median": spread.median,
        "values": data::values(row),
        "verdict": change.map(|change| change.verdict().words()),
        "stddev": spread.deviation,
        "min": data::number(row, spread.min), "max": data::number(row, spread.max),
        "change": change.map(|change| change.difference),
        "change_percent": change.and_then(|change| change.percent(change.difference)),
        "change_low": change.map(|change| change.difference - change.margin),
        "change_high": change.map(|change| change.difference + change.margin),
        "significant": change.map(|change| change.is_significant()),
    });
    let metric = metric.map(|it| {
        metrics::object(&Worked { quality: (*figure).clone(), value: Ok(0.0), ..it.clone() }, &[])
    });
    data::with(metric.unwrap_or_else(|| data::counter(figure)), more)
}

fn object(results: &Results<'_>, status: u8, summary: Option<&Summary>) -> Value {
    let (mut commands, mut counters, mut metrics) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (series, rows)) in results.iter().enumerate() {
        let command = json!({
            "command": series.command,
            "command_index": index,
            "runs": series.runs,
            "failed_runs": series.failed_runs(),
        });
        for row in rows {
            if row.metric.is_some() { &mut metrics } else { &mut counters }
                .push(data::with(counter(row), command.clone()));
        }
        let absent = series
            .unworked()
            .filter(|it| rows.iter().all(|row| row.figure.heading != it.quality.heading));
        metrics.extend(absent.map(|it| data::with(metrics::object(it, &[]), command.clone())));
        let failures =
            series.failures.iter().map(|(why, runs)| json!({ "ending": why, "runs": runs }));
        commands.push(data::with(command, json!({ "failures": failures.collect::<Value>() })));
    }
    let mut object = json!({
        "kind": "statistics",
        "commands": commands,
        "counters": counters,
        "confidence": CONFIDENCE,
        "exit_status": status,
        "not_counted": summary::not_counted(summary),
    });
    if !metrics.is_empty() {
        object["metrics"] = json!(metrics);
    }
    object
}
