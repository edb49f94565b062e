//! The counters of the system or of one service, and totals that only rise.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use libpmc::{Flags, Group, Pmc};
use pmc_measure::metrics::{Metrics, Worked};
use pmc_measure::services::Found;
use pmc_measure::usage::End;
use pmc_measure::{
    Allocator, Column, Error, Figure, Method, Result, Scope, Summary, Targets, Unit, Wanted,
};

use crate::options::Chosen;

const ENERGY: [&str; 3] = ["energy-pkg", "energy-cores", "energy-ram"];
/// Metrics are of the time since they were last worked out, which is at least this long.
const WINDOW_MIN: Duration = Duration::from_secs(1);

/// An event's sums, over every counter that it has had.
#[derive(Clone, Debug)]
pub struct Total {
    pub unit: Unit,
    pub value: u64,
    pub enabled_ns: u64,
    pub running_ns: u64,
    /// Why it is not exact and whole, apart from what the times say.
    pub doubt: Option<&'static str>,
    /// The time since the event last had a turn.
    unmeasured_ns: u64,
}

/// By event and CPU.
pub type Totals = BTreeMap<(String, Option<u32>), Total>;

pub struct Subject {
    columns: Vec<Column>,
    /// What stands in for the system's counters where there are none.
    summary: Option<Summary>,
    metrics: Metrics,
    began: Instant,
    last_read: Instant,
    /// When the metrics' window began, and each column's figure for it so far.
    window: (Instant, Vec<Figure>),
    pub worked: Vec<Worked>,
    pub totals: Totals,
}

impl Total {
    fn of(figure: &Figure) -> Self {
        Self {
            unit: figure.unit,
            value: 0,
            enabled_ns: 0,
            running_ns: 0,
            doubt: None,
            unmeasured_ns: 0,
        }
    }

    /// Each interval is scaled by itself, so a later one never revises the estimate for an earlier.
    /// One without a turn is estimated with the next that has one.
    fn add(&mut self, interval: &Figure) {
        let stretch = match interval.share() {
            _ if interval.is_partial => 0,
            0.0 => {
                self.unmeasured_ns += interval.enabled_ns;
                0
            }
            _ => (u128::from(interval.value) * u128::from(std::mem::take(&mut self.unmeasured_ns)))
                .checked_div(interval.enabled_ns.into())
                .unwrap_or(0),
        };
        self.value = self.value.saturating_add(interval.value).saturating_add(stretch as u64);
        self.enabled_ns += interval.enabled_ns;
        self.running_ns += interval.running_ns;
        self.doubt = self.doubt.or(doubt(&Figure {
            running_ns: interval.enabled_ns * u64::from(!interval.is_partial),
            ..interval.clone()
        }));
    }
}

/// The word for how a figure falls short of being exact and whole, if it does.
pub fn doubt(figure: &Figure) -> Option<&'static str> {
    figure.gap.map(|_| "incomplete").or(Some(figure.source()).filter(|&it| it != "counter"))
}

impl Subject {
    /// Starts to count in `service`, or else on each CPU.
    pub fn open(pmc: &Pmc, chosen: &Chosen, service: Option<Found>) -> Result<Self> {
        let is_system = service.is_none();
        let (scope, flags) = if is_system {
            (Scope::System(None), Flags::empty())
        } else {
            (Scope::Process, Flags::DESCENDANTS)
        };
        let targets = Targets { service, ..Targets::default() };
        let allocator = Allocator {
            pmc,
            targets: &targets,
            multiplex: pmc.machine().can(libpmc::Abilities::USE_GROUPS),
            per_thread: false,
        };
        let (summary, mut columns) = match chosen.has_defaults {
            true => Summary::allocate(allocator, is_system)
                .map(|(summary, columns)| (is_system.then_some(summary), columns))?,
            false => (None, Vec::new()),
        };
        for event in ENERGY.iter().filter(|_| summary.is_some()) {
            columns.extend(
                Allocator { multiplex: false, ..allocator }
                    .columns(&Wanted::new(event, scope.clone(), flags))
                    .into_iter()
                    .flatten(),
            );
        }
        for (typed, event) in &chosen.events {
            if columns.iter().all(|it| !it.wanted.typed.eq_ignore_ascii_case(typed)) {
                columns.extend(allocator.columns(&Wanted {
                    typed: typed.clone(),
                    ..Wanted::new(event, scope.clone(), flags)
                })?);
            }
        }
        let metrics = Metrics::allocate(allocator, &chosen.metrics, &scope, &mut columns)?;
        columns.iter_mut().try_for_each(Column::zero)?;
        let began = Instant::now();
        Group::start_each(&Vec::from_iter(columns.iter().map(|it| &it.counter)))
            .map_err(|why| Error::of_library("cannot start counting", &why))?;
        Ok(Self {
            columns,
            summary,
            metrics,
            began,
            last_read: began,
            window: (began, Vec::new()),
            worked: Vec::new(),
            totals: Totals::new(),
        })
    }

