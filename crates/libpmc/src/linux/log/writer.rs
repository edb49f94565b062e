//! The thread that drains the rings and writes the file.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::thread::JoinHandle;

use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::Shared;
use crate::linux::sys::background;
use crate::linux::sys::perf::Perf;

/// How long a record can wait in a ring that is slow to fill.
const INTERVAL_MS: u8 = 100;
/// How much to write before looking at the rings again.
const BURST: usize = 1 << 20;

struct Writer {
    shared: Arc<Shared>,
    file: File,
    /// The most that one write can take without blocking, once `poll` allows it.
    piece: usize,
    /// The bytes that are being written, and how many of them have been.
    batch: Vec<u8>,
    done: usize,
}

/// Starts the thread, and returns it with its id. It takes no signal, so a closed pipe or the
/// limit on a file's size is only an error to it.
pub(super) fn spawn(shared: Arc<Shared>, file: File) -> io::Result<(JoinHandle<()>, i32)> {
    let kind = file.metadata()?.file_type();
    let never_waits = fcntl(&file, FcntlArg::F_GETFL)? & libc::O_NONBLOCK != 0;
    let piece = if kind.is_file() || kind.is_block_device() || never_waits {
        BURST
    } else {
        libc::PIPE_BUF
    };
    let writer = Writer { shared, file, piece, batch: Vec::new(), done: 0 };
    background::spawn("pmc-log", move || writer.run()).map(|(thread, id)| (thread, *id.wait()))
}

impl Writer {
    fn run(mut self) {
        let shared = Arc::clone(&self.shared);
        loop {
            let mut state = shared.lock();
            if state.must_quit {
                return;
            }
            state.recorder.drain();
            if state.failure.is_some() {
                state.recorder.out.bytes.clear();
            }
            if self.done == self.batch.len() {
                self.batch.clear();
                self.done = 0;
                std::mem::swap(&mut self.batch, &mut state.recorder.out.bytes);
                state.unwritten = self.batch.len();
            }
            let buffer_ids = state.recorder.buffer_ids().into_iter();
            let wakers: Vec<_> =
                buffer_ids.filter_map(|at| state.recorder.ring(at).waker.clone()).collect();
            drop(state);

            let result = self.write();
            let mut state = shared.lock();
            state.is_blocked = matches!(result, Ok(false));
            if let Err(cause) = result {
                state.failure = Some(cause.raw_os_error().unwrap_or(libc::EIO));
                self.done = self.batch.len();
            }
            let unwritten = self.batch.len() - self.done;
            state.written += (state.unwritten - unwritten) as u64;
            state.unwritten = unwritten;
            let has_more = !state.is_blocked && !state.is_flushed();
            drop(state);
            shared.progress.notify_all();
            if !has_more {
                self.wait(&wakers);
            }
        }
    }

    /// Writes some of the batch. Returns false if the file takes no more for now.
    fn write(&mut self) -> io::Result<bool> {
        let end = self.batch.len().min(self.done + BURST);
        while self.done < end {
            if poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)], 0u8) == Ok(0) {
                return Ok(false);
            }
            match self.file.write(&self.batch[self.done..end.min(self.done + self.piece)]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(length) => self.done += length,
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(true)
    }

    /// Sleeps until a ring fills, the owner calls, or the file takes more.
    fn wait(&self, wakers: &[Arc<Perf>]) {
        let readable = wakers.iter().map(|event| event.as_fd()).chain([self.shared.wakeup.as_fd()]);
        let mut fds: Vec<_> = readable.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        if self.done < self.batch.len() {
            fds.push(PollFd::new(self.file.as_fd(), PollFlags::POLLOUT));
        }
        let _ = poll(&mut fds, PollTimeout::from(INTERVAL_MS));
        let _ = self.shared.wakeup.read();
        for (event, fd) in wakers.iter().zip(&fds) {
            if fd.revents().is_some_and(|events| events.contains(PollFlags::POLLHUP)) {
                let recorder = &mut self.shared.lock().recorder;
                for place in recorder.buffer_ids() {
                    recorder.ring(place).waker.take_if(|waker| Arc::ptr_eq(waker, event));
                }
            }
        }
    }
}
