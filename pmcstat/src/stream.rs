//! Writing to a pipe, a socket or a terminal whose reader may stop reading.
//!
//! A run blocks its signals, so nothing could end a write that blocked. This waits for room first,
//! and meanwhile looks whether the process has been told to end.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::stat::fstat;

use crate::signals;

/// How long a reader may take nothing, once the process has been told to end.
pub const PATIENCE: Duration = Duration::from_secs(2);
const POLL_MS: u16 = 100;

pub struct Stream<F> {
    pub file: F,
    /// From this time on, a stalled reader is given up even without an interrupt.
    pub deadline: Option<Instant>,
    is_regular: bool,
}

impl<F: AsFd> Stream<F> {
    pub fn new(file: F) -> Self {
        let is_regular = fstat(&file).is_ok_and(|it| it.st_mode & libc::S_IFMT == libc::S_IFREG);
        Self { file, deadline: None, is_regular }
    }

    fn wait_for_room(&self) -> io::Result<()> {
        let (mut fds, mut since) = ([PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)], None);
        while let Ok(0) | Err(nix::Error::EINTR) = poll(&mut fds, POLL_MS) {
            let now = Instant::now();
            let is_due = signals::must_hurry() || self.deadline.is_some_and(|it| now >= it);
            since = is_due.then_some(since.unwrap_or(now));
            if since.is_some_and(|since| now - since >= PATIENCE) {
                signals::hurry();
                return Err(io::Error::other("its reader has stopped reading, so it is cut short"));
            }
        }
        Ok(())
    }
}

impl<F: AsFd> Write for Stream<F> {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        if !self.is_regular {
            self.wait_for_room()?;
            // The room is certain only for this much.
            bytes = &bytes[..bytes.len().min(libc::PIPE_BUF)];
        }
        Ok(nix::unistd::write(&self.file, bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
