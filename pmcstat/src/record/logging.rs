//! The life of a run's log: a pipe from the driver, and the thread that empties it.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use libpmc::{Log, Pmc};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;
use pmc_cli::{Context, Failure, Result, Status};
use pmclog::Summary;

use super::signals::{Signals, wake};
use super::sink::{Names, Sink, copy_log};
use crate::message::warn;

/// The milliseconds of silence that end a closed log. Stock's module can lose the closing record.
const SILENCE_MS: u16 = 5000;
/// How long the end of the log may take before the user is told why.
const PATIENCE: Duration = Duration::from_secs(2);

/// A log that nothing reads yet.
pub struct Logging {
    // Dropped first, so that the log does not wait for a reader.
    pipe: PipeReader,
    log: Log,
}

/// A log whose thread is copying it to its sink.
pub struct Running {
    log: Log,
    state: Arc<State>,
    thread: JoinHandle<Result<Summary>>,
}

#[derive(Default)]
struct State {
    is_closed: AtomicBool,
    has_ended: AtomicBool,
}

impl Logging {
    pub fn open(pmc: &Pmc) -> Result<Self> {
        let (pipe, to_pipe) = io::pipe().context("cannot make a pipe for the log")?;
        Ok(Self { pipe, log: pmc.open_log(to_pipe).context("cannot open the log")? })
    }

    /// Starts the thread, which raises SIGIO when it ends.
    pub fn begin(self, sink: Sink, names: Names) -> Result<Running> {
        let state = Arc::<State>::default();
        let (pipe, shared) = (self.pipe, Arc::clone(&state));
        let work = move || {
            let result = copy_log(Input { pipe: &pipe, state: &shared }, sink, &names);
            shared.has_ended.store(true, Ordering::SeqCst);
            wake();
            result
        };
        let thread =
            std::thread::Builder::new().spawn(work).context("cannot start a thread for the log")?;
        Ok(Running { log: self.log, state, thread })
    }
}

impl Running {
    /// Before [`finish`](Self::finish), only a failure ends it.
    pub fn has_ended(&self) -> bool {
        self.state.has_ended.load(Ordering::SeqCst)
    }

    pub fn flush(&self) {
        // `finish` reports a failure.
        let _ = self.log.flush();
    }

    /// Closes the log, and waits for its last record to be written or for an interrupt.
    pub fn finish(self, signals: &Signals, mut quiet: bool) -> Result<Summary> {
        let closed = self.log.close();
        self.state.is_closed.store(true, Ordering::SeqCst);
        while !self.has_ended() {
            match signals.wait(Instant::now() + PATIENCE).map(|received| received.signal) {
                Some(Signal::SIGINT | Signal::SIGTERM) if !self.has_ended() => {
                    return Err(Failure::new(
                        Status::System,
                        "cannot finish the log: interrupted before its reader took the rest; the log is cut short",
                    ));
                }
                None if !std::mem::replace(&mut quiet, true) => {
                    warn("waiting for the log's reader to take the rest; Ctrl-C gives up");
                }
                _ => {}
            }
        }
        let summary =
            self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        closed.context("cannot close the log").map(|()| summary)
    }
}

/// The pipe, which also ends if it falls silent once the log is closed.
struct Input<'a> {
    pipe: &'a PipeReader,
    state: &'a State,
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let was_closed = self.state.is_closed.load(Ordering::SeqCst);
            if poll(&mut [PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN)], SILENCE_MS)? > 0 {
                return self.pipe.read(buffer);
            } else if was_closed {
                return Ok(0);
            }
        }
    }
}
