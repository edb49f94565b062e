//! The counters of a run. Each that counts is a column of the table.

use std::time::Duration;

use libpmc::{Class, Counter, Flags, Pmc, Reading};
use pmc_cli::{Context, Failure, Result, Status};

use crate::counters::{allocate_attached, allocate_on_cpus, cpus, request};
use crate::extras::implied_member;
use crate::figure::{Figure, Gap, Unit};
use crate::options::{Options, Scope, Wanted};
use crate::summary::Summary;

pub struct Column {
    /// `p/EVENT` or `s/00/EVENT`.
    pub heading: String,
    pub event: String,
    pub counter: Counter,
    /// Whether it logs each thread's share.
    pub per_thread: bool,
    pub takes_samples: bool,
    /// Whether some of the selected CPUs have no such column, as their kind of core lacks the event.
    pub lacks_cpus: bool,
    /// The event as it was typed, and which of the run's events that is.
    typed: String,
    place: usize,
    unit: Unit,
    cumulative: bool,
    is_in_group: bool,
    /// The reading that the total is measured from, unless that is zero.
    first: Option<Reading>,
    /// The reading that the next figure is measured from, unless that is zero.
    base: Option<Reading>,
}

impl Column {
    /// Whether it samples user mode alone, though its event does not say so.
    pub fn misses_kernel_samples(&self) -> bool {
        self.counter.id().mode().is_sampling() && self.misses_kernel()
    }

    fn misses_kernel(&self) -> bool {
        !pmc_events::names_user_mode(&self.event)
            && self
                .counter
                .read()
                .is_ok_and(|reading| reading.source == libpmc::Source::UserModeOnly)
    }

    /// Its event, with the qualifier that the system has imposed.
    pub fn name_in_log(&self) -> String {
        let misses_kernel =
            self.misses_kernel_samples() || (self.is_in_group && self.misses_kernel());
        format!("{}{}", self.event, if misses_kernel { ",usr" } else { "" })
    }

    /// What to say of a sampling counter whose event one kind of core lacks.
    pub fn partial_samples(&self) -> Option<String> {
        let reading =
            self.counter.read().ok().filter(|it| it.turns.is_some_and(|it| it.partial))?;
        Some(pmc_profile::one_kind_only(&self.event, 100.0 * reading.share()))
    }

    /// Gives the TSC in system mode a zero, since it has none of its own.
    pub fn zero(&mut self) -> Result<()> {
        if self.counter.id().class() == Class::TSC {
            self.first = Some(self.read()?);
            self.base = self.first;
        }
        Ok(())
    }

    /// The figure for the next line, which ends an interval of `length`.
    pub fn next_figure(&mut self, length: Duration, elapsed: Duration) -> Result<Figure> {
        if self.cumulative {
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
        let figure = Figure::of(&self.typed, &reading, self.unit, time);
        let gap = figure.gap.or(self.lacks_cpus.then_some(Gap::OtherCores));
        Figure { heading: self.heading.clone(), is_system: cpu.is_some(), cpu, gap, ..figure }
    }

    fn read(&self) -> Result<Reading> {
        self.counter.read().context(format_args!("cannot read {}", self.heading))
    }
}

/// Each column's figure, or with `sums` one for all CPUs of each event.
pub fn figures(
    columns: &mut [Column],
    sums: bool,
    figure_of: impl Fn(&mut Column) -> Result<Figure>,
) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for same in columns.chunk_by_mut(|a, b| sums && a.place == b.place) {
        let mut sum = figure_of(&mut same[0])?;
        for column in &mut same[1..] {
            sum.add(&figure_of(column)?);
        }
        if sums && sum.cpu.take().is_some() {
            sum.heading = format!("s/all/{}", name(&sum.event));
        }
        figures.push(sum);
    }
    Ok(figures)
}

