//! A run, from allocation to the last line.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use libpmc::{Counter, Flags, Group};
use pmc_cli::{Context, Result, exit_status};
use pmc_measure::{Allocator, Column, processes};

use crate::message::warn;
use crate::output::file::Output;
use crate::output::losses;
use crate::output::printer::Printer;
use crate::plan::{Count, Records};
use crate::record::follow::{self, Run};
use crate::record::logging::Logging;
use crate::record::signals::{Signals, wake};
use crate::record::sink::Sink;
use crate::record::{counters, targets};
use crate::report::{Input, Reports};

pub fn run(plan: &Count) -> Result<ExitCode> {
    let (pmc, quiet) = (pmc_cli::open()?, plan.text.quiet);
    let pids = targets::find(&plan.targets)?;
    // A FIFO or a host can keep us waiting, and Ctrl-C must work meanwhile.
    let text = Output::text(plan.text.file.as_deref(), io::stderr())?;
    let log_file = plan.log().map(Output::log).transpose()?;
    if let Some(log_file) = &log_file {
        text.check_apart_from(log_file.file())?;
    }
    let others: Vec<_> = log_file.iter().chain([&text]).map(Output::file).collect();
    let open = |request| Reports::open(request, Input::Run, &plan.text, &others);
    let mut reports = plan.report().map(open).transpose()?;
    let signals = Signals::block().context("cannot block signals")?;
    // Stock's module logs an allocation only if the log is there first.
    let logging = plan.records.as_ref().map(|_| Logging::open(&pmc)).transpose()?;
    let per_thread = matches!(plan.records, Some(Records::PerThread));
    let allocator =
        Allocator { pmc: &pmc, pids: &pids, multiplex: plan.counting.multiplex, per_thread };
    let (overview, all) = counters::allocate(allocator, &plan.counting, quiet)?;
    if !quiet {
        counters::advise_on_plan(&pmc, &plan.counting);
        say_how_to_stop(plan);
        counters::advise_on_columns(&pmc, &all, plan.text.verbose);
    }
    let names = all.iter().map(counters::name_in_log).collect();
    let (samplers, mut columns): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|column| column.counter.id().mode().is_sampling());
    // FreeBSD's driver sends SIGIO when a counter's last target exits. Otherwise we must watch for that.
    let is_told = cfg!(target_os = "freebsd") && !(samplers.is_empty() && columns.is_empty());
    if !pids.is_empty() && plan.command.is_empty() && !is_told {
        processes::when_gone(&pids, wake).context("cannot watch the processes")?;
    }

    columns.iter_mut().try_for_each(Column::zero)?;
    let command = follow::command(&plan.command, &signals);
    let run = Run::start(&pmc, command, &counters(&samplers, &columns))?;
    let text = text.begin()?;
    let threads = per_thread.then(Arc::<Mutex<_>>::default);
    let log = match (log_file, plan.log()) {
        (Some(file), Some(path)) => Some(Sink::log(file.begin()?, path)),
        _ => None,
    };
    let sink = match (&threads, &mut reports, log) {
        (Some(threads), ..) => Sink::PerThread(Arc::clone(threads)),
        (_, Some(reports), log) => Sink::Reports(reports.begin(&text)?, log.map(Box::new)),
        (.., Some(log)) => log,
        _ => Sink::text(text.try_clone()?),
    };
    let running = logging.map(|logging| logging.begin(sink, names)).transpose()?;
    let mut printer = Printer::new(text, plan, run.began);
    let has_failed = || running.as_ref().is_some_and(|running| running.has_ended());
    let (end, _) = run.follow(Some(plan), &signals, has_failed, || {
        running.iter().for_each(|running| running.flush());
        printer.interval(&mut columns)
    })?;
    let why = if has_failed() { "the log has failed" } else { "the time is up" };
    Group::stop_each(&counters(&samplers, &columns)).context("cannot stop counting")?;
    reports.iter_mut().for_each(Reports::end_view);
    // Without -O the records go to standard error, where a warning would wait for the same slow reader.
    let is_silent = quiet || plan.log().is_none();
    let summary = running.map(|running| running.finish(&signals, is_silent)).transpose();
    let threads =
        threads.as_ref().map(|threads| threads.lock().unwrap_or_else(PoisonError::into_inner));
    printer.finish(&mut columns, &end, overview, threads.as_deref())?;

    if let (Some(pid), None, false) = (end.pid, end.exit, quiet) {
        warn(format_args!("{why}; the command goes on as process {pid}"));
    }
    signals.allow_interrupts();
    let reported = reports.map_or(Ok(()), Reports::finish);
    summary?.iter().for_each(|log| account_for_samples(plan, &samplers, log));
    reported.map(|()| ExitCode::from(exit_status(&end).unwrap_or(0)))
}

fn counters<'a>(samplers: &'a [Column], columns: &'a [Column]) -> Vec<&'a Counter> {
    samplers.iter().chain(columns).map(|column| &column.counter).collect()
}

/// Says how to end a run that would otherwise wait in silence.
fn say_how_to_stop(plan: &Count) {
    let is_silent = plan.command.is_empty() && plan.duration.or(plan.interval).is_none();
    if is_silent && io::stderr().is_terminal() {
        let doing = if plan.report().is_some() { "sampling" } else { "counting" };
        let exit = if plan.counting.is_system { "" } else { "the exit, or " };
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
    if readings.iter().any(|(_, reading)| reading.incomplete) {
        warn(
            "the samples are incomplete: a set-user-ID or set-group-ID program, or another user's process, was not sampled",
        );
    }
    // A report gives this warning itself.
    for (column, reading) in readings.iter().filter(|_| !quiet && plan.report().is_none()) {
        if reading.turns.is_some_and(|turns| turns.partial) {
            warn(pmc_profile::one_kind_only(&column.wanted.event, 100.0 * reading.share()));
        }
    }
    let logged = samplers.iter().filter(|it| !it.wanted.flags.contains(Flags::OVERFLOWS_ONLY));
    losses::of_run(log, &Vec::from_iter(logged.map(|it| it.counter.id())), quiet);
}