    /// The summary's events that it does without, each with the reason.
    pub fn absent(&self) -> impl Iterator<Item = &(&'static str, Error)> {
        self.summary.iter().flat_map(Summary::absent)
    }

    /// Brings the totals up to date. A counter that cannot be read keeps its own, and is marked.
    pub fn read(&mut self) {
        let now = Instant::now();
        let (length, elapsed) =
            (now - std::mem::replace(&mut self.last_read, now), now - self.began);
        let lost = |it: &Column| Figure {
            running_ns: 0,
            cpu: it.counter.id().cpu(),
            gap: Some(pmc_measure::Gap::Polled),
            ..Figure::new(&it.wanted.typed, 0, it.unit, Method::Counter, length)
        };
        let figures = Vec::from_iter(
            self.columns
                .iter_mut()
                .map(|it| it.next_figure(length, elapsed).unwrap_or_else(|_| lost(it))),
        );
        // An event that metrics need in several turns is exported from the first.
        let firsts =
            BTreeMap::from_iter(figures.iter().rev().map(|it| ((it.event.clone(), it.cpu), it)));
        for (key, figure) in firsts {
            self.totals.entry(key).or_insert_with(|| Total::of(figure)).add(figure);
        }
        let end = End { pid: None, exit: None, elapsed, had_children: false };
        for figure in self.summary.iter().flat_map(|it| it.figures(Vec::new(), &end)) {
            if figure.method != Method::Clock
                && self.columns.iter().all(|it| it.wanted.typed != figure.event)
            {
                let total = self
                    .totals
                    .entry((figure.event.clone(), None))
                    .or_insert_with(|| Total::of(&figure));
                total.add(&Figure {
                    value: figure.value.saturating_sub(total.value),
                    ..Figure::new("", 0, figure.unit, figure.method, length)
                });
            }
        }
        if !self.metrics.is_empty() {
            self.work_out(figures, now);
        }
    }

    fn work_out(&mut self, figures: Vec<Figure>, now: Instant) {
        let (began, sums) = &mut self.window;
        match sums.is_empty() {
            true => *sums = figures,
            false => sums.iter_mut().zip(&figures).for_each(|(sum, figure)| sum.add(figure)),
        }
        let is_over = now - *began >= WINDOW_MIN;
        if is_over || *began == self.began {
            self.worked = self.metrics.work_out(&self.columns, sums, now - *began);
        }
        if is_over {
            self.window = (now, Vec::new());
        }
    }
}

#[test]
fn a_multiplexed_total_only_rises_and_makes_up_for_intervals_without_a_turn() {
    let interval = |value, running_ns| Figure {
        running_ns,
        ..Figure::new("e", value, Unit::Events, Method::Counter, Duration::from_nanos(100))
    };
    let mut total = Total::of(&interval(0, 0));
    let values = [(1000, 50), (0, 0), (0, 0), (10, 25), (0, 100)].map(|(value, running_ns)| {
        total.add(&interval(value, running_ns));
        total.value
    });
    assert_eq!(
        (values, total.enabled_ns, total.running_ns, total.doubt),
        ([1000, 1000, 1000, 1030, 1030], 500, 175, None)
    );
}
