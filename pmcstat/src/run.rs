//! A run, from allocation to the last line.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use libpmc::{Counter, Group, Pmc};
use pmc_cli::{Context, Result};

use crate::columns::{self, Column};
use crate::follow::{self, Run};
use crate::logging::Logging;
use crate::options::Options;
use crate::output::Output;
use crate::printer::Printer;
use crate::relay::Sink;
use crate::report::Reports;
use crate::signals::Signals;
use crate::{closing, processes, warn};

pub fn measure(options: &Options) -> Result<ExitCode> {
    let pmc = pmc_cli::open()?;
    let pids = processes::find(&options.targets)?;
    // A FIFO or a host can keep us waiting, and Ctrl-C must work meanwhile.
    let text = Output::text(options.output.as_deref(), io::stderr())?;
    let log_file = options.log.as_deref().map(Output::log).transpose()?;
    if let Some(log_file) = &log_file {
        text.check_apart_from(log_file.file())?;
    }
    let others: Vec<_> = log_file.iter().chain([&text]).map(Output::file).collect();
    let mut reports = Reports::open(options, &others)?;
    let signals = Signals::block().context("cannot block signals")?;
    // Stock's module logs an allocation only if the log is there first.
    let logging = options.logs.then(|| Logging::open(&pmc)).transpose()?;
    let (overview, all) = columns::allocate(&pmc, options, &pids)?;
    advise(&pmc, options, &all);
    let names = all.iter().map(|column| (column.counter.id().0, column.name_in_log())).collect();
    let (samplers, mut columns): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|column| column.counter.id().mode().is_sampling());
    // A summary from resource usage alone has no counter to hear of the exits.
    let is_told = cfg!(target_os = "freebsd") && !(samplers.is_empty() && columns.is_empty());
    if !pids.is_empty() && options.command.is_empty() && !is_told {
        processes::signal_when_gone(&pids).context("cannot watch the processes")?;
    }

    columns.iter_mut().try_for_each(Column::zero)?;
    let command = follow::command(&options.command, &signals);
    let run = Run::start(&pmc, command, &counters(&samplers, &columns))?;
    let text = text.begin()?;
    let tally = options.per_thread.then(Arc::<Mutex<_>>::default);
    let log = match (log_file, &options.log) {
        (Some(file), Some(path)) => Some(Sink::log(file.begin()?, path)),
        _ => None,
    };
    let sink = match (&tally, &mut reports, log) {
        (Some(tally), ..) => Sink::Tally(Arc::clone(tally)),
        (_, Some(reports), log) => Sink::Reports(reports.begin(&text)?, log.map(Box::new)),
        (.., Some(log)) => log,
        _ => Sink::text(text.try_clone()?),
    };
    let running = logging.map(|logging| logging.begin(sink, names)).transpose()?;
    let mut printer = Printer::new(text, options, run.began);
    let has_failed = || running.as_ref().is_some_and(|running| running.has_ended());
    let end = run.follow(options, &signals, has_failed, || {
        running.iter().for_each(|running| running.flush());
        printer.interval(&mut columns)
    })?;
    let why = if has_failed() { "the log has failed" } else { "the time is up" };
    Group::stop_each(&counters(&samplers, &columns)).context("cannot stop counting")?;
    reports.iter_mut().for_each(Reports::end_view);
    // A note about a slow reader of text would go to that same reader.
    let quiet = options.quiet || options.log.is_none();
    let summary = running.map(|running| running.finish(&signals, quiet)).transpose();
    let tally = tally.as_ref().map(|tally| tally.lock().unwrap_or_else(PoisonError::into_inner));
    printer.finish(&mut columns, &end, overview, tally.as_deref())?;

    if let (Some(pid), None, false) = (end.pid, end.exit, options.quiet) {
        warn(format_args!("{why}; the command goes on as process {pid}"));
    }
    signals.allow_interrupts();
    let reported = reports.map_or(Ok(()), Reports::finish);
    if let Some(summary) = summary? {
        if !options.quiet && samplers.iter().any(Column::misses_kernel_samples) {
            warn(
                "samples are of user mode only; to sample the kernel too, run as root or set kernel.perf_event_paranoid=1",
            );
        }
        if samplers.iter().any(|it| it.counter.read().is_ok_and(|reading| reading.incomplete)) {
            warn(
                "the samples are incomplete: a set-user-ID or set-group-ID program, or another user's process, was not sampled",
            );
        }
        if !options.quiet && options.report.is_none() {
            samplers.iter().filter_map(Column::partial_samples).for_each(warn);
        }
        let sampling = samplers.iter().filter(|column| column.takes_samples);
        closing::report(&summary, &Vec::from_iter(sampling.map(|it| it.counter.id())), options);
    }
    reported.map(|()| ExitCode::from(end.status().unwrap_or(0)))
}

fn counters<'a>(samplers: &'a [Column], columns: &'a [Column]) -> Vec<&'a Counter> {
    samplers.iter().chain(columns).map(|column| &column.counter).collect()
}

pub fn advise(pmc: &Pmc, options: &Options, columns: &[Column]) {
    if options.quiet {
        return;
    }
    pmc.table_problems().iter().for_each(|problem| pmc_cli::warn_of_table(crate::TOOL, problem));
    for letter in &options.too_late {
        warn(format_args!(
            "the last -{letter} has no effect: it applies only to the events after it"
        ));
    }
    let is_endless =
        options.command.is_empty() && options.compare.is_empty() && options.duration.is_none();
    if is_endless && options.interval == crate::options::NEVER && io::stderr().is_terminal() {
        warn(format_args!(
            "{} until {}Ctrl-C",
            if options.report.is_some() { "sampling" } else { "counting" },
            if options.system { "" } else { "the exit, or " }
        ));
    }
    let samples_one_kind = |it: &&Column| it.lacks_cpus && it.counter.id().mode().is_sampling();
    for event in BTreeSet::from_iter(columns.iter().filter(samples_one_kind).map(|it| &it.event)) {
        warn(format_args!("{event} leaves out the CPUs whose kind of core lacks it"));
    }
    let means_tsc = |column: &Column| columns::means_tsc(pmc, &column.event);
    if io::stderr().is_terminal() && columns.iter().any(means_tsc) {
        warn(
            "\"cycles\" is the time-stamp counter, which ticks at a constant rate; core cycles are \"unhalted-cycles\"",
        );
    }
    let counts_processes = columns.iter().any(|column| !column.counter.id().mode().is_system());
    if io::stderr().is_terminal() && pmc.machine().is_stock && counts_processes {
        warn(
            "the loaded hwpmc is FreeBSD's own, which can miss threads and children; load this project's for exact counts",
        );
    }
    for column in columns.iter().filter(|_| options.verbose) {
        if let Ok(event) = pmc.event(&column.event) {
            let id = column.counter.id();
            warn(format_args!(
                "{} is {} of class {}, on row {}",
                column.heading,
                event.name,
                id.class(),
                id.row()
            ));
        }
    }
}
