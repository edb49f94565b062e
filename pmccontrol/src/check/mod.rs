//! `--check`: workloads whose counts are known, on every class that the machine has.

mod counting;
mod energy;
mod host;
mod missing;
mod probes;
mod report;
mod sampling;
#[cfg(test)]
mod tests;
mod work;

use std::io::{self, Write};
use std::time::Duration;

use libpmc::{Caps, Class, ClassInfo, Counter, ErrorKind, Pmc, Request};
use pmc_cli::{Failure, Result, Status};

pub use self::host::Host;
use self::probes::{Probe, Work};

/// The thread that is measured.
pub trait Subject {
    /// Binds it to `cpu`, if it may run there.
    fn pin(&self, cpu: u32) -> bool;
    /// Does this many rounds of `work`, or a few more, and returns how many.
    fn run(&self, work: Work, rounds: u64) -> io::Result<u64>;
    /// Keeps its CPU busy for about a tenth of a second, and returns for how long.
    fn burn(&self) -> Duration;
    /// How often it has left a CPU.
    fn switches(&self) -> u64;
    /// Leaves the CPU for a moment.
    fn nap(&self);
}

/// How a check came out, and the figures or the reason.
#[derive(Debug)]
enum Verdict {
    Passed(String),
    Failed(String),
    Skipped(String),
    /// The machine has the class, but not this event of it.
    Absent(String),
    /// An operation that should work did not.
    Error(String),
}

/// What ends a check early.
type Checked<T> = std::result::Result<T, Verdict>;

impl From<libpmc::Error> for Verdict {
    fn from(error: libpmc::Error) -> Self {
        use ErrorKind::{Busy, Denied, NoFreeRow, Unavailable, Unsupported};
        match error.kind() {
            Busy | Denied | NoFreeRow | Unavailable | Unsupported => {
                Self::Skipped(error.to_string())
            }
            _ => Self::Error(error.to_string()),
        }
    }
}

impl From<io::Error> for Verdict {
    fn from(error: io::Error) -> Self {
        Self::Error(error.to_string())
    }
}

/// The verdict on the event of `request`, if this machine lacks it.
fn absence(pmc: &Pmc, request: &Request) -> Option<Verdict> {
    let error = pmc.allocate(request).err()?;
    use ErrorKind::{Unavailable, UnknownEvent, Unsupported};
    let is_absent = matches!(error.kind(), Unavailable | UnknownEvent | Unsupported);
    is_absent.then(|| Verdict::Absent(error.cause().to_owned()))
}

/// What the checks of one event have in common.
struct Bench<'a> {
    pmc: &'a Pmc,
    subject: &'a dyn Subject,
    class: &'a ClassInfo,
    probe: &'a Probe,
    /// The CPUs that the subject may run on.
    cpus: &'a [u32],
}

impl Bench<'_> {
    fn allocate(&self, request: impl FnOnce(String) -> Request) -> Checked<Counter> {
        Ok(self.pmc.allocate(&request(self.probe.specifier(self.class)))?)
    }
}

/// Runs every check. As text, each result is written as it comes.
pub fn check(pmc: &Pmc, subject: &dyn Subject, as_json: bool, out: &mut dyn Write) -> Result<()> {
    let mut cpus = pmc.machine().active_cpus.clone();
    cpus.retain(|&cpu| subject.pin(cpu));
    if cpus.is_empty() {
        let message = "cannot check: this process may not bind itself to a CPU";
        return Err(Failure::new(Status::System, message));
    }
    let mut report = report::Report::begin(pmc, &cpus, as_json, out)?;
    // The class of Linux's other PMUs has no counters of its own to check.
    for class in pmc.machine().classes.iter().filter(|info| info.class != Class::PMU) {
        report.class(class)?;
        if let Some(why) =
            pmc_measure::phantom_counters(pmc.machine()).filter(|_| class.class == Class::K8)
        {
            report.line("every event", "every check", &Verdict::Skipped(why.reason()))?;
            continue;
        }
        if class.class == Class::ENERGY {
            for event in energy::EVENTS {
                report.line(
                    event,
                    "system counting",
                    &energy::check(pmc, subject, event, &cpus),
                )?;
            }
        } else if probes::of(class.class).is_empty() {
            let why = "no workload has a known count in this class";
            report.line("", "", &Verdict::Skipped(why.into()))?;
        }
        for probe in probes::of(class.class) {
            if let Some(verdict) = absence(pmc, &Request::process(probe.specifier(class))) {
                report.line(probe.event, "every check", &verdict)?;
                continue;
            }
            let bench = Bench { pmc, subject, class, probe, cpus: &cpus };
            let mut line = |name, result: Checked<String>| {
                report.line(probe.event, name, &result.map_or_else(|early| early, Verdict::Passed))
            };
            line("process counting", bench.count_on_each_row())?;
            if probe.is_exact() && probe.work != Work::Ticks && cpus.len() > 1 {
                line("across CPUs", bench.count_across_cpus())?;
            }
            line("system counting", bench.count_on_each_cpu())?;
            if let Some(period) = probe.period.filter(|_| class.caps.contains(Caps::INTERRUPT)) {
                line("process sampling", bench.sample(period, false))?;
                line("system sampling", bench.sample(period, true))?;
            }
        }
    }
    report.finish(&missing::list(pmc))
}
