//! A counting run, from allocation to the last line.

use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use libpmc::{Child, Class, Counter, Group, Pmc};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pmc_cli::{Context, Failure, Result, Status};

use crate::columns::{self, Column};
use crate::options::Options;
use crate::signals::Signals;
use crate::table::Table;
use crate::{processes, warn};

/// How long a command has to die of an interrupt before the counts are printed without waiting.
const GRACE: Duration = Duration::from_millis(250);

pub fn count(options: &Options) -> Result<ExitCode> {
    let pmc = pmc_cli::open()?;
    let pids = processes::find(&options.targets)?;
    let signals = Signals::block().context("cannot block signals")?;
    let mut columns = columns::allocate(&pmc, options, &pids)?;
    let mut table = Table::open(options.output.as_deref())?;
    advise(&pmc, options, &columns);
    #[cfg(target_os = "linux")]
    if !pids.is_empty() && options.command.is_empty() {
        processes::signal_when_gone(&pids).context("cannot watch the processes")?;
    }

    columns.iter_mut().try_for_each(Column::zero)?;
    let mut child = start(&pmc, options, &columns, &signals)?;
    table.begin()?;
    let status = follow(options, &signals, child.as_mut(), || table.print(&mut columns, false))?;
    Group::stop_each(&counters(&columns)).context("cannot stop counting")?;
    table.print(&mut columns, true)?;

    if let (Some(child), None, false) = (&child, status, options.quiet) {
        warn(format_args!("the time is up; the command goes on as process {}", child.pid()));
    }
    let code =
        status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
    Ok(ExitCode::from(code.unwrap_or(0) as u8))
}

fn counters(columns: &[Column]) -> Vec<&Counter> {
    columns.iter().map(|column| &column.counter).collect()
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
    let means_tsc = |column: &Column| {
        column.counter.id().class() == Class::TSC
            && column.event.trim().eq_ignore_ascii_case("cycles")
    };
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
    columns: &[Column],
    signals: &Signals,
) -> Result<Option<Child>> {
    let Some((program, arguments)) = options.command.split_first() else {
        return Group::start_each(&counters(columns))
            .map(|()| None)
            .context("cannot start counting");
    };
    let mut command = Command::new(program);
    signals.restore_in(command.args(arguments));
    pmc.spawn(command, &counters(columns))
        .map(Some)
        .context(format_args!("cannot run \"{}\"", program.display()))
}

/// Calls `print` at each interval until the run ends. Returns the command's status, if it has ended.
fn follow(
    options: &Options,
    signals: &Signals,
    mut child: Option<&mut Child>,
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
        if end.is_some_and(|end| now >= end) {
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
