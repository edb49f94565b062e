//! A measured value, with how it was measured and what it lacks.

use std::time::Duration;

use libpmc::{Domain, Reading, Source};

/// The name of a summary's figure for CPU time.
pub(crate) const CPU_TIME: &str = "task-clock";

/// What measured a figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A counter.
    Counter,
    /// A counter that saw user mode only.
    UserMode,
    /// A counter whose events can stray to or from another CPU's.
    Disturbed,
    /// A share of the slots, which the hardware gives in 255ths.
    Rounded,
    /// A formula that only comes near to what it stands for.
    Approximate,
    /// Resource usage, in place of a counter that is denied.
    Denied,
    /// Resource usage, as the process is another user's.
    Foreign,
    /// Resource usage, as the driver has no event for it, or miscounts it.
    NoEvent,
    /// Resource usage, which is the usual source of such a figure.
    Usage,
    /// The wall clock.
    Clock,
}

/// What a figure lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// A set-ID program, another user's process or a thread that was starting was not counted.
    Privileged,
    /// It was read from outside, while the process lived.
    Polled,
    /// The CPUs whose kind of core lacks the event are left out.
    OtherCores,
    /// FreeBSD's own driver counted it, which misses some of the time slices of a process.
    StockDriver,
}

/// What a figure's value counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are those of units")]
pub enum Unit {
    Events,
    Nanoseconds,
    Bytes,
    Microjoules,
}

/// An event's value over some time.
#[derive(Clone, Debug)]
pub struct Figure {
    /// The event as it was typed.
    pub event: String,
    /// Its label in a table.
    pub heading: String,
    /// Whether it covers whole CPUs, and not processes.
    pub is_system: bool,
    /// Its CPU, if it has only one.
    pub cpu: Option<u32>,
    /// The CPUs that share its counter, if some do.
    pub domain: Option<Domain>,
    /// The count, scaled up if the event was multiplexed.
    pub value: u64,
    /// What the value counts.
    pub unit: Unit,
    /// What measured it.
    pub method: Method,
    /// What it lacks.
    pub gap: Option<Gap>,
    /// Whether the targets had children, which the counter was not asked to follow.
    pub lacks_children: bool,
    /// Whether it is resource usage that lacks, or may lack, descendants that nothing waited for.
    pub lacks_unwaited: bool,
    /// Whether the true value can be lower, as a peak of memory can that is no more than the launch's.
    pub is_upper_bound: bool,
    /// How long it was meant to be measured.
    pub enabled_ns: u64,
    /// How long it was measured.
    pub running_ns: u64,
    /// Whether the unmeasured time was on a kind of core that lacks the event. If so, the value is
    /// not scaled.
    pub is_partial: bool,
}

impl Figure {
    /// A figure in process mode that was measured for all of `elapsed`.
    pub fn new(event: &str, value: u64, unit: Unit, method: Method, elapsed: Duration) -> Self {
        let time = elapsed.as_nanos() as u64;
        Self {
            event: event.to_owned(),
            heading: event.to_owned(),
            is_system: false,
            cpu: None,
            domain: None,
            value,
            unit,
            method,
            gap: None,
            lacks_children: false,
            lacks_unwaited: false,
            is_upper_bound: false,
            enabled_ns: time,
            running_ns: time,
            is_partial: false,
        }
    }

    pub(crate) fn of(event: &str, reading: &Reading, unit: Unit, elapsed: Duration) -> Self {
        let method = match reading.source {
            Source::UserModeOnly => Method::UserMode,
            Source::Disturbed => Method::Disturbed,
            Source::ResourceUsage => Method::Denied,
            _ => Method::Counter,
        };
        let mut figure = Self::new(event, reading.value, unit, method, elapsed);
        figure.gap = reading.incomplete.then_some(Gap::Privileged);
        if let Some(turns) = reading.turns {
            (figure.enabled_ns, figure.running_ns) = (turns.enabled_ns, turns.running_ns);
            figure.is_partial = turns.partial;
        }
        figure
    }

    /// The wall-clock time, as a figure.
    pub fn elapsed(elapsed: Duration) -> Self {
        Self::new("elapsed", elapsed.as_nanos() as u64, Unit::Nanoseconds, Method::Clock, elapsed)
    }

    /// Adds the same event's figure from another CPU or run.
    pub fn add(&mut self, other: &Self) {
        self.value = self.value.wrapping_add(other.value);
        self.enabled_ns += other.enabled_ns;
        self.running_ns += other.running_ns;
        self.gap = self.gap.or(other.gap);
        self.domain = self.domain.filter(|_| self.domain == other.domain);
        self.lacks_children |= other.lacks_children;
        self.lacks_unwaited |= other.lacks_unwaited;
        self.is_upper_bound |= other.is_upper_bound;
    }

    /// The share of its time that was measured.
    pub fn share(&self) -> f64 {
        match self.running_ns < self.enabled_ns {
            true => self.running_ns as f64 / self.enabled_ns as f64,
            false => 1.0,
        }
    }

    /// How exact it is, as one word for programs to read.
    pub fn source(&self) -> &'static str {
        match self.method {
            _ if self.is_partial && self.share() < 1.0 => "partial",
            _ if self.share() == 0.0 => "not-measured",
            Method::UserMode if self.share() < 1.0 => "user-mode-only-estimate",
            _ if self.share() < 1.0 || self.is_upper_bound => "estimate",
            Method::Counter => "counter",
            Method::Disturbed => "disturbed",
            Method::Rounded | Method::Approximate => "estimate",
            Method::UserMode => "user-mode-only",
            Method::Denied | Method::Foreign | Method::NoEvent | Method::Usage => "resource-usage",
            Method::Clock => "clock",
        }
    }
}
