//! The totals as Prometheus's metric families.

use std::fmt;

use pmc_measure::Unit;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::subject::{Total, doubt};
use crate::subjects::Subjects;

type Labels = Vec<(&'static str, String)>;
/// A family of counters: its name and help, the unit of its totals unless it has all, and its value.
type Family = (&'static str, &'static str, Option<Unit>, fn(&Total) -> f64);

#[rustfmt::skip]
const FAMILIES: [Family; 6] = [
    ("pmc_events", "Events counted, scaled up if the counter took turns.", Some(Unit::Events), |it| it.value as f64),
    ("pmc_time_seconds", "Time counted by a clock event.", Some(Unit::Nanoseconds), |it| it.value as f64 / 1e9),
    ("pmc_energy_joules", "Energy used by the package of the CPU.", Some(Unit::Microjoules), |it| it.value as f64 / 1e6),
    ("pmc_traffic_bytes", "Bytes counted.", Some(Unit::Bytes), |it| it.value as f64),
    ("pmc_time_enabled_seconds", "Time for which the event was to be counted.", None, |it| it.enabled_ns as f64 / 1e9),
    ("pmc_time_running_seconds", "Time for which it was. If this grows more slowly, the count is an estimate.", None, |it| it.running_ns as f64 / 1e9),
];

#[derive(Debug, Default)]
struct Snapshot {
    totals: Vec<(Labels, Total)>,
    metrics: Vec<(Labels, f64)>,
    doubts: Vec<(Labels, f64)>,
    refused: usize,
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, help, unit, value) in FAMILIES {
            let mut totals = self
                .totals
                .iter()
                .filter(|(_, it)| unit.is_none_or(|unit| unit == it.unit))
                .peekable();
            if totals.peek().is_none() {
                continue;
            }
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (labels, total) in totals {
                match unit {
                    Some(Unit::Events) => {
                        ConstCounter::new(total.value).encode(family.encode_family(labels)?)?
                    }
                    _ => ConstCounter::new(value(total)).encode(family.encode_family(labels)?)?,
                }
            }
        }
        let version = vec![
            ("version", env!("CARGO_PKG_VERSION").to_owned()),
            ("os", std::env::consts::OS.to_owned()),
        ];
        let gauges = [
            (
                "pmc_metric",
                "A metric over the time since the last scrape, or at least a second.",
                &self.metrics[..],
            ),
            (
                "pmc_inexact",
                "There while an event or a metric is not exact and whole, with the reason.",
                &self.doubts,
            ),
            (
                "pmc_exporter_refused_targets",
                "Cgroups or jails that cannot be counted.",
                &[(Vec::new(), self.refused as f64)],
            ),
            ("pmc_exporter_build_info", "The version of the exporter.", &[(version, 1.0)]),
        ];
        for (name, help, samples) in gauges.into_iter().filter(|it| !it.2.is_empty()) {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            samples.iter().try_for_each(|(labels, value)| {
                ConstGauge::new(*value).encode(family.encode_family(labels)?)
            })?;
        }
        Ok(())
    }
}

/// Reads every counter, and gives the text of a scrape.
pub fn scrape(subjects: &mut Subjects) -> String {
    subjects.look();
    let mut snapshot = Snapshot { refused: subjects.refused(), ..Snapshot::default() };
    let because = |labels: &Labels, reason: &str| {
        ([labels.clone(), vec![("reason", reason.to_owned())]].concat(), 1.0)
    };
    for (target, subject) in subjects.read() {
        let target = target.map(|name| ("target", name.to_owned()));
        for ((event, cpu), total) in &subject.totals {
            let place = target
                .clone()
                .unwrap_or_else(|| ("cpu", cpu.map_or("all".into(), |cpu| cpu.to_string())));
            let labels = vec![("event", event.clone()), place];
            snapshot.doubts.extend(total.doubt.map(|reason| because(&labels, reason)));
            snapshot.totals.push((labels, total.clone()));
        }
        for worked in &subject.worked {
            let mut labels =
                vec![("metric", worked.metric.name.clone()), ("unit", worked.metric.unit.clone())];
            labels.extend(
                target.clone().or(worked.domain.map(|domain| ("domain", domain.to_string()))),
            );
            let reason =
                if worked.value.is_ok() { doubt(&worked.quality) } else { Some("not-measured") };
            snapshot.doubts.extend(reason.map(|reason| because(&labels, reason)));
            snapshot.metrics.extend(worked.value.iter().map(|&value| (labels.clone(), value)));
        }
    }
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(snapshot));
    prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
    text
}
