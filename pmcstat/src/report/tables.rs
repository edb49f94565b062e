//! The reports that have no file of their own, and follow each other on the output.

use std::fs::File;
use std::io::{self, Write};

use pmc_cli::{Failure, Result, Status, json_line};
use pmc_profile::{Breakdown, Difference, Profile, Tally};
use serde_json::{Value, json};

use crate::message::warn;
use crate::output::data::cell;
use crate::plan::Format;
use crate::plan::report::Request;
use crate::stream::Stream;

pub fn write(
    profile: &Profile<'_>,
    difference: Option<&Difference<'_>>,
    request: &Request,
    quiet: bool,
    out: &File,
) -> Result<()> {
    let (mut tables, mut out) = (Vec::new(), Stream::new(out));
    let breakdown = (!request.by.is_empty()).then(|| profile.by(&request.by));
    match (&breakdown, request.format) {
        (Some(table), Format::Json) => {
            return Ok(out.write_all(json_line(&as_json(table, profile.notes())).as_bytes())?);
        }
        (Some(table), Format::Csv) => return Ok(write_csv(table, out)?),
        _ => tables.extend(
            breakdown.map(|table| table.text(request.threshold)).filter(|it| !it.is_empty()),
        ),
    }
    tables.extend(
        difference.filter(|_| request.lists_changes()).map(|it| it.text(request.threshold)),
    );
    let mut missing = None;
    for name in &request.annotate {
        profile
            .annotate(name.trim())
            .map_or_else(|| missing = Some(name), |text| tables.push(text));
    }
    for (option, table) in &request.tables {
        match table(profile, request.threshold) {
            Some(table) => tables.push(table),
            // Where there are no samples at all, another warning has said why.
            None if quiet || (profile.statistics().total == 0 && needs_samples(request)) => {}
            None => warn(format_args!(
                "the report of --{option} is empty: the log has no such records; write one with --{option} -O"
            )),
        }
    }
    let notes = if tables.is_empty() { Vec::new() } else { profile.notes() };
    let text =
        String::from_iter(notes.iter().map(|note| format!("# {note}\n"))) + &tables.join("\n");
    out.write_all(text.as_bytes())?;
    missing.map_or(Ok(()), |name| {
        Err(Failure::new(Status::Data, format!("cannot annotate \"{name}\": no sample is in a function of that name; --by function lists them")))
    })
}

pub fn needs_samples(request: &Request) -> bool {
    !matches!(request.tables[..], [("overflows-only", _)])
}

fn names(table: &Breakdown) -> impl Iterator<Item = &'static str> {
    table.columns.iter().copied().chain(["self", "inclusive", "event"])
}

fn fields(row: &Tally) -> impl Iterator<Item = Value> {
    let keys = row.values.iter().map(|value| match value {
        pmc_profile::Value::Text(text) => json!(text),
        pmc_profile::Value::Number(number) => json!(number),
    });
    keys.chain([json!(row.own), json!(row.inclusive), json!(row.event)])
}

fn as_json(table: &Breakdown, notes: Vec<String>) -> Value {
    let rows = Value::from_iter(
        table.rows.iter().map(|row| Value::from_iter(names(table).zip(fields(row)))),
    );
    let events = Value::from_iter(
        table.totals.iter().map(|(event, samples)| json!({ "event": event, "samples": samples })),
    );
    json!({ "kind": "samples", "events": events, "notes": notes, "rows": rows })
}

fn write_csv(table: &Breakdown, out: impl Write) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(names(table))?;
    table.rows.iter().try_for_each(|row| csv.write_record(fields(row).map(|it| cell(&it))))?;
    csv.flush()
}
