//! A run, from allocation to the last line.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use libpmc::{Flags, Group};
use pmc_cli::{Context, Result, exit_status};
use pmc_measure::{Allocator, Column};
use pmc_profile::{Files, Naming};
use pmclog::Cause;

use crate::message::warn;
use crate::output::file::{Output, is_same, text_is_log};
use crate::output::losses;
use crate::output::printer::Printer;
use crate::plan::{Count, Records};
use crate::record::copy::Additions;
use crate::record::counters;
use crate::record::follow::{self, Run};
use crate::record::logging::Logging;
use crate::record::sink::Sink;
use crate::record::targets::{self, Exits};
use crate::report::{Input, Reports};
use crate::signals::Signals;

pub fn run(plan: &Count) -> Result<ExitCode> {
    let (pmc, quiet) = (pmc_cli::open()?, plan.text.quiet);
    let (targets, files) = (targets::find(plan)?, Files::default());
    let pids = &targets.pids;
    // A FIFO or a host can keep us waiting, and Ctrl-C must work meanwhile.
    let (text, log_file, mut reports) = open_outputs(plan, &files)?;
    let mut command = follow::command(&plan.command);
    let logs_to_stdout = log_file.as_ref().is_some_and(|log| is_same(log.file(), io::stdout()));
    if logs_to_stdout || reports.as_ref().is_some_and(Reports::need_stdout) {
        command.as_mut().map(|command| command.stdout(io::stderr()));
    }
    let signals = Signals::block().context("cannot block signals")?;
    // Stock's module logs an allocation only if the log is there first.
    let logging = plan.records.as_ref().map(|_| Logging::open(&pmc)).transpose()?;
    let per_thread = matches!(plan.records, Some(Records::PerThread));
    let allocator =
        Allocator { pmc: &pmc, targets: &targets, multiplex: plan.counting.multiplex, per_thread };
    let (overview, mut all) = counters::allocate(allocator, &plan.counting, quiet)?;
    let ends_with_targets = !pids.is_empty() && command.is_none();
    let exits = ends_with_targets.then(|| Exits::watch(allocator, &all)).transpose()?;
    if !quiet {
        counters::advise_on_plan(&pmc, &plan.counting);
        say_how_to_stop(plan);
        counters::advise_on_columns(&pmc, &all, plan.text.verbose);
    }
    let names = all.iter().map(counters::name_in_log).collect();
    let is_sampler = |column: &Column| column.counter.id().mode().is_sampling();
    all.sort_by_key(|column| !is_sampler(column));

    all.iter_mut().filter(|column| !is_sampler(column)).try_for_each(Column::zero)?;
    let mut run = Run::start(&pmc, command, pids, &all)?;
    run.exits = exits;
    let mut columns = all.split_off(all.partition_point(is_sampler));
    let samplers = all;
    let text = text.begin()?;
    let threads = per_thread.then(Arc::<Mutex<_>>::default);
    let log = match (log_file, plan.log()) {
        (Some(file), Some(path)) => Some(Sink::log(file.begin_log()?, path)),
        _ => None,
    };
    let sink = match (&threads, &mut reports, log) {
        (Some(threads), ..) => Sink::PerThread(Arc::clone(threads)),
        (_, Some(reports), log) => Sink::Reports(reports.begin(&text)?, log.map(Box::new)),
        (.., Some(log)) => log,
        _ => Sink::text(text.try_clone()?),
    };
    let naming =
        if plan.log().is_some() && !samplers.is_empty() { Naming::Quick } else { Naming::None };
    let running =
        logging.map(|it| it.begin(sink, Additions::new(names, files, naming))).transpose()?;
    let mut printer = Printer::new(text, plan, overview, run.began);
    // If the counts cannot be printed the run ends, but its log and its reports are still finished.
    let unprinted = OnceCell::new();
    let has_log_failed = || running.as_ref().is_some_and(|running| running.has_ended());
    let has_failed = || has_log_failed() || unprinted.get().is_some();
    let followed = run.follow(Some(plan), &signals, has_failed, |had_children| {
        running.iter().for_each(|running| running.flush());
        columns.iter_mut().for_each(|column| column.had_children = had_children);
        if let Err(failure) = printer.interval(&mut columns) {
            unprinted.get_or_init(|| failure);
        }
    });
    let why = if has_log_failed() { "the log has failed" } else { "the time is up" };
    let stopped = followed.and_then(|ending| {
        Group::stop_each(&follow::counters(samplers.iter().chain(&columns)))
            .context("cannot stop counting")?;
        Ok(ending)
    });
    let (end, interrupt) = match stopped {
        Ok(ending) => ending,
        Err(failure) => {
            // The log's last records are still on their way, even from a driver that is unloaded.
            drop(running.map(|running| running.finish(&signals, true)));
            return Err(failure);
        }
    };
    columns.iter_mut().for_each(|column| column.had_children = end.had_children);
    reports.iter_mut().for_each(Reports::end_view);
    for (running, sampler) in running.iter().cycle().zip(&samplers) {
        let flags = sampler.wanted.flags;
        let gaps = [
            (
                Cause::CHILDREN,
                end.had_children
                    && sampler.leaves_out_children()
                    && !flags.contains(Flags::ROTATES),
            ),
            (Cause::EARLIER_WAITS, flags.contains(Flags::OFF_CPU) && !pids.is_empty()),
            (Cause::STOCK_DRIVER, sampler.misses_slices),
        ];
        gaps.iter()
            .filter(|it| it.1)
            .for_each(|it| running.additions.add_gap(sampler.counter.id(), it.0));
    }
    // Without -O the records go to standard error, where a warning would wait for the same slow reader.
    let is_silent = quiet || plan.log().is_none();
    let summary = running.map(|running| running.finish(&signals, is_silent)).transpose();
    let threads =
        threads.as_ref().map(|threads| threads.lock().unwrap_or_else(PoisonError::into_inner));
    if interrupt.is_some() {
        printer.hurry();
    }
    let printed = match unprinted.into_inner() {
        Some(failure) => Err(failure),
        None => printer.finish(&mut columns, &end, threads.as_deref()),
    };

    if let (Some(pid), None, false, Ok(())) = (end.pid, end.exit, quiet, &printed) {
        warn(format_args!("{why}; the command goes on as process {pid}"));
    }
    signals.allow_interrupts();
    let reported = reports.map_or(Ok(()), Reports::finish);
    summary?.iter().for_each(|log| account_for_samples(plan, &samplers, log));
    reported.and(printed).map(|()| ExitCode::from(exit_status(&end).unwrap_or(0)))
}

