//! Allocating a run's counters, and the hints about them.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};

use libpmc::{Abilities, Flags, Pmc};
use pmc_cli::{Failure, Result, Status};
use pmc_measure::{Allocator, Column, Summary, means_tsc};

use crate::message::{TOOL, warn};
use crate::plan::{Choice, Counting};

/// Allocates the counters, or with no event named a summary's.
pub fn allocate(
    allocator: Allocator<'_>,
    plan: &Counting,
    quiet: bool,
) -> Result<(Option<Summary>, Vec<Column>)> {
    if plan.events.is_empty() {
        let (summary, columns) = Summary::allocate(allocator, plan.is_system)?;
        return Ok((Some(summary), columns));
    }
    let mut columns = Vec::new();
    for (wanted, choice) in &plan.events {
        let found = match choice {
            Choice::CpuTime => allocator.cpu_time_samplers(wanted),
            _ => allocator.columns(wanted),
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
    Ok((None, columns))
}

/// Each counter's id, and its event with the qualifier that the system has imposed.
pub fn name_in_log(column: &Column) -> (u32, String) {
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
    let is_terminal = io::stderr().is_terminal();
    if is_terminal && columns.iter().any(|column| means_tsc(pmc, &column.wanted.event)) {
        warn(
            "\"cycles\" is the time-stamp counter, which ticks at a constant rate; core cycles are \"unhalted-cycles\"",
        );
    }
    let counts_processes = columns.iter().any(|column| !column.counter.id().mode().is_system());
    if is_terminal && counts_processes && !pmc.machine().can(Abilities::COUNT_WHOLE_PROCESS) {
        warn(
            "the loaded hwpmc is FreeBSD's own, which can miss threads and children; load this project's for exact counts",
        );
    }
    for column in columns.iter().filter(|_| verbose) {
        if let Ok(event) = pmc.event(&column.wanted.event) {
            let (heading, name, id) = (column.heading(), event.name, column.counter.id());
            warn(format_args!("{heading} is {name} of class {}, on row {}", id.class(), id.row()));
        }
    }
}
