//! Working metrics out from counts.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use libpmc::Domain;
use pmc_events::metrics::{DURATION, Formula, Metric};

use super::meaning::PACKAGES;
use super::{Metrics, Planned};
use crate::column::Column;
use crate::figure::{Figure, Method, Unit};

/// A share of the slots below this percentage is not worth looking into.
const SHARE_MIN: f64 = 10.0;

/// A metric's value over some time.
#[derive(Clone, Debug)]
pub struct Worked {
    /// The metric.
    pub metric: Metric,
    /// Whether it is there as a part of the top-down tree.
    pub is_in_tree: bool,
    /// The CPUs that it is of, if it is not of all.
    pub domain: Option<Domain>,
    /// Its value, which is finite, or why it has none.
    pub value: Result<f64, String>,
    /// How exact it is, which is as the least exact of its counts. This has its label, and no value.
    pub quality: Figure,
}

impl Metrics {
    /// Each metric over `elapsed`, from a figure for each of `columns`. One that has only events of
    /// units outside the cores comes for each domain, and then for all if there are several.
    pub fn work_out(
        &self,
        columns: &[Column],
        figures: &[Figure],
        elapsed: Duration,
    ) -> Vec<Worked> {
        let mut all = Vec::new();
        let by_id = HashMap::<_, _>::from_iter(
            columns.iter().map(|it| it.counter.id().0).zip(figures).filter(|_| !self.is_empty()),
        );
        for planned in &self.planned {
            let counts =
                Vec::from_iter(planned.inputs.iter().map(|(event, ids)| {
                    (&**event, Vec::from_iter(ids.iter().map(|id| by_id[&id.0])))
                }));
            let each = BTreeSet::from_iter(
                counts.iter().map(|(_, its)| BTreeSet::from_iter(its.iter().map(|it| it.domain))),
            );
            let domains = Vec::from_iter(
                each.first().filter(|_| each.len() == 1).into_iter().flatten().flatten().copied(),
            );
            let whole = (domains.len() != 1).then_some(None);
            all.extend(
                domains
                    .into_iter()
                    .map(Some)
                    .chain(whole)
                    .map(|domain| self.one(planned, &counts, domain, elapsed)),
            );
        }
        all
    }

    fn one(
        &self,
        planned: &Planned,
        counts: &[(&str, Vec<&Figure>)],
        domain: Option<Domain>,
        elapsed: Duration,
    ) -> Worked {
        let is_here = |figure: &&&Figure| domain.is_none() || figure.domain == domain;
        let method =
            if planned.metric.is_approximate { Method::Approximate } else { Method::Counter };
        let mut quality = Figure::new(&planned.metric.name, 0, Unit::Events, method, elapsed);
        quality.heading.extend(domain.map(|domain| format!(" ({domain})")));
        for figure in counts.iter().flat_map(|(_, its)| its).filter(is_here) {
            if figure.share() < quality.share() {
                (quality.enabled_ns, quality.running_ns, quality.is_partial) =
                    (figure.enabled_ns, figure.running_ns, figure.is_partial);
            }
            if quality.method == Method::Counter || figure.method == Method::UserMode {
                quality.method = figure.method;
            }
            (quality.gap, quality.is_system) = (quality.gap.or(figure.gap), figure.is_system);
        }
        let value_of = |name: &str| match counts.iter().find(|(event, _)| *event == name) {
            _ if name == DURATION => Ok(elapsed.as_secs_f64()),
            _ if name == PACKAGES => Ok(if domain.is_some() { 1.0 } else { self.packages }),
            Some((_, its))
                if its.iter().filter(is_here).all(|it| it.share() > 0.0 || it.is_partial) =>
            {
                Ok(its.iter().filter(is_here).map(|it| it.value as f64).sum())
            }
            _ => Err(format!("the turn of its event \"{name}\" never came; count for longer")),
        };
        let formula: Result<&Formula, String> =
            planned.formula.as_ref().map_err(|why| format!("{}: {}", why.what, why.cause));
        // Adding 0 makes a negative zero plain.
        let value = formula
            .and_then(|it| it.value(value_of))
            .map(|value| value * planned.metric.scale + 0.0);
        let value = value.and_then(|value| {
            if value.is_finite() { Ok(value) } else { Err("its value is too large".into()) }
        });
        Worked {
            metric: planned.metric.clone(),
            is_in_tree: planned.is_in_tree,
            domain,
            value,
            quality,
        }
    }
}

/// The branch of the top-down tree that matters, from the first level down: at each the largest part.
/// Useful work leads only if no waste is large.
pub fn culprits(all: &[Worked]) -> Vec<&Worked> {
    let largest = |parent: Option<&str>, is_fit: &dyn Fn(&Worked, f64) -> bool| {
        let is_part = |it: &&Worked| {
            it.is_in_tree
                && it.metric.node.as_ref().is_some_and(|node| node.parent.as_deref() == parent)
        };
        let parts =
            all.iter().filter(is_part).filter_map(|it| Some((it, *it.value.as_ref().ok()?)));
        parts
            .filter(|&(it, value)| value > 0.0 && is_fit(it, value))
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map(|it| it.0)
    };
    let is_waste = |it: &Worked, value| {
        value >= SHARE_MIN && !it.metric.name.to_ascii_lowercase().ends_with("retiring")
    };
    let first = largest(None, &is_waste).or_else(|| largest(None, &|_, _| true));
    std::iter::successors(first, |above| largest(Some(&above.metric.name), &|_, _| true))
        .take(all.len())
        .collect()
}
