//! Starting a run, and waiting for its end.

use std::ffi::OsString;
use std::process::Command;
use std::time::{Duration, Instant};

use libpmc::{Child, Counter, Group, Pmc};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pmc_cli::{Context, Failure, Result, Status};
use pmc_measure::usage::{self, End};
use pmc_measure::{Children, Column};

use super::targets::Exits;
use crate::inherited;
use crate::plan::Count;
use crate::signals::{INTERRUPTS, Signals};

/// How long a command has to die of an interrupt before the counts are printed without waiting.
const GRACE: Duration = Duration::from_millis(250);

/// The interval of a run that prints only its totals: a century.
const NEVER: Duration = Duration::from_secs(100 * 31_536_000);

const CANNOT_FOLLOW: &str = "cannot follow the command";

/// A run that has begun.
pub struct Run {
    child: Option<Child>,
    pub began: Instant,
    children: Children,
    /// Without a command, what ends the run of `-t`.
    pub exits: Option<Exits>,
}

/// The command that `words` make up, if there are any.
pub fn command(words: &[OsString]) -> Option<Command> {
    let (program, arguments) = words.split_first()?;
    let mut command = Command::new(program);
    inherited::pass_on(command.args(arguments));
    Some(command)
}

pub fn counters<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Vec<&'a Counter> {
    columns.into_iter().map(|column| &column.counter).collect()
}

impl Run {
    /// Starts the counters of `columns`, which are attached to `pids`, and the command.
    pub fn start(
        pmc: &Pmc,
        command: Option<Command>,
        pids: &[i32],
        columns: &[Column],
    ) -> Result<Self> {
        let mut children = Children::of(pids, columns).context("cannot watch for children")?;
        let (counters, began) = (counters(columns), Instant::now());
        let child = match command {
            Some(command) => {
                let what = format!("cannot run \"{}\"", command.get_program().display());
                Some(pmc.spawn(command, &counters).context(what)?)
            }
            None => Group::start_each(&counters).map(|()| None).context("cannot start counting")?,
        };
        child.iter().for_each(|child| children.add_command(child.pid()));
        Ok(Self { child, began, children, exits: None })
    }

    /// Calls `print` at each interval of `plan` until the run ends, and tells it whether the targets
    /// have had children. With no plan, it only waits for the command. It also returns the signal that
    /// told this process to stop, if one did.
    pub fn follow(
        mut self,
        plan: Option<&Count>,
        signals: &Signals,
        has_failed: impl Fn() -> bool,
        mut print: impl FnMut(bool),
    ) -> Result<(End, Option<Signal>)> {
        let now = Instant::now();
        let interval = plan.and_then(|plan| plan.interval).unwrap_or(NEVER);
        let end = now + plan.and_then(|plan| plan.duration).unwrap_or(NEVER);
        let (mut next_line, mut interrupt) = (now + interval, None);
        let usage = loop {
            // After a failure, this still takes an interrupt that is waiting, to pass it on.
            let is_last = has_failed();
            let next_look = self.children.next_look().unwrap_or(end);
            let received =
                signals.wait(if is_last { now } else { end.min(next_line).min(next_look) });
            match (received.as_ref().map(|received| received.signal), &mut self.child) {
                (Some(Signal::SIGBUS | Signal::SIGSYS), _) => {
                    let message =
                        "cannot go on counting: hwpmc has been unloaded; run `kldload hwpmc`";
                    return Err(Failure::new(Status::Unavailable, message));
                }
                (Some(signal), child) if INTERRUPTS.contains(&signal) => {
                    (interrupt, next_line) = (Some(signal), Instant::now() + GRACE);
                    let Some(child) = child else { break None };
                    if received.is_some_and(|received| !received.from_keyboard) {
                        // This fails if the command has become another user's, which then goes on.
                        let _ = kill(Pid::from_raw(child.pid()), signal);
                    }
                }
                (Some(Signal::SIGIO), None) if self.exits.as_ref().is_some_and(Exits::are_all) => {
                    break None;
                }
                (_, Some(child)) => {
                    if let Some(usage) = usage::at_exit(child.pid()).context(CANNOT_FOLLOW)? {
                        break Some(usage);
                    }
                }
                _ => {}
            }
            let now = Instant::now();
            if is_last || now >= end {
                break None;
            }
            if now >= next_look {
                self.children.look(None);
            }
            if now >= next_line && !has_failed() {
                print(self.children.have_run());
                // After a stall, the missed lines are not made up for.
                next_line =
                    Some(next_line + interval).filter(|&next| next > now).unwrap_or(now + interval);
            }
        };
        let (pid, elapsed) = (self.child.as_ref().map(Child::pid), self.began.elapsed());
        self.children.look(pid.filter(|_| usage.is_some()));
        let status = self.child.as_mut().filter(|_| usage.is_some()).map(Child::wait);
        let exit = status.transpose().context(CANNOT_FOLLOW)?.zip(usage);
        Ok((End { pid, exit, elapsed, had_children: self.children.have_run() }, interrupt))
    }
}
