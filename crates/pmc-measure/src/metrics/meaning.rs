//! What the names on a command line and in formulas stand for.

use std::cell::{Cell, OnceCell};

use libpmc::{ErrorKind, Pmc, Raw};
use pmc_events::metrics::{DURATION, Formula, Metric, Op, first_level, of_cpu, stand_in};

use super::constants::{Constants, tsc_rate};
use super::{Asked, cpu_with_counters};
use crate::error::{Error, Result};

/// In a formula, the packages that the counts are of.
pub const PACKAGES: &str = "#num_packages";
/// How deep metrics may name each other.
const DEPTH_MAX: usize = 16;
const GET_TABLES: &str =
    "`pmccontrol --metrics` lists them, and `pmccontrol --fetch-events` gets the vendor's";

pub struct Library<'a> {
    pmc: &'a Pmc,
    asked: &'a Asked,
    is_system: bool,
    defined: Vec<Metric>,
    of_tables: OnceCell<std::result::Result<Vec<Metric>, String>>,
    constants: OnceCell<Constants>,
    tsc_rate: OnceCell<Option<f64>>,
    /// Whether the formula that is being written out has had an event replaced.
    is_approximate: Cell<bool>,
}

impl From<String> for Error {
    fn from(cause: String) -> Self {
        Self::new(ErrorKind::UnknownEvent, "bad formula", cause)
    }
}

/// The name and the formula of a definition.
fn definition(item: &str) -> Option<(&str, &str)> {
    item.split_once('=').map(|(name, formula)| (name.trim(), formula))
}

impl<'a> Library<'a> {
    pub fn new(pmc: &'a Pmc, asked: &'a Asked, is_system: bool) -> Result<Self> {
        let mut defined = Vec::<Metric>::new();
        for (name, formula) in asked.items.iter().filter_map(|item| definition(item)) {
            let metric = Metric::new(name, formula);
            let why = match (&metric.formula, defined.iter().find(|it| it.is_called(name))) {
                _ if name.is_empty() => "it has no name; write NAME=FORMULA",
                (Err(why), _) => why,
                (_, Some(other)) if other.formula != metric.formula => "it is defined twice",
                _ => {
                    defined.push(metric);
                    continue;
                }
            };
            return Err(Error::new(ErrorKind::UnknownEvent, format!("bad metric \"{name}\""), why));
        }
        let (of_tables, constants, tsc_rate, is_approximate) = Default::default();
        Ok(Self { pmc, asked, is_system, defined, of_tables, constants, tsc_rate, is_approximate })
    }

    pub fn constants(&self) -> Constants {
        *self
            .constants
            .get_or_init(|| self.asked.constants.unwrap_or_else(|| Constants::of(self.pmc)))
    }

    fn first_level(&self) -> Vec<Metric> {
        Raw(self.pmc)
            .cpu()
            .map_or(Vec::new(), |cpu| first_level(cpu, self.constants().threads_per_core > 1))
    }

    fn of_tables(&self) -> Result<&[Metric]> {
        let load = || {
            Raw(self.pmc)
                .cpu()
                .map_or(Ok(Vec::new()), |cpu| of_cpu(cpu, self.asked.directories.clone()))
        };
        self.of_tables.get_or_init(load).as_deref().map_err(|why| {
            Error::unavailable("cannot read the metrics", why, "repair or replace the table")
        })
    }

    /// The metric, or those of the group, that `item` names or defines.
    pub fn find(&self, item: &str) -> Result<Vec<Metric>> {
        let name = definition(item).map_or(item, |(name, _)| name);
        let among = |all: &[Metric]| match all.iter().find(|it| it.is_called(name)) {
            Some(metric) => Some(vec![metric.clone()]),
            None => Some(Vec::from_iter(all.iter().filter(|it| it.is_in(name)).cloned()))
                .filter(|all| !all.is_empty()),
        };
        if let Some(own) = among(&self.defined) {
            return Ok(own);
        }
        among(self.of_tables()?).or_else(|| among(&self.first_level())).ok_or_else(|| Error {
            remedy: Some(format!("{GET_TABLES}; NAME=FORMULA defines one")),
            ..Error::new(
                ErrorKind::UnknownEvent,
                format!("bad metric \"{name}\""),
                "no metric or group has that name",
            )
        })
    }

