//! `--repeat` and `--compare`: many runs of each command, in rounds.

mod commands;
mod results;
mod statistics;
mod text;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant, SystemTime};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use libpmc::{Group, Pmc};
use nix::sys::signal::Signal;
use nix::unistd::{Whence, lseek};
use pmc_cli::{Context, Result};

use self::results::Series;
use crate::columns::{self, Column};
use crate::data::Data;
use crate::figure::Figure;
use crate::follow::{self, End, Run};
use crate::options::{Format, Options};
use crate::output::Output;
use crate::signals::Signals;
use crate::summary::Summary;

/// Without `--repeat`, a comparison has as many rounds as fit in this time, within these bounds.
const TIME: Duration = Duration::from_secs(2);
const ROUNDS_MIN: u32 = 10;
const ROUNDS_MAX: u32 = 200;

pub fn measure(options: &Options) -> Result<ExitCode> {
    let (names, commands) = match options.command_line() {
        Some(line) => (vec![line], vec![options.command.clone()]),
        None => (options.compare.clone(), commands::split(&options.compare)?),
    };
    let pmc = pmc_cli::open()?;
    let output = Output::text(options.output.as_deref(), io::stderr())?;
    let signals = Signals::block().context("cannot block signals")?;
    crate::run::advise(&pmc, options, &[]);

    let mut all: Vec<Series> = names.into_iter().map(Series::new).collect();
    let mut order: Vec<usize> = (0..all.len()).collect();
    let seed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let input_start = lseek(io::stdin(), 0, Whence::SeekCur).ok();
    let (bar, began) = (progress_bar(options), Instant::now());
    let (mut round, mut status, mut summary) = (0, 0, None);
    'rounds: while let rounds = planned(options, round, began.elapsed())
        && round < rounds
    {
        bar.set_length(u64::from(rounds) * all.len() as u64);
        // In a fixed order, whatever one run leaves to the next would look like a difference.
        random.shuffle(&mut order);
        for &index in &order {
            if let Some(signal) = pending_interrupt(&signals) {
                status = 128 + signal as u8;
                break 'rounds;
            }
            input_start.map(|start| lseek(io::stdin(), start, Whence::SeekSet));
            let (end, figures, its_summary) = once(&pmc, options, &commands[index], &signals)?;
            if let Some(signal) = end.interrupt {
                status = 128 + signal as u8;
                break 'rounds;
            }
            if status == 0 {
                status = end.status().unwrap_or(0);
            }
            all[index].add(&end, figures);
            summary = its_summary;
            bar.inc(1);
        }
        round += 1;
    }
    drop(bar);

    let mut out = output.begin()?;
    let results = results::of(&all);
    if options.format == Format::Text {
        let absence = summary.and_then(|summary| summary.absence()).filter(|_| !options.quiet);
        out.write_all(text::of(&results, absence, &out).as_bytes())?;
    } else {
        let object = results::object(&results, status, summary.as_ref());
        Data::new(options.format, results::CSV_COLUMNS).write(&out, &object)?;
    }
    Ok(ExitCode::from(status))
}

/// How many rounds there will be, to judge by the first `done`.
fn planned(options: &Options, done: u32, elapsed: Duration) -> u32 {
    let fitting = || (TIME.div_duration_f64(elapsed) * f64::from(done)) as u32;
    options.repeat.unwrap_or_else(|| fitting().clamp(ROUNDS_MIN, ROUNDS_MAX))
}

/// It draws on standard error, and only if that is a terminal.
fn progress_bar(options: &Options) -> ProgressBar {
    let style = ProgressStyle::with_template("run {pos} of {len} [{wide_bar}] {eta} left");
    let bar = if options.quiet { ProgressBar::hidden() } else { ProgressBar::new(0) };
    bar.with_style(style.expect("the template is valid").progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
}

fn pending_interrupt(signals: &Signals) -> Option<Signal> {
    std::iter::from_fn(|| signals.wait(Instant::now()))
        .map(|received| received.signal)
        .find(|signal| matches!(signal, Signal::SIGINT | Signal::SIGTERM))
}

/// One run. It has new counters, which nothing that an earlier run left behind can add to.
fn once(
    pmc: &Pmc,
    options: &Options,
    words: &[OsString],
    signals: &Signals,
) -> Result<(End, Vec<Figure>, Option<Summary>)> {
    let (summary, mut columns) = columns::allocate(pmc, options, &[])?;
    columns.iter_mut().try_for_each(Column::zero)?;
    let mut command = follow::command(words, signals);
    if io::stdout().is_terminal() {
        command.as_mut().map(|command| command.stdout(Stdio::null()));
    }
    let counters: Vec<_> = columns.iter().map(|column| &column.counter).collect();
    let end = Run::start(pmc, command, &counters)?.follow(options, signals, || false, || Ok(()))?;
    Group::stop_each(&counters).context("cannot stop counting")?;
    let mut figures =
        columns::figures(&mut columns, options.total, |column| column.total(end.elapsed))?;
    match &summary {
        Some(summary) => {
            figures = summary.figures(figures, &end);
            // The kernel divides CPU time between these by sampling, which is only noise here.
            figures.retain(|figure| !["user-time", "system-time"].contains(&figure.event.as_str()));
        }
        None => figures.push(Figure::elapsed(end.elapsed)),
    }
    Ok((end, figures, summary))
}
