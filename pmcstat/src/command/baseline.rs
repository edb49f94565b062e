//! A stored baseline, and the gate that compares a new series with it. `docs/json.md` has its format.

use std::io::Read;
use std::path::Path;

use libpmc::Pmc;
use pmc_cli::{Failure, Result, Status};
use pmc_measure::{Figure, Series, Statistic};
use serde_json::{Value, json};

use crate::message::warn;
use crate::output::data;
use crate::plan::Repeat;

const FORMAT: &str = "pmcstat-baseline";
const VERSION: u64 = 1;
const BYTES_MAX: u64 = 256 << 20;

pub struct Baseline(Value);

/// The processor's model and its number of CPUs.
fn machine(pmc: &Pmc) -> Value {
    let model =
        libpmc::Raw(pmc).cpu().map_or(pmc.machine().cpu_type.clone(), |cpu| cpu.to_string());
    json!({ "cpu": model, "cpus": pmc.machine().active_cpus.len(), "system": std::env::consts::OS })
}

/// What two figures must agree in, besides their event, to be compared.
fn manner(figure: &Figure, is_metric: bool) -> Value {
    // An estimate stands for the same thing as a whole count.
    let source =
        Figure { running_ns: figure.enabled_ns, is_upper_bound: false, ..figure.clone() }.source();
    let mut manner = json!({ "is_system": figure.is_system, "cpu": figure.cpu, "source": source, "children_unmeasured": figure.lacks_children });
    if is_metric {
        manner["metric"] = json!(figure.heading.to_lowercase());
    }
    manner
}

fn is_event(name: &Value, event: &str) -> bool {
    name.as_str().is_some_and(|name| name.eq_ignore_ascii_case(event))
}

pub fn to_json(pmc: &Pmc, series: &Series, rows: &[Statistic<'_>]) -> Value {
    let counter = |row: &Statistic<'_>| json!({ "event": row.figure.event, "manner": manner(row.figure, row.metric.is_some()), "values": data::values(row) });
    let counters = Value::from_iter(rows.iter().map(counter));
    json!({ "format": FORMAT, "version": VERSION, "command": series.command, "machine": machine(pmc), "counters": counters })
}

impl Baseline {
    /// Reads it, and checks that it can serve `plan`.
    pub fn read(path: &Path, plan: &Repeat, pmc: &Pmc) -> Result<Self> {
        let name = path.display();
        let bad = |why: &dyn std::fmt::Display| {
            Failure::new(Status::Data, format!("bad baseline \"{name}\": {why}"))
        };
        let mut text = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(BYTES_MAX).read_to_end(&mut text))
            .map_err(|error| {
                Failure::new(
                    Status::NoInput,
                    format!("cannot read the baseline \"{name}\": {error}; write one with --save"),
                )
            })?;
        let stored: Value =
            serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text))
                .map_err(|error| {
                    bad(&format_args!(
                        "it is not whole JSON of up to 256 MiB ({error}); write one with --save"
                    ))
                })?;
        match stored["version"].as_u64().filter(|_| stored["format"] == FORMAT) {
            Some(1..=VERSION) => {}
            Some(version) => {
                return Err(bad(&format_args!(
                    "it has version {version}, and this pmcstat reads up to {VERSION}; upgrade it"
                )));
            }
            None => return Err(bad(&"--save did not write it")),
        }
        let this = Self(stored);
        if let Some((event, _)) =
            plan.limits.iter().find(|it| !this.counters().any(|its| is_event(&its["event"], &it.0)))
        {
            let events =
                Vec::from_iter(this.counters().filter_map(|it| it["event"].as_str())).join(", ");
            return Err(bad(&format_args!(
                "it has no \"{event}\" for --max-increase, only {events}"
            )));
        }
        let (then, now) = (&this.0["machine"], machine(pmc));
        let shown =
            |it: &Value| format!("{} CPUs of {} under {}", it["cpus"], it["cpu"], it["system"]);
        if *then != now {
            warn(format_args!(
                "the baseline is from another CPU or machine: {}, and this has {}",
                shown(then),
                shown(&now)
            ));
        }
        if this.0["command"] != plan.commands[0].0 {
            warn(format_args!("the baseline is of another command: {}", this.0["command"]));
        }
        Ok(this)
    }

    fn counters(&self) -> impl Iterator<Item = &Value> {
        self.0["counters"].as_array().into_iter().flatten()
    }

    /// Its runs, with the figures that `new` has too.
    pub fn series(&self, new: &Series) -> Series {
        new.earlier(
            format!("{} (baseline)", self.0["command"].as_str().unwrap_or_default()),
            |figure, is_metric| {
                let counter = self.counters().find(|it| {
                    is_event(&it["event"], &figure.event)
                        && it["manner"] == manner(figure, is_metric)
                })?;
                counter["values"].as_array()?.iter().map(Value::as_f64).collect()
            },
        )
    }
}

/// A line for each of `limits` that the new `rows` exceed. A limit that cannot be checked is a failure.
pub fn breaches(limits: &[(String, f64)], rows: &[Statistic<'_>]) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (event, limit) in limits {
        let its =
            Vec::from_iter(rows.iter().filter(|row| row.figure.event.eq_ignore_ascii_case(event)));
        let changes: Option<Vec<_>> = its.iter().map(|row| row.change).collect();
        let why = match changes {
            _ if its.is_empty() => {
                "this run did not count it; name the events as they were for --save"
            }
            None => {
                "the baseline counted it in another way, or in too few runs; use the same events, -d and user, or save it again"
            }
            Some(changes) => {
                lines.extend(changes.iter().filter(|change| change.exceeds(*limit)).map(|change| {
                    let amount = change.percent(change.difference).map_or("from 0".into(), |it| format!("by {it:.1}%"));
                    format!("{event} has risen {amount}, which is beyond both its limit of {limit}% and the noise")
                }));
                continue;
            }
        };
        return Err(Failure::new(
            Status::Data,
            format!("cannot check the limit on \"{event}\": {why}"),
        ));
    }
    Ok(lines)
}
