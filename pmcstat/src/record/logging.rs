//! The life of a run's log: a pipe from the driver, and the thread that empties it.

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Instant;

use libpmc::{Log, Pmc};
use nix::poll::{PollFd, PollFlags, poll};
use pmc_cli::{Context, Failure, Result, Status};
use pmclog::Summary;

use super::copy::Additions;
use super::sink::Sink;
use crate::message::warn;
use crate::signals::{self, INTERRUPTS, Signals, wake};
use crate::stream::PATIENCE;

/// This much silence ends a closed log. Stock's module can lose the closing record.
const SILENCE_SECONDS: u32 = 5;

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
    pub additions: Arc<Additions>,
    thread: JoinHandle<Result<Summary>>,
}

#[derive(Default)]
struct State {
    is_closed: AtomicBool,
    has_ended: AtomicBool,
    /// Set whenever the thread comes back for more, which shows that its sink still takes records.
    has_moved: AtomicBool,
}

impl Logging {
    pub fn open(pmc: &Pmc) -> Result<Self> {
        let (pipe, to_pipe) = io::pipe().context("cannot make a pipe for the log")?;
        // Copies of stacks are large. This only lets the library write them in fewer pieces.
        #[cfg(target_os = "linux")]
        let _ =
            [nix::fcntl::F_SETPIPE_SZ(1 << 20), nix::fcntl::F_SETFL(nix::fcntl::OFlag::O_NONBLOCK)]
                .map(|it| nix::fcntl::fcntl(&to_pipe, it));
        Ok(Self { pipe, log: pmc.open_log(to_pipe).context("cannot open the log")? })
    }

    /// Starts the thread, which raises SIGIO when it ends.
    pub fn begin(self, sink: Sink, additions: Additions) -> Result<Running> {
        let additions = Arc::new(additions);
        let copier = Arc::clone(&additions);
        let state = Arc::<State>::default();
        let (pipe, shared) = (self.pipe, Arc::clone(&state));
        let work = move || {
            let result = copier.copy(Input { pipe: &pipe, state: &shared }, sink);
            shared.has_ended.store(true, Ordering::SeqCst);
            wake();
            result
        };
        let thread =
            std::thread::Builder::new().spawn(work).context("cannot start a thread for the log")?;
        Ok(Running { log: self.log, state, additions, thread })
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

    /// Closes the log, and waits for its last record to be written. After an interrupt, it gives up
    /// on a reader that has stalled.
    pub fn finish(self, signals: &Signals, mut quiet: bool) -> Result<Summary> {
        let closed = self.log.close();
        self.state.is_closed.store(true, Ordering::SeqCst);
        let mut next_look = Instant::now() + PATIENCE;
        self.state.has_moved.store(false, Ordering::SeqCst);
        while !self.has_ended() {
            if signals.wait(next_look).is_some_and(|it| INTERRUPTS.contains(&it.signal)) {
                signals::hurry();
            }
            if Instant::now() < next_look || self.has_ended() {
                continue;
            }
            next_look = Instant::now() + PATIENCE;
            if self.state.has_moved.swap(false, Ordering::SeqCst)
                || self.additions.is_naming.load(Ordering::Relaxed)
            {
                continue;
            } else if signals::must_hurry() {
                return Err(Failure::new(
                    Status::System,
                    "cannot finish the log: interrupted before its reader took the rest; the log is cut short",
                ));
            } else if !std::mem::replace(&mut quiet, true) {
                warn("waiting for the log's reader to take the rest; Ctrl-C gives up");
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
        let mut silent_seconds = 0;
        loop {
            self.state.has_moved.store(true, Ordering::SeqCst);
            let was_closed = self.state.is_closed.load(Ordering::SeqCst);
            if poll(&mut [PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN)], 1000u16)? > 0 {
                return self.pipe.read(buffer);
            }
            silent_seconds += u32::from(was_closed);
            if silent_seconds == SILENCE_SECONDS {
                return Ok(0);
            }
        }
    }
}
