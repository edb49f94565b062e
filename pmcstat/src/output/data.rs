//! Counts for programs: JSON lines and CSV, which have the same fields.

use std::io::{self, Write};

use pmc_cli::{Result, as_text, json_line};
use pmc_measure::{Figure, Statistic, Unit};
use pmclog::UNMEASURED;
use serde_json::{Value, json};

use crate::message::warn;
use crate::plan::Format;

/// The first columns of every CSV. They are the fields of a counter.
const COUNTER_FIELDS: [&str; 9] = [
    "event",
    "scope",
    "cpu",
    "value",
    "time_enabled_ns",
    "time_running_ns",
    "source",
    "incomplete",
    "unit",
];

const LACKS_CHILDREN: &str = "children_unmeasured";

pub fn counter(figure: &Figure) -> Value {
    let mut counter = json!({
        "event": figure.event,
        "scope": if figure.is_system { "system" } else { "process" },
        "cpu": figure.cpu,
        "value": figure.value,
        "time_enabled_ns": figure.enabled_ns,
        "time_running_ns": figure.running_ns,
        "source": figure.source(),
        "incomplete": figure.gap.is_some(),
        "unit": match figure.unit {
            Unit::Events => "events",
            Unit::Nanoseconds => "ns",
            Unit::Bytes => "bytes",
            Unit::Microjoules => "uJ",
        },
    });
    if figure.unit == Unit::Microjoules {
        counter["joules"] = json!(figure.value as f64 / 1e6);
    }
    if figure.lacks_children {
        counter[LACKS_CHILDREN] = json!(true);
    }
    if let Some(domain) = figure.domain {
        counter["domain"] = json!(domain.to_string());
    }
    counter
}

/// A value of a row, which for a count is a whole number.
pub fn number(row: &Statistic<'_>, value: f64) -> Value {
    if row.metric.is_some() { json!(value) } else { json!(value.round() as u64) }
}

pub fn values(row: &Statistic<'_>) -> Value {
    row.values.iter().map(|&value| number(row, value)).collect()
}

/// Adds the fields of `more` to `object`.
pub fn with(mut object: Value, more: Value) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}

pub struct Data {
    format: Format,
    /// CSV's columns after the counter's.
    columns: &'static [&'static str],
    has_heading: bool,
    has_warned: bool,
}

impl Data {
    pub fn new(format: Format, columns: &'static [&'static str]) -> Self {
        Self { format, columns, has_heading: false, has_warned: false }
    }

    /// Writes `object` as a line of JSON, or each of its `counters` and `metrics` as a row. A field that the
    /// counter lacks is the object's.
    pub fn write(&mut self, out: &mut impl Write, object: &Value) -> Result<()> {
        if self.format == Format::Json {
            return Ok(out.write_all(json_line(object).as_bytes())?);
        }
        let (mut csv, names) =
            (csv::Writer::from_writer(out), COUNTER_FIELDS.iter().chain(self.columns));
        let mut rows: Vec<Vec<String>> = Vec::new();
        if !std::mem::replace(&mut self.has_heading, true) {
            rows.push(names.clone().map(|&name| name.to_owned()).collect());
        }
        let each = |list| object[list].as_array().into_iter().flatten();
        let metrics = each("metrics")
            .map(|it| with(it.clone(), json!({ "event": it["name"], "scope": "metric" })));
        for counter in each("counters").cloned().chain(metrics) {
            // CSV has no column for this.
            if counter[LACKS_CHILDREN] == true && !std::mem::replace(&mut self.has_warned, true) {
                warn(UNMEASURED);
            }
            let field = |&name: &&str| cell(counter.get(name).unwrap_or(&object[name]));
            rows.push(names.clone().map(field).collect());
        }
        rows.iter().try_for_each(|row| csv.write_record(row)).map_err(io::Error::from)?;
        Ok(csv.flush()?)
    }
}

/// An apostrophe keeps a spreadsheet from taking text for a formula.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", as_text(text))
        }
        Value::String(text) => as_text(text),
        other => other.to_string(),
    }
}
