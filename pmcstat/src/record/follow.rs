//! Starting a run, and waiting for its end.

use std::ffi::OsString;
use std::process::Command;
use std::time::{Duration, Instant};

use libpmc::{Child, Counter, Group, Pmc};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pmc_cli::{Context, Failure, Result, Status};
use pmc_measure::usage::{self, End};

use super::signals::Signals;
use crate::plan::Count;

/// How long a command has to die of an interrupt before the counts are printed without waiting.
const GRACE: Duration = Duration::from_millis(250);

/// The interval of a run that prints only its totals: a century.
const NEVER: Duration = Duration::from_secs(100 * 31_536_000);

/// A run that has begun.
pub struct Run {
    pub child: Option<Child>,
    pub began: Instant,
}

/// The command that `words` make up, if there are any.
pub fn command(words: &[OsString], signals: &Signals) -> Option<Command> {
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    signals.restore_in(command.args(arguments));
    Some(command)
}

impl Run {
    pub fn start(pmc: &Pmc, command: Option<Command>, counters: &[&Counter]) -> Result<Self> {
        let began = Instant::now();
        let child = match command {
            Some(command) => {
                let what = format!("cannot run \"{}\"", command.get_program().display());
                Some(pmc.spawn(command, counters).context(what)?)
            }
            None => Group::start_each(counters).map(|()| None).context("cannot start counting")?,
        };
        Ok(Self { child, began })
    }

    /// Calls `print` at each interval of `plan` until the run ends. With no plan, it only waits for the
    /// command. It also returns the signal that told this process to stop, if one did.
    pub fn follow(
        mut self,
        plan: Option<&Count>,
        signals: &Signals,
        has_failed: impl Fn() -> bool,
        mut print: impl FnMut() -> Result<()>,
    ) -> Result<(End, Option<Signal>)> {
        let now = Instant::now();
        let interval = plan.and_then(|plan| plan.interval).unwrap_or(NEVER);
        let end = plan.and_then(|plan| plan.duration).map(|duration| now + duration);
        let has_targets = plan.is_some_and(|plan| !plan.targets.is_empty());
        let (mut next_line, mut interrupt) = (now + interval, None);
        let exit = loop {
            let received = signals.wait(end.map_or(next_line, |end| end.min(next_line)));
            match (received.as_ref().map(|received| received.signal), &mut self.child) {
                (Some(Signal::SIGBUS | Signal::SIGSYS), _) => {
                    let message =
                        "cannot go on counting: hwpmc has been unloaded; run `kldload hwpmc`";
                    return Err(Failure::new(Status::Unavailable, message));
                }
                (Some(Signal::SIGINT | Signal::SIGTERM), None) => break None,
                (Some(Signal::SIGIO), None) if has_targets => break None,
                (Some(signal @ (Signal::SIGINT | Signal::SIGTERM)), Some(child)) => {
                    if received.is_some_and(|received| received.from_process) {
                        // This fails if the command has become another user's, which then goes on.
                        let _ = kill(Pid::from_raw(child.pid()), signal);
                    }
                    (interrupt, next_line) = (Some(signal), Instant::now() + GRACE);
                }
                (_, Some(child)) => {
                    let what = "cannot follow the command";
                    if let Some(usage) = usage::at_exit(child.pid()).context(what)? {
                        break Some((child.wait().context(what)?, usage));
                    }
                }
                _ => {}
            }
            let now = Instant::now();
            if has_failed() || end.is_some_and(|end| now >= end) {
                break None;
            }
            if now >= next_line {
                print()?;
                // After a stall, the missed lines are not made up for.
                next_line =
                    Some(next_line + interval).filter(|&next| next > now).unwrap_or(now + interval);
            }
        };
        let pid = self.child.as_ref().map(Child::pid);
        Ok((End { pid, exit, elapsed: self.began.elapsed() }, interrupt))
    }
}
