//! Starting a run, and waiting for its end.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use libpmc::{Child, Counter, Group, Pmc};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pmc_cli::{Context, Failure, Result, Status};

use crate::options::Options;
use crate::signals::Signals;
use crate::usage::{self, Usage};

/// How long a command has to die of an interrupt before the counts are printed without waiting.
const GRACE: Duration = Duration::from_millis(250);

/// A run that has begun.
pub struct Run {
    pub child: Option<Child>,
    pub began: Instant,
}

/// How a run has ended.
pub struct End {
    /// The command's pid, if there is a command.
    pub pid: Option<i32>,
    /// Its status and what it used, if it has exited.
    pub exit: Option<(ExitStatus, Usage)>,
    /// The signal that told this process to stop.
    pub interrupt: Option<Signal>,
    pub elapsed: Duration,
}

impl End {
    /// The command's status, as a shell would give it.
    pub fn status(&self) -> Option<u8> {
        let (status, _) = self.exit?;
        status.code().or(status.signal().map(|signal| 128 + signal)).map(|code| code as u8)
    }

    /// What went wrong with the command, if anything did.
    pub fn failure(&self) -> Option<String> {
        self.exit.filter(|(status, _)| !status.success()).map(|(status, _)| status.to_string())
    }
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

    /// Calls `print` at each interval until the run ends.
    pub fn follow(
        mut self,
        options: &Options,
        signals: &Signals,
        has_failed: impl Fn() -> bool,
        mut print: impl FnMut() -> Result<()>,
    ) -> Result<End> {
        let now = Instant::now();
        let (mut next_line, end) =
            (now + options.interval, options.duration.map(|duration| now + duration));
        let mut interrupt = None;
        let exit = loop {
            let received = signals.wait(end.map_or(next_line, |end| end.min(next_line)));
            match (received.as_ref().map(|received| received.signal), &mut self.child) {
                (Some(Signal::SIGBUS | Signal::SIGSYS), _) => {
                    let message =
                        "cannot go on counting: hwpmc has been unloaded; run `kldload hwpmc`";
                    return Err(Failure::new(Status::Unavailable, message));
                }
                (Some(Signal::SIGINT | Signal::SIGTERM), None) => break None,
                (Some(Signal::SIGIO), None) if !options.targets.is_empty() => break None,
                (Some(signal @ (Signal::SIGINT | Signal::SIGTERM)), Some(child)) => {
                    if received.is_some_and(|received| received.from_process) {
                        // A command that has become another user's will not hear it, and goes on.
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
                next_line = Some(next_line + options.interval)
                    .filter(|&next| next > now)
                    .unwrap_or(now + options.interval);
            }
        };
        let pid = self.child.as_ref().map(Child::pid);
        Ok(End { pid, exit, interrupt, elapsed: self.began.elapsed() })
    }
}
