//! Checks of energy.
//!
//! No workload uses a known amount of it. But while a CPU is busy, its package draws a power that
//! real hardware could draw, and its cores no more than the package. The figures are in the report,
//! for an owner to compare with a meter.

use std::ops::RangeInclusive;

use libpmc::{Counter, ErrorKind, Pmc, Request};

use super::{Checked, Subject, Verdict, absence};

pub const EVENTS: [&str; 3] = [PACKAGE, CORES, "ENERGY.DRAM"];
const PACKAGE: &str = "ENERGY.PKG";
const CORES: &str = "ENERGY.CORES";

/// From a laptop's idle memory to twice the largest package.
const WATTS: RangeInclusive<f64> = 0.01..=1000.0;
/// The hardware updates its totals about once a millisecond, and not all at the same time.
const CORES_SHARE_MAX: f64 = 1.1;

/// Checks `event` on each package that has one of `cpus`.
pub fn check(pmc: &Pmc, subject: &dyn Subject, event: &str, cpus: &[u32]) -> Verdict {
    absence(pmc, &Request::system(event, cpus[0])).unwrap_or_else(|| {
        on_each_package(pmc, subject, event, cpus).map_or_else(|it| it, Verdict::Passed)
    })
}

fn on_each_package(pmc: &Pmc, subject: &dyn Subject, event: &str, cpus: &[u32]) -> Checked<String> {
    // Holding a package's counter is what makes its other CPUs refuse.
    let (mut held, mut figures, mut is_right) = (Vec::new(), Vec::new(), true);
    for &cpu in cpus {
        let counter = match pmc.allocate(&Request::system(event, cpu)) {
            Err(error) if error.kind() == ErrorKind::AlreadyAttached => continue,
            result => result?,
        };
        let package =
            (event == CORES).then(|| pmc.allocate(&Request::system(PACKAGE, cpu)).ok()).flatten();
        subject.pin(cpu);
        package.iter().chain([&counter]).try_for_each(Counter::start)?;
        let seconds = subject.burn().as_secs_f64();
        let power = |counter: &Counter| counter.read().map(|it| it.value as f64 / 1e6 / seconds);
        let (watts, whole) = (power(&counter)?, package.as_ref().map(power).transpose()?);
        let flaw = match whole.filter(|whole| watts > whole * CORES_SHARE_MAX) {
            _ if !WATTS.contains(&watts) => format!(", not {} to {} W", WATTS.start(), WATTS.end()),
            Some(whole) => format!(", more than the package's {whole:.2} W"),
            None => String::new(),
        };
        is_right &= flaw.is_empty();
        figures.push(format!("{watts:.2} W with CPU {cpu} busy{flaw}"));
        held.push(counter);
    }
    if is_right { Ok(figures.join("; ")) } else { Err(Verdict::Failed(figures.join("; "))) }
}
