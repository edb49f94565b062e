//! An event to measure, and its counters. Each counter that counts is a column of a table.

use std::ops::RangeInclusive;
use std::time::Duration;

use libpmc::{Class, Counter, Domain, Flags, Pmc, Reading, Source};

use crate::error::{Error, Result};
use crate::figure::{Figure, Gap, Method, Unit};

/// These CPUs, or all for `None`.
pub type Cpus = Option<Vec<RangeInclusive<u32>>>;

/// Where an event is measured.
#[derive(Clone, PartialEq, Eq)]
pub enum Scope {
    /// In the target processes, on whichever CPU they run.
    Process,
    /// On each of these CPUs, whatever runs there.
    System(Cpus),
}

/// An event to count or to sample.
#[derive(Clone)]
pub struct Wanted {
    /// Its specifier, as the library takes it.
    pub event: String,
    /// The event as the user typed it.
    pub typed: String,
    /// Where it is measured.
    pub scope: Scope,
    /// Whether each interval's figure runs from the start of the measurement.
    pub cumulative: bool,
    /// Events per sample, or 0 for the event's default. `None` counts.
    pub period: Option<u64>,
    /// For a clock, the samples in a second. This takes the period's place.
    pub frequency: Option<u64>,
    /// The flags of its counters.
    pub flags: Flags,
    /// The turn that it must take, if it is multiplexed.
    pub turn: Option<u32>,
    /// Whether it is counted for a metric's sake, and not for its own.
    pub is_for_metrics: bool,
}

impl Wanted {
    /// An event to count.
    pub fn new(event: &str, scope: Scope, flags: Flags) -> Self {
        let (event, typed) = (event.to_owned(), event.to_owned());
        Self {
            event,
            typed,
            scope,
            cumulative: false,
            period: None,
            frequency: None,
            flags,
            turn: None,
            is_for_metrics: false,
        }
    }

    /// The period that comes nearest to its frequency.
    pub(crate) fn ticks(&self, pmc: &Pmc) -> Option<u64> {
        let frequency = self.frequency?;
        Some(((pmc.clock_rate(&self.event)? + frequency / 2) / frequency).max(1))
    }

    /// The nanoseconds from one sample to the next, if it is a clock.
    pub fn period_ns(&self, pmc: &Pmc) -> Option<u64> {
        let by_default = || Self { frequency: Some(1000), ..self.clone() }.ticks(pmc);
        let ticks = self.ticks(pmc).or(self.period.filter(|&it| it > 0)).or_else(by_default)?;
        let nanoseconds =
            (u128::from(ticks) * 1_000_000_000).checked_div(pmc.clock_rate(&self.event)?.into())?;
        // Linux samples no clock more often than this.
        Some(nanoseconds.clamp(10_000, u32::MAX.into()) as u64)
    }
}

/// One counter of an event.
pub struct Column {
    /// The event.
    pub wanted: Wanted,
    /// Its counter.
    pub counter: Counter,
    /// Whether some of the selected CPUs have no such column, as their kind of core lacks the event.
    pub lacks_cpus: bool,
    /// Whether it covers processes, and the driver can miss some of their time slices.
    pub misses_slices: bool,
    /// Whether its targets have had children, as [`Children`](crate::Children) finds out.
    pub had_children: bool,
    /// Whether it logs each thread's share.
    pub(crate) per_thread: bool,
    /// Whether the column before it is of the same event, on another CPU.
    pub(crate) continues: bool,
    /// What it counts.
    pub unit: Unit,
    /// The CPUs that share its counter, if some do.
    pub domain: Option<Domain>,
    /// The reading that the total is measured from, unless that is zero.
    pub(crate) first: Option<Reading>,
    /// The reading that the next figure is measured from, unless that is zero.
    pub(crate) base: Option<Reading>,
}

impl Column {
    /// `p/EVENT` or `s/00/EVENT`.
    pub fn heading(&self) -> String {
        let name = name(&self.wanted.typed);
        let cpu = self.counter.id().cpu();
        cpu.map_or_else(|| format!("p/{name}"), |cpu| format!("s/{cpu:02}/{name}"))
    }

    /// Whether it measures user mode alone, though its event does not ask for that.
    pub fn misses_kernel(&self) -> bool {
        !pmc_events::names_user_mode(&self.wanted.event)
            && self.counter.read().is_ok_and(|reading| reading.source == Source::UserModeOnly)
    }

    /// Whether it measures processes, and not their descendants.
    pub fn leaves_out_children(&self) -> bool {
        self.wanted.scope == Scope::Process && !self.wanted.flags.contains(Flags::DESCENDANTS)
    }

    /// Notes where the TSC stands. In system mode it counts from the boot, not from the start.
    pub fn zero(&mut self) -> Result<()> {
        if self.counter.id().class() == Class::TSC {
            self.first = Some(self.read()?);
            self.base = self.first;
        }
        Ok(())
    }

    /// The figure for an interval of `length` that ends now, `elapsed` into the measurement.
    pub fn next_figure(&mut self, length: Duration, elapsed: Duration) -> Result<Figure> {
        if self.wanted.cumulative {
            return self.total(elapsed);
        }
        let (reading, base) = (self.read()?, self.base);
        self.base = Some(reading);
        Ok(self.figure(reading, base, length))
    }

    /// The figure for the whole run.
    pub fn total(&self, elapsed: Duration) -> Result<Figure> {
        Ok(self.figure(self.read()?, self.first, elapsed))
    }

    fn figure(&self, reading: Reading, base: Option<Reading>, time: Duration) -> Figure {
        let (reading, cpu) =
            (base.map_or(reading, |base| reading.since(&base)), self.counter.id().cpu());
        let figure = Figure::of(&self.wanted.typed, &reading, self.unit, time);
        let gap = figure.gap.or(self.lacks_cpus.then_some(Gap::OtherCores));
        let gap = gap.or(self.misses_slices.then_some(Gap::StockDriver));
        let lacks_children = self.had_children && self.leaves_out_children();
        Figure {
            heading: self.heading(),
            is_system: cpu.is_some(),
            cpu,
            domain: self.domain,
            method: if figure.method == Method::Disturbed && self.counter.id().class() == Class::IAF
            {
                Method::Rounded
            } else {
                figure.method
            },
            gap,
            lacks_children,
            ..figure
        }
    }

    fn read(&self) -> Result<Reading> {
        let what = || format!("cannot read {}", self.heading());
        self.counter.read().map_err(|error| Error::of_library(what(), &error))
    }
}

/// From a figure for each of `columns`, those of the `wanted` events, with each one's CPUs added up
/// if `adds_up`.
pub fn sums(
    columns: &[Column],
    figures: &[Figure],
    adds_up: bool,
    wanted: impl Fn(&Wanted) -> bool,
) -> Vec<Figure> {
    let mut sums = Vec::<Figure>::new();
    for (column, figure) in columns.iter().zip(figures).filter(|it| wanted(&it.0.wanted)) {
        let adds_up = adds_up || column.wanted.is_for_metrics && column.domain.is_none();
        match sums.last_mut().filter(|_| adds_up && column.continues) {
            Some(sum) => sum.add(figure),
            None if adds_up && figure.cpu.is_some() => {
                sums.push(Figure {
                    cpu: None,
                    heading: format!("s/all/{}", name(&figure.event)),
                    ..figure.clone()
                });
            }
            None => sums.push(figure.clone()),
        }
    }
    sums
}

/// An event's part of a heading. A space would make one heading look like two.
fn name(typed: &str) -> String {
    pmc_events::typed_name(typed).split_whitespace().collect::<Vec<_>>().join("_")
}
