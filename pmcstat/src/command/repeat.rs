//! `--repeat` and `--compare`: many runs of each command, in rounds.

use std::io::{self, IsTerminal};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant, SystemTime};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use libpmc::{Group, Pmc};
use nix::sys::signal::Signal;
use nix::unistd::{Whence, lseek};
use pmc_cli::{Context, Result};
use pmc_measure::usage::End;
use pmc_measure::{Allocator, Column, Figure, Series, Summary};

use crate::output::file::Output;
use crate::output::statistics;
use crate::plan::Repeat;
use crate::record::counters;
use crate::record::follow::{self, Run};
use crate::signals::{INTERRUPTS, Signals};

/// Without `--repeat`, a comparison has as many rounds as fit in this time, within these bounds.
const TIME: Duration = Duration::from_secs(2);
const ROUNDS_MIN: u32 = 10;
const ROUNDS_MAX: u32 = 200;

pub fn run(plan: &Repeat) -> Result<ExitCode> {
    let pmc = pmc_cli::open()?;
    let output = Output::text(plan.text.file.as_deref(), io::stderr())?;
    let signals = Signals::block().context("cannot block signals")?;
    if !plan.text.quiet {
        counters::advise_on_plan(&pmc, &plan.counting);
    }

    let mut all: Vec<Series> = plan.commands.iter().map(|it| Series::new(it.0.clone())).collect();
    let mut order: Vec<usize> = (0..all.len()).collect();
    let seed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let input_start = lseek(io::stdin(), 0, Whence::SeekCur).ok();
    let (bar, began) = (progress_bar(plan), Instant::now());
    let (mut round, mut status, mut summary) = (0, 0, None);
    'rounds: while let rounds = planned(plan, round, began.elapsed())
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
            let ((end, interrupt), figures, its_summary) = once(&pmc, plan, index, &signals)?;
            if let Some(signal) = interrupt {
                status = 128 + signal as u8;
                break 'rounds;
            }
            if status == 0 {
                status = pmc_cli::exit_status(&end).unwrap_or(0);
            }
            all[index].add(&end, figures);
            summary = its_summary;
            bar.inc(1);
        }
        round += 1;
    }
    drop(bar);

    statistics::print(plan, &all, summary.as_ref(), status, &output.begin()?)?;
    Ok(ExitCode::from(status))
}

/// How many rounds there will be, to judge by the first `done`.
fn planned(plan: &Repeat, done: u32, elapsed: Duration) -> u32 {
    let fitting = || (TIME.div_duration_f64(elapsed) * f64::from(done)) as u32;
    plan.rounds.unwrap_or_else(|| fitting().clamp(ROUNDS_MIN, ROUNDS_MAX))
}

/// It draws on standard error, and only if that is a terminal.
fn progress_bar(plan: &Repeat) -> ProgressBar {
    let style = ProgressStyle::with_template("run {pos} of {len} [{wide_bar}] {eta} left");
    let bar = if plan.text.quiet { ProgressBar::hidden() } else { ProgressBar::new(0) };
    bar.with_style(style.expect("the template is valid").progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
}

fn pending_interrupt(signals: &Signals) -> Option<Signal> {
    std::iter::from_fn(|| signals.wait(Instant::now()))
        .map(|received| received.signal)
        .find(|signal| INTERRUPTS.contains(signal))
}

type Ran = ((End, Option<Signal>), Vec<Figure>, Option<Summary>);

/// One run. It gets new counters, so that a process left over from an earlier run cannot add to them.
fn once(pmc: &Pmc, plan: &Repeat, index: usize, signals: &Signals) -> Result<Ran> {
    let allocator =
        Allocator { pmc, pids: &[], multiplex: plan.counting.multiplex, per_thread: false };
    let (summary, mut columns) = counters::allocate(allocator, &plan.counting, plan.text.quiet)?;
    columns.iter_mut().try_for_each(Column::zero)?;
    let mut command = follow::command(&plan.commands[index].1);
    if io::stdout().is_terminal() {
        command.as_mut().map(|command| command.stdout(Stdio::null()));
    }
    let run = Run::start(pmc, command, &[], &columns)?;
    let (end, interrupt) = run.follow(None, signals, || false, |_| ())?;
    Group::stop_each(&follow::counters(&columns)).context("cannot stop counting")?;
    columns.iter_mut().for_each(|column| column.had_children = end.had_children);
    let mut figures = pmc_measure::figures(&mut columns, plan.counting.total, |column| {
        column.total(end.elapsed)
    })?;
    match &summary {
        Some(summary) => {
            figures = summary.figures(figures, &end);
            // The kernel divides CPU time between these by sampling, which is only noise here.
            figures.retain(|figure| !["user-time", "system-time"].contains(&figure.event.as_str()));
        }
        None => figures.push(Figure::elapsed(end.elapsed)),
    }
    Ok(((end, interrupt), figures, summary))
}
