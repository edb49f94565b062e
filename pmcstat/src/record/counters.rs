//! Allocating a run's counters, and the hints about them.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};

use libpmc::{Flags, Pmc};
use pmc_cli::{Failure, Result, Status};
use pmc_measure::metrics::Metrics;
use pmc_measure::{Allocator, Column, Scope, Summary, Wanted, means_tsc};

use crate::message::{TOOL, warn};
use crate::output::printer::Overview;
use crate::plan::{Choice, Counting, Unwind};

/// Allocates the counters, or with no event named a summary's.
pub fn allocate(
    allocator: Allocator<'_>,
    plan: &Counting,
    quiet: bool,
) -> Result<(Overview, Vec<Column>)> {
    if plan.events.is_empty() && plan.metrics.is_empty() {
        let (summary, columns) = Summary::allocate(allocator, plan.is_system)?;
        return Ok((Overview { summary: Some(summary), metrics: Metrics::default() }, columns));
    }
    let (mut columns, mut unwind) = (Vec::<Column>::new(), plan.unwind);
    let has_waits = plan.events.iter().any(|(_, choice)| *choice == Choice::Waits);
    for (wanted, choice) in &plan.events {
        let with = |flags| {
            let wanted = Wanted { flags: wanted.flags | flags, ..wanted.clone() };
            match (choice, columns.last()) {
                (Choice::CpuTime, _) => allocator.cpu_time_samplers(&wanted, has_waits),
                (Choice::Waits, Some(clock)) => allocator.wait_samplers(&clock.wanted),
                _ => allocator.columns(&wanted),
            }
        };
        let has_chains =
            wanted.flags & (Flags::CALLCHAIN | Flags::OVERFLOWS_ONLY) == Flags::CALLCHAIN;
        let found = match unwind {
            Unwind::Dwarf if has_chains => with(Flags::USER_STACK),
            Unwind::Auto if has_chains => with(Flags::USER_STACK).or_else(|why| {
                let plain = with(Flags::empty())?;
                unwind = Unwind::FramePointers;
                (!quiet).then(|| {
                    warn(format_args!("call chains follow frame pointers only: {}", why.reason()))
                });
                Ok(plain)
            }),
            _ => with(Flags::empty()),
        };
        match (choice, found) {
            (Choice::IfPresent, Err(error))
                if Failure::from(error.clone()).status() == Status::Unavailable =>
            {
                if wanted.event == "instructions" && !quiet {
                    warn(format_args!("no IPC, for want of instructions: {}", error.reason()));
                }
            }
            (_, found) => columns.extend(found?),
        }
    }
    let scope = if plan.is_system { Scope::System(plan.cpus.clone()) } else { Scope::Process };
    let metrics = Metrics::allocate(allocator, &plan.metrics, &scope, &mut columns)?;
    Ok((Overview { summary: None, metrics }, columns))
}

/// Each counter's id, and its event with the qualifier that the system has imposed.
pub fn name_in_log(column: &Column) -> (u32, String) {
    if column.wanted.flags.contains(Flags::OFF_CPU) {
        return (column.counter.id().0, column.wanted.typed.clone());
    }
    let is_logged =
        column.wanted.period.is_some() || column.wanted.flags.contains(Flags::SAMPLE_COUNTS);
    let qualifier = if is_logged && column.misses_kernel() { ",usr" } else { "" };
    (column.counter.id().0, format!("{}{qualifier}", column.wanted.event))
}

pub fn advise_on_plan(pmc: &Pmc, plan: &Counting) {
    pmc.table_problems().iter().for_each(|problem| pmc_cli::warn_of_table(TOOL, problem));
    for letter in &plan.too_late {
        warn(format_args!(
            "the last -{letter} has no effect: it applies only to the events after it"
        ));
    }
}

pub fn advise_on_columns(pmc: &Pmc, columns: &[Column], verbose: bool) {
    let partial = columns.iter().filter(|it| it.lacks_cpus && it.wanted.period.is_some());
    for event in BTreeSet::from_iter(partial.map(|it| &it.wanted.event)) {
        warn(format_args!("{event} leaves out the CPUs whose kind of core lacks it"));
    }
    let clock = columns.iter().find_map(|it| {
        Some((
            &it.wanted.event,
            it.wanted.frequency? as f64,
            1e9 / it.wanted.period_ns(pmc)? as f64,
        ))
    });
    if let Some((event, asked, nearest)) =
        clock.filter(|(_, asked, nearest)| (nearest / asked - 1.0).abs() > 0.05)
    {
        warn(format_args!(
            "sampling at {nearest:.0} Hz, which is as near to {asked} as {event} can come"
        ));
    }
    let is_terminal = io::stderr().is_terminal();
    if is_terminal && columns.iter().any(|column| means_tsc(pmc, &column.wanted.event)) {
        warn(
            "\"cycles\" is the time-stamp counter, which ticks at a constant rate; core cycles are \"unhalted-cycles\"",
        );
    }
    for column in columns.iter().filter(|_| verbose) {
        if let Ok(event) = pmc.event(&column.wanted.event) {
            let (heading, name, id) = (column.heading(), event.name, column.counter.id());
            warn(format_args!("{heading} is {name} of class {}, on row {}", id.class(), id.row()));
        }
    }
}
