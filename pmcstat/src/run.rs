//! A run, from allocation to the last line.

use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use libpmc::{Child, Counter, Group, Pmc};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pmc_cli::{Context, Failure, Result, Status};

use crate::columns::{self, Column};
use crate::logging::Logging;
use crate::options::Options;
use crate::output::Output;
use crate::relay::Sink;
use crate::signals::Signals;
use crate::table::Table;
use crate::{closing, processes, warn};

/// How long a command has to die of an interrupt before the counts are printed without waiting.
const GRACE: Duration = Duration::from_millis(250);

pub fn measure(options: &Options) -> Result<ExitCode> {
    let pmc = pmc_cli::open()?;
    let pids = processes::find(&options.targets)?;
    // A FIFO or a host can keep us waiting, and Ctrl-C must work meanwhile.
    let text = Output::text(options.output.as_deref(), io::stderr())?;
    let log_file = options.log.as_deref().map(Output::log).transpose()?;
    if let Some(log_file) = &log_file {
        text.check_apart_from(log_file.file())?;
    }
    let signals = Signals::block().context("cannot block signals")?;
    // Stock's module logs an allocation only if the log is there first.
    let logging = options.logs.then(|| Logging::open(&pmc)).transpose()?;
    let all = columns::allocate(&pmc, options, &pids)?;
    advise(&pmc, options, &all);
    let names = all.iter().map(|column| (column.counter.id().0, column.name_in_log())).collect();
    let (samplers, mut columns): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|column| column.counter.id().mode().is_sampling());
    #[cfg(target_os = "linux")]
    if !pids.is_empty() && options.command.is_empty() {
        processes::signal_when_gone(&pids).context("cannot watch the processes")?;
    }

    columns.iter_mut().try_for_each(Column::zero)?;
    let mut child = start(&pmc, options, &counters(&samplers, &columns), &signals)?;
    let text = text.begin()?;
    let sink = match (log_file, &options.log) {
        (Some(file), Some(path)) => Sink::log(file.begin()?, path),
        _ => Sink::text(text.try_clone()?),
    };
    let running = logging.map(|logging| logging.begin(sink, names)).transpose()?;
    let mut table = Table::new(text);
    let has_failed = || running.as_ref().is_some_and(|running| running.has_ended());
    let status = follow(options, &signals, child.as_mut(), has_failed, || {
        running.iter().for_each(|running| running.flush());
        table.print(&mut columns, false)
    })?;
    let why = if has_failed() { "the log has failed" } else { "the time is up" };
    Group::stop_each(&counters(&samplers, &columns)).context("cannot stop counting")?;
    // A note about a slow reader of text would go to that same reader.
    let quiet = options.quiet || options.log.is_none();
    let summary = running.map(|running| running.finish(&signals, quiet)).transpose();
    table.print(&mut columns, true)?;

    if let (Some(child), None, false) = (&child, status, options.quiet) {
        warn(format_args!("{why}; the command goes on as process {}", child.pid()));
    }
    if let Some(summary) = summary? {
        if !options.quiet && samplers.iter().any(Column::misses_kernel_samples) {
            warn(
                "samples are of user mode only; to sample the kernel too, run as root or set kernel.perf_event_paranoid=1",
            );
        }
        closing::report(&summary, options);
    }
    let code =
        status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
    Ok(ExitCode::from(code.unwrap_or(0) as u8))
}

fn counters<'a>(samplers: &'a [Column], columns: &'a [Column]) -> Vec<&'a Counter> {
    samplers.iter().chain(columns).map(|column| &column.counter).collect()
}

fn advise(pmc: &Pmc, options: &Options, columns: &[Column]) {
    if options.quiet {
        return;
    }
    pmc.table_problems().iter().for_each(|problem| pmc_cli::warn_of_table(crate::TOOL, problem));
    for letter in &options.too_late {
        warn(format_args!(
            "the last -{letter} has no effect: it applies only to the events after it"
        ));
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

fn start(
    pmc: &Pmc,
    options: &Options,
    counters: &[&Counter],
    signals: &Signals,
) -> Result<Option<Child>> {
    let Some((program, arguments)) = options.command.split_first() else {
        return Group::start_each(counters).map(|()| None).context("cannot start counting");
    };
    let mut command = Command::new(program);
    signals.restore_in(command.args(arguments));
    pmc.spawn(command, counters)
        .map(Some)
        .context(format_args!("cannot run \"{}\"", program.display()))
}

/// Calls `print` at each interval until the run ends. Returns the command's status, if it has ended.
fn follow(
    options: &Options,
    signals: &Signals,
    mut child: Option<&mut Child>,
    has_failed: impl Fn() -> bool,
    mut print: impl FnMut() -> Result<()>,
) -> Result<Option<ExitStatus>> {
    let began = Instant::now();
    let (mut next_line, end) =
        (began + options.interval, options.duration.map(|duration| began + duration));
    loop {
        let received = signals.wait(end.map_or(next_line, |end| end.min(next_line)));
        match (received.as_ref().map(|received| received.signal), &mut child) {
            (Some(Signal::SIGBUS | Signal::SIGSYS), _) => {
                let message = "cannot go on counting: hwpmc has been unloaded; run `kldload hwpmc`";
                return Err(Failure::new(Status::Unavailable, message));
            }
            (Some(Signal::SIGINT | Signal::SIGTERM), None) => return Ok(None),
            (Some(Signal::SIGIO), None) if !options.targets.is_empty() => return Ok(None),
            (Some(signal @ (Signal::SIGINT | Signal::SIGTERM)), Some(child)) => {
                if received.is_some_and(|received| received.from_process) {
                    // A command that has become another user's will not hear it, and goes on.
                    let _ = kill(Pid::from_raw(child.pid()), signal);
                }
                next_line = Instant::now() + GRACE;
            }
            (_, Some(child)) => {
                if let Some(status) = child.try_wait().context("cannot follow the command")? {
                    return Ok(Some(status));
                }
            }
            _ => {}
        }
        let now = Instant::now();
        if has_failed() || end.is_some_and(|end| now >= end) {
            return Ok(None);
        }
        if now >= next_line {
            print()?;
            // After a stall, the missed lines are not made up for.
            next_line = Some(next_line + options.interval)
                .filter(|&next| next > now)
                .unwrap_or(now + options.interval);
        }
    }
}
