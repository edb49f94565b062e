//! A figure to print, whatever measured it, and the lines that mark one that is not exact and whole.

use std::time::Duration;

use libpmc::{Reading, Source};
use pmc_cli::as_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Counter,
    /// A counter that saw user mode only.
    UserMode,
    /// Resource usage, in place of a counter that is denied.
    Denied,
    /// Resource usage, as the driver has no event for it, or miscounts it.
    NoEvent,
    /// Resource usage, which is the usual source of such a figure.
    Usage,
    Clock,
}

/// What a figure lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    Privileged,
    /// It was read from outside, while the process lived.
    Polled,
    /// The CPUs whose kind of core lacks the event.
    OtherCores,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Events,
    Nanoseconds,
    Bytes,
    Microjoules,
}

#[derive(Clone, Debug)]
pub struct Figure {
    /// As it was typed.
    pub event: String,
    /// What text calls it.
    pub heading: String,
    pub is_system: bool,
    pub cpu: Option<u32>,
    pub value: u64,
    pub unit: Unit,
    pub origin: Origin,
    pub gap: Option<Gap>,
    pub enabled_ns: u64,
    pub running_ns: u64,
    /// Whether the rest of its time was on a kind of core that lacks the event. It is not scaled.
    pub is_partial: bool,
}

impl Figure {
    /// A figure in process mode that was measured for all of `elapsed`.
    pub fn new(event: &str, value: u64, unit: Unit, origin: Origin, elapsed: Duration) -> Self {
        let time = elapsed.as_nanos() as u64;
        Self {
            event: event.to_owned(),
            heading: event.to_owned(),
            is_system: false,
            cpu: None,
            value,
            unit,
            origin,
            gap: None,
            enabled_ns: time,
            running_ns: time,
            is_partial: false,
        }
    }

    pub fn of(event: &str, reading: &Reading, unit: Unit, elapsed: Duration) -> Self {
        let origin = match reading.source {
            Source::UserModeOnly => Origin::UserMode,
            Source::ResourceUsage => Origin::Denied,
            _ => Origin::Counter,
        };
        let mut figure = Self::new(event, reading.value, unit, origin, elapsed);
        figure.gap = reading.incomplete.then_some(Gap::Privileged);
        if let Some(turns) = reading.turns {
            (figure.enabled_ns, figure.running_ns) = (turns.enabled_ns, turns.running_ns);
            figure.is_partial = turns.partial;
        }
        figure
    }

    pub fn elapsed(elapsed: Duration) -> Self {
        Self::new("elapsed", elapsed.as_nanos() as u64, Unit::Nanoseconds, Origin::Clock, elapsed)
    }

    /// Adds the same event's figure from another CPU or run.
    pub fn add(&mut self, other: &Self) {
        self.value = self.value.wrapping_add(other.value);
        self.enabled_ns += other.enabled_ns;
        self.running_ns += other.running_ns;
        self.gap = self.gap.or(other.gap);
    }

    /// The share of its time that was measured.
    pub fn share(&self) -> f64 {
        match self.running_ns < self.enabled_ns {
            true => self.running_ns as f64 / self.enabled_ns as f64,
            false => 1.0,
        }
    }

    /// The word for programs.
    pub fn source(&self) -> &'static str {
        match self.origin {
            _ if self.is_partial && self.share() < 1.0 => "partial",
            _ if self.share() == 0.0 => "not-measured",
            Origin::UserMode if self.share() < 1.0 => "user-mode-only-estimate",
            _ if self.share() < 1.0 => "estimate",
            Origin::Counter => "counter",
            Origin::UserMode => "user-mode-only",
            Origin::Denied | Origin::NoEvent | Origin::Usage => "resource-usage",
            Origin::Clock => "clock",
        }
    }
}

/// A line for each estimate, then one for each other kind of mark, naming the figures that have it.
pub fn marks(figures: &[Figure]) -> Vec<String> {
    let line = |applies: fn(&Figure) -> bool, text: &str| {
        let headings: Vec<_> =
            figures.iter().filter(|&figure| applies(figure)).map(|f| as_text(&f.heading)).collect();
        (!headings.is_empty()).then(|| format!("# {}: {text}\n", headings.join(", ")))
    };
    let lines = [
        line(
            |figure| figure.origin == Origin::UserMode,
            "user mode only; to count the kernel too, run as root or set kernel.perf_event_paranoid=1",
        ),
        line(
            |figure| figure.origin == Origin::Denied && !figure.is_system,
            "from resource usage, as perf_event_open is denied for it; run as root or set kernel.perf_event_paranoid=1",
        ),
        line(
            |figure| figure.origin == Origin::Denied && figure.is_system,
            "from resource usage, as this user may not count whole CPUs",
        ),
        line(
            |figure| figure.origin == Origin::NoEvent,
            "from resource usage, as the driver has no exact count of it",
        ),
        line(
            |figure| figure.gap == Some(Gap::Privileged),
            "incomplete: a set-user-ID or set-group-ID program, or another user's process, was not counted",
        ),
        line(
            |figure| figure.gap == Some(Gap::OtherCores),
            "incomplete: some CPUs are left out, as their kind of core lacks the event",
        ),
        line(
            |figure| figure.gap == Some(Gap::Polled),
            "incomplete: resource usage of a running process can lack its descendants and its last 0.1 s",
        ),
    ];
    let estimates = figures.iter().filter_map(|figure| {
        let heading = as_text(&figure.heading);
        match figure.share() {
            1.0 => None,
            share if figure.is_partial => Some(format!(
                "# {heading}: counted for {:.1}% of the time, as one kind of core lacks the event; not scaled\n",
                if share == 0.0 { 0.0 } else { (share * 100.0).clamp(0.1, 99.9) }
            )),
            0.0 => Some(format!(
                "# {heading}: not measured, as its turn never came; count for longer\n"
            )),
            // Rounding must not make it look like all of the time, or none.
            share => Some(format!(
                "# {heading}: estimate, from {:.1}% of the time\n",
                (share * 100.0).clamp(0.1, 99.9)
            )),
        }
    });
    estimates.chain(lines.into_iter().flatten()).collect()
}