/// Where the counts, the log and the reports go. None of them may damage another.
fn open_outputs<'a>(
    plan: &'a Count,
    files: &Files,
) -> Result<(Output, Option<Output>, Option<Reports<'a>>)> {
    let text = Output::text(plan.text.file.as_deref(), io::stderr())?;
    let log = plan.log().map(Output::log).transpose()?;
    let is_log = |file: &File| log.as_ref().is_some_and(|log| is_same(file, log.file()));
    if is_log(text.file()) {
        return Err(text_is_log());
    }
    let open = |request| Reports::open(request, (Input::Run, files), &plan.text, &text, is_log);
    let reports = plan.report().map(open).transpose()?;
    Ok((text, log, reports))
}

/// Says how to end a run that would otherwise wait in silence.
fn say_how_to_stop(plan: &Count) {
    let is_silent = plan.command.is_empty() && plan.duration.or(plan.interval).is_none();
    if is_silent && io::stderr().is_terminal() {
        let doing =
            if plan.report().is_some() || plan.log().is_some() { "sampling" } else { "counting" };
        let exit = if plan.targets.is_empty() { "" } else { "the exit, or " };
        warn(format_args!("{doing} until {exit}Ctrl-C"));
    }
}

/// Says what the samples lack, and how many there were.
fn account_for_samples(plan: &Count, samplers: &[Column], log: &pmclog::Summary) {
    let quiet = plan.text.quiet;
    let readings =
        Vec::from_iter(samplers.iter().filter_map(|it| Some((it, it.counter.read().ok()?))));
    if !quiet && samplers.iter().any(Column::misses_kernel) {
        warn(
            "samples are of user mode only; to sample the kernel too, run as root or set kernel.perf_event_paranoid=1",
        );
    }
    // A report gives this warning itself.
    for (column, reading) in readings.iter().filter(|_| !quiet && plan.report().is_none()) {
        if reading.turns.is_some_and(|turns| turns.partial) {
            warn(pmc_profile::one_kind_only(&column.wanted.event, 100.0 * reading.share()));
        }
    }
    let logged = samplers
        .iter()
        .filter(|it| !it.wanted.flags.intersects(Flags::OVERFLOWS_ONLY | Flags::OFF_CPU));
    losses::of_run(log, &Vec::from_iter(logged.map(|it| it.counter.id())), quiet);
}