    /// The top-down tree as far as `level`, each metric before its parts.
    pub fn tree(&self, level: u32) -> Result<Vec<Metric>> {
        let refuse =
            |cause: &str, remedy| Err(Error::unavailable("cannot do top-down", cause, remedy));
        let why_not = self.pmc.machine().no_pmu().map(|why| format!("there is no PMU: {why}"));
        if let Some(why) =
            why_not.or_else(|| crate::phantom_counters(self.pmc.machine()).map(|it| it.cause))
        {
            return refuse(&why, "`pmcstat --by line` shows where the time goes without one");
        }
        let first = self.first_level();
        if level == 1 && !first.is_empty() {
            return Ok(first);
        }
        fn add(
            tree: &mut Vec<Metric>,
            all: &[Metric],
            parent: Option<&str>,
            levels: std::ops::RangeInclusive<u32>,
        ) {
            let is_part = |it: &&Metric| {
                it.node.as_ref().is_some_and(|node| {
                    node.parent.as_deref() == parent && node.level == *levels.start()
                })
            };
            for metric in all.iter().filter(is_part).filter(|_| !levels.is_empty()) {
                if !tree.iter().any(|it| it.name == metric.name) {
                    tree.push(metric.clone());
                    add(tree, all, Some(&metric.name), levels.start() + 1..=*levels.end());
                }
            }
        }
        let mut tree = Vec::new();
        add(&mut tree, self.of_tables()?, None, 1..=level);
        // The built-in sentences are plainer than a table's, and some tables name no event to sample.
        for (metric, own) in tree.iter_mut().filter_map(|it| {
            first
                .iter()
                .find(|own| own.is_called(it.name.trim_start_matches("tma_")))
                .map(|own| (it, own))
        }) {
            metric.description.clone_from(&own.description);
            metric
                .node
                .iter_mut()
                .zip(&own.node)
                .for_each(|(node, own)| node.locators.extend(own.locators.clone()));
        }
        match (tree.is_empty(), first.is_empty()) {
            (false, _) => Ok(tree),
            (true, false) => refuse(
                "the levels below the first are in this CPU's table of metrics, which is not installed",
                "get it with `pmccontrol --fetch-events`",
            ),
            (true, true) => refuse(
                "this CPU has no built-in events for its slots, and no table has them",
                "try `pmccontrol --fetch-events`",
            ),
        }
    }

    /// Its formula with constants and other metrics written out. What is no event to sample here goes
    /// from its node.
    pub fn expand(&self, metric: &mut Metric) -> Result<Formula> {
        self.is_approximate.set(metric.is_approximate);
        let formula = self.formula_of(metric, &[]);
        metric.is_approximate = self.is_approximate.get();
        metric
            .node
            .iter_mut()
            .for_each(|node| node.locators.retain(|event| self.pmc.event(event).is_ok()));
        formula
    }

    /// `within` has the metrics that have named this one.
    fn formula_of(&self, metric: &Metric, within: &[&str]) -> Result<Formula> {
        if within.contains(&&*metric.name) || within.len() >= DEPTH_MAX {
            return Err(format!(
                "{} names itself through other metrics, or they nest past the limit of {DEPTH_MAX}",
                metric.name
            )
            .into());
        }
        let within = [within, &[&metric.name]].concat();
        let is_users = self.defined.iter().any(|it| it.name == metric.name);
        // A metric that is named many times is written out once.
        let mut known = std::collections::HashMap::new();
        metric.formula.clone()?.replace(|name| {
            known
                .entry(name.to_owned())
                .or_insert_with(|| self.meaning(name, &within, is_users))
                .clone()
        })
    }

    fn meaning(&self, name: &str, within: &[&str], is_users: bool) -> Result<Formula> {
        let is_other = |it: &&Metric| it.is_called(name) && within.last() != Some(&&*it.name);
        if name.eq_ignore_ascii_case(DURATION) {
            return Ok(Formula::name(DURATION));
        } else if name.starts_with('#') {
            return self.constant(name);
        } else if let Some(metric) = self.defined.iter().find(is_other).filter(|_| is_users) {
            return self.formula_of(metric, within);
        } else if let Some(formula) =
            cpu_with_counters(self.pmc).filter(|_| !is_users).and_then(|cpu| stand_in(cpu, name))
        {
            self.is_approximate.set(true);
            return Ok(formula);
        }
        let Err(unknown) = self.pmc.event(name) else { return Ok(Formula::name(name)) };
        match self.of_tables().unwrap_or_default().iter().find(is_other) {
            // In a table a metric's name stands for its value before that is scaled.
            Some(metric) => Ok(self
                .formula_of(metric, within)?
                .with(Op::Multiply, Formula::number(if is_users { metric.scale } else { 1.0 }))),
            None => {
                let error = Error::of_library(format!("its event \"{name}\" is missing"), &unknown);
                let looks_like_difference = name.split('-').count() > 1
                    && name.match_indices('-').any(|(at, _)| self.pmc.event(&name[..at]).is_ok());
                Err(if looks_like_difference {
                    Error {
                        cause: "no event has that name".into(),
                        remedy: Some("to subtract, put spaces around the -".into()),
                        ..error
                    }
                } else {
                    error
                })
            }
        }
    }

    fn constant(&self, name: &str) -> Result<Formula> {
        let cpus = self.pmc.machine().active_cpus.len() as f64;
        let (word, event) = name.split_once(' ').unwrap_or((name, ""));
        let cores = || cpus / f64::from(self.constants().threads_per_core);
        Ok(Formula::number(match &*word.to_ascii_lowercase() {
            PACKAGES => return Ok(Formula::name(PACKAGES)),
            "#source_count" => Raw(self.pmc).units(event).map_err(|why| {
                Error::of_library(format!("its event \"{event}\" is missing"), &why)
            })? as f64,
            "#has_event" => u8::from(self.pmc.event(event).is_ok()).into(),
            "#smt_on" => u8::from(self.constants().threads_per_core > 1).into(),
            "#core_wide" => u8::from(self.is_system).into(),
            "#threads_per_core" => self.constants().threads_per_core.into(),
            "#num_cpus" | "#num_cpus_online" => cpus,
            "#num_cores" => cores(),
            "#cores_per_socket" => cores() / f64::from(self.constants().packages),
            "#system_tsc_freq" => {
                self.tsc_rate.get_or_init(tsc_rate).ok_or("this CPU has no TSC".to_owned())?
            }
            _ => return Err(format!("the constant {name} is not known here").into()),
        }))
    }
}
