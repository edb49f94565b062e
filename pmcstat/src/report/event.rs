//! The event of a report that names none: the best measure of CPU time that the machine has.

use libpmc::{Flags, Pmc};
use pmc_cli::Result;

use crate::columns::{self, Column};
use crate::options::{Options, Scope, Wanted};

const CYCLES: &str = "unhalted-cycles";
/// About 1 kHz at 3 GHz. It is prime, so that it does not keep step with a loop.
const CYCLES_PERIOD: u64 = 2_999_999;

/// What to sample, given the toggles and the period at the end of the options.
pub fn implied(options: &Options, flags: Flags, period: u64) -> Wanted {
    let flags = flags & Flags::CALLCHAIN;
    let (scope, flags) =
        match options.system || (options.command.is_empty() && options.targets.is_empty()) {
            true => (Scope::System(options.cpus.clone()), flags),
            false => (Scope::Process, flags | Flags::DESCENDANTS),
        };
    Wanted { period: Some(period), is_implied: true, ..Wanted::counting("", "", scope, flags) }
}

/// Samples core cycles, or else the profiling clock, as `wanted` has it otherwise.
pub fn allocate(
    pmc: &Pmc,
    options: &Options,
    (place, wanted): (usize, &Wanted),
    pids: &[i32],
) -> Result<Vec<Column>> {
    // A system call belongs under its caller. Stock's module can panic on that.
    let whole = wanted.flags.contains(Flags::CALLCHAIN) && !pmc.machine().is_stock;
    let flags = if whole { wanted.flags | Flags::USERCALLCHAIN } else { wanted.flags };
    let sample = |event, default| {
        let period = wanted.period.filter(|&period| period > 0).or(Some(default));
        let wanted =
            Wanted { period, ..Wanted::counting(event, event, wanted.scope.clone(), flags) };
        columns::of(pmc, options, (place, &wanted), pids, false)
    };
    let are_true = pmc_cli::phantom_counters(pmc.machine()).is_none();
    let cycles = are_true.then(|| sample(CYCLES, CYCLES_PERIOD).ok());
    cycles.flatten().map_or_else(|| sample("CLOCK.PROF", 0), Ok)
}
