//! `--repeat` and `--compare`: many runs of each command, in rounds.

use std::io::{self, IsTerminal, Write};
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant, SystemTime};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use libpmc::{Group, Pmc};
use nix::sys::signal::Signal;
use nix::unistd::{Whence, lseek};
use pmc_cli::{Context, Failure, Result, Status, json_line};
use pmc_measure::metrics::Worked;
use pmc_measure::usage::End;
use pmc_measure::{Allocator, Column, Figure, Series, Summary, Targets};

use super::baseline::{self, Baseline};
use crate::message::warn;
use crate::output::file::{Output, is_same};
use crate::output::printer::Overview;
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

    let save =
        plan.save.as_deref().map(|path| Output::text(Some(path), io::stdout())).transpose()?;
    let is_baseline = |path| std::fs::File::open(path).is_ok_and(|it| is_same(it, output.file()));
    if save.iter().any(|it| is_same(it.file(), output.file()))
        || plan.baseline.iter().any(is_baseline)
    {
        return Err(Failure::usage(
            "cannot write the statistics to their output: it is the baseline; name another file",
        ));
    }
    let baseline =
        plan.baseline.as_deref().map(|path| Baseline::read(path, plan, &pmc)).transpose()?;
    let signals = Signals::block().context("cannot block signals")?;
    if !plan.text.quiet {
        counters::advise_on_plan(&pmc, &plan.counting);
    }
    let (mut all, summary, mut status) = measure(&pmc, plan, &signals)?;
    if let Some(baseline) = baseline {
        all.insert(0, baseline.series(&all[0]));
    }
    let results = pmc_measure::compare(&all);
    let (series, rows) = &results[results.len() - 1];
    let breaches =
        if status == 0 { baseline::breaches(&plan.limits, rows) } else { Ok(Vec::new()) };
    status = match &breaches {
        Ok(lines) => status.max((!lines.is_empty()).into()),
        Err(failure) => failure.status() as u8,
    };
    statistics::print(plan, &results, summary.as_ref(), status, &output.begin()?)?;
    breaches?.iter().for_each(warn);
    match save {
        Some(save) if status == 0 => {
            let text = json_line(&baseline::to_json(&pmc, series, rows));
            save.begin()?.write_all(text.as_bytes()).context("cannot write the baseline")?;
        }
        Some(_) => warn("the baseline is not saved, since the runs did not all pass"),
        None => {}
    }
    Ok(ExitCode::from(status))
}

/// Does all the runs. The status is that of an interrupt, or else of the first run that failed.
fn measure(
    pmc: &Pmc,
    plan: &Repeat,
    signals: &Signals,
) -> Result<(Vec<Series>, Option<Summary>, u8)> {
    let mut all: Vec<Series> = plan.commands.iter().map(|it| Series::new(it.0.clone())).collect();
    let mut order: Vec<usize> = (0..all.len()).collect();
    let seed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let input_start = lseek(io::stdin(), 0, Whence::SeekCur).ok();
    let (bar, mut began) = (progress_bar(plan), Instant::now());
    let (mut round, mut status, mut summary) = (0u32, 0, None);
    while let rounds =
        plan.warmups + planned(plan, round.saturating_sub(plan.warmups), began.elapsed())
        && round < rounds
    {
        bar.set_length(u64::from(rounds) * all.len() as u64);
        // In a fixed order, whatever one run leaves to the next would look like a difference.
        random.shuffle(&mut order);
        for &index in &order {
            if let Some(signal) =
                prepare(pmc, plan, signals)?.or_else(|| pending_interrupt(signals))
            {
                return Ok((all, summary, 128 + signal as u8));
            }
            input_start.map(|start| lseek(io::stdin(), start, Whence::SeekSet));
            let ((end, interrupt), (figures, metrics), its_summary) =
                once(pmc, plan, index, signals)?;
            if let Some(signal) = interrupt {
                return Ok((all, summary, 128 + signal as u8));
            }
            bar.inc(1);
            if round < plan.warmups {
                began = Instant::now();
                continue;
            }
            let is_accepted =
                plan.ignores_failure && end.exit.is_some_and(|(its, _)| its.code().is_some());
            if status == 0 && !is_accepted {
                status = pmc_cli::exit_status(&end).unwrap_or(0);
            }
            all[index].add(end.failure().filter(|_| !is_accepted), figures, metrics);
            summary = its_summary;
        }
        round += 1;
    }
    Ok((all, summary, status))
}

/// Runs the command of `--prepare`, and returns the signal that has interrupted it, if one has.
fn prepare(pmc: &Pmc, plan: &Repeat, signals: &Signals) -> Result<Option<Signal>> {
    let Some(line) = &plan.prepare else { return Ok(None) };
    let mut command = follow::command(&["/bin/sh", "-c", line].map(Into::into));
    command.as_mut().map(|command| command.stdin(Stdio::null()).stdout(Stdio::null()));
    let (end, interrupt) =
        Run::start(pmc, command, &[], &[])?.follow(None, signals, || false, |_| ())?;
    match end.failure().filter(|_| interrupt.is_none()) {
        Some(why) => Err(Failure::new(
            Status::CannotRun,
            format!(
                "cannot prepare a run: \"{line}\" failed ({why}); end it with `|| true` if it may"
            ),
        )),
        None => Ok(interrupt),
    }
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

type Ran = ((End, Option<Signal>), (Vec<Figure>, Vec<Worked>), Option<Summary>);

/// One run. It gets new counters, so that a process left over from an earlier run cannot add to them.
fn once(pmc: &Pmc, plan: &Repeat, index: usize, signals: &Signals) -> Result<Ran> {
    let allocator = Allocator {
        pmc,
        targets: &Targets::default(),
        multiplex: plan.counting.multiplex,
        per_thread: false,
    };
    let (Overview { summary, metrics }, mut columns) =
        counters::allocate(allocator, &plan.counting, plan.text.quiet)?;
    columns.iter_mut().try_for_each(Column::zero)?;
    let mut command = follow::command(&plan.commands[index].1);
    if io::stdout().is_terminal() {
        command.as_mut().map(|command| command.stdout(Stdio::null()));
    }
    let run = Run::start(pmc, command, &[], &columns)?;
    let (end, interrupt) = run.follow(None, signals, || false, |_| ())?;
    Group::stop_each(&follow::counters(&columns)).context("cannot stop counting")?;
    columns.iter_mut().for_each(|column| column.had_children = end.had_children);
    let each = columns
        .iter()
        .map(|column| column.total(end.elapsed))
        .collect::<pmc_measure::Result<Vec<_>>>()?;
    let mut figures =
        pmc_measure::sums(&columns, &each, plan.counting.total, |it| it.turn.is_none());
    match &summary {
        Some(summary) => figures = summary.figures(figures, &end),
        None => {
            figures.push(Figure::elapsed(end.elapsed));
            figures.extend(end.exit.iter().flat_map(|(_, usage)| usage.times(&end)));
        }
    }
    let metrics = metrics.work_out(&columns, &each, end.elapsed);
    Ok(((end, interrupt), (figures, metrics), summary))
}