/// An event's part of a heading. A space would make one heading look like two.
fn name(typed: &str) -> String {
    pmc_events::typed_name(typed).split_whitespace().collect::<Vec<_>>().join("_")
}

/// Allocates the counters, or with no event named a summary's, and attaches those in process mode to `pids`.
pub fn allocate(
    pmc: &Pmc,
    options: &Options,
    pids: &[i32],
) -> Result<(Option<Summary>, Vec<Column>)> {
    if options.events.is_empty() {
        return Summary::allocate(pmc, options, pids).map(|(it, columns)| (Some(it), columns));
    }
    let mut columns = Vec::new();
    for wanted in options.events.iter().enumerate() {
        columns.extend(match wanted.1.is_implied {
            true if wanted.1.period.is_none() => implied_member(pmc, options, wanted, pids)?,
            true => crate::report::event::allocate(pmc, options, wanted, pids)?,
            false => of(pmc, options, wanted, pids, options.per_thread)?,
        });
    }
    Ok((None, columns))
}

/// Allocates one event's counters.
pub fn of(
    pmc: &Pmc,
    options: &Options,
    (place, wanted): (usize, &Wanted),
    pids: &[i32],
    per_thread: bool,
) -> Result<Vec<Column>> {
    let verb = match wanted.period {
        _ if wanted.flags.contains(Flags::ROTATES) => "rotate on",
        _ if wanted.flags.contains(Flags::OVERFLOWS_ONLY) => "count the overflows of",
        Some(_) => "sample",
        None => "count",
    };
    let what = format!(
        "cannot {verb} \"{}\"{}",
        wanted.typed,
        if per_thread { " per thread" } else { "" }
    );
    if wanted.period.is_some() && means_tsc(pmc, &wanted.event) {
        return Err(Failure::new(
            Status::Unavailable,
            format!(
                "{what}: it is the time-stamp counter, which cannot sample; core cycles are \"unhalted-cycles\", and CPU time is \"CLOCK.PROF\""
            ),
        ));
    }
    let mut request = request(wanted, options);
    if per_thread {
        request = crate::threads::request(pmc, &wanted.event, request, &what)?;
    }
    let name = name(&wanted.typed);
    let column = |heading, counter: Counter, lacks_cpus| {
        let is_time = counter.id().class() == Class::SOFT
            && pmc.event(&wanted.event).is_ok_and(|event| event.name == "CPU_TIME");
        let unit = match counter.id().class() {
            Class::ENERGY => Unit::Microjoules,
            _ if is_time => Unit::Nanoseconds,
            _ => Unit::Events,
        };
        Column {
            takes_samples: wanted.period.is_some() && !wanted.flags.contains(Flags::OVERFLOWS_ONLY),
            lacks_cpus,
            is_in_group: wanted.flags.contains(Flags::SAMPLE_COUNTS),
            heading,
            event: wanted.event.clone(),
            counter,
            per_thread,
            typed: wanted.typed.clone(),
            place,
            unit,
            cumulative: wanted.cumulative,
            first: None,
            base: None,
        }
    };
    match &wanted.scope {
        Scope::Process => Ok(vec![column(
            format!("p/{name}"),
            allocate_attached(pmc, &request, pids, &what)?,
            false,
        )]),
        Scope::System(ranges) => {
            let cpus = cpus(pmc.machine(), ranges.as_deref())?;
            let (counters, lacks_cpus) = allocate_on_cpus(pmc, &request, cpus, &what)?;
            let column = |(cpu, counter)| column(format!("s/{cpu:02}/{name}"), counter, lacks_cpus);
            Ok(counters.into_iter().map(column).collect())
        }
    }
}

/// Whether `event` is `cycles`, and stands for the TSC.
pub fn means_tsc(pmc: &Pmc, event: &str) -> bool {
    let name = pmc_events::typed_name(event);
    name.eq_ignore_ascii_case("cycles")
        && pmc.event(name).is_ok_and(|event| event.class == Class::TSC)
}
