//! The log: perf's rings, drained by a thread into a buffer, and from there into the file.
//!
//! The owner's lock comes before the log's. The thread takes only the log's, and lets go of it to
//! write or to sleep.

mod buffer;
mod elf;
mod exits;
mod hook;
mod hub;
mod maps;
mod members;
mod merge;
mod plan;
mod processes;
mod pump;
pub(super) mod raw;
pub(super) mod ring;
mod sample;
mod stream;

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::eventfd::{EfdFlags, EventFd};
use pmc_abi::CpuType;
use pmc_abi::log::{FORMAT_VERSION, Record};

pub(super) use self::hook::Subject;
pub(super) use self::hub::Hub;
pub(super) use self::plan::{Plan, check_flags, check_sampler};
use super::events::NANOSECONDS;
use crate::{Error, Machine, Result};

/// How long to wait for a file that takes nothing.
const PATIENCE: Duration = Duration::from_secs(1);

struct State {
    hub: Hub,
    /// The bytes that the thread has taken from the buffer, and has or has not written.
    written: u64,
    unwritten: usize,
    /// Whether the file's reader is behind.
    is_blocked: bool,
    /// The error number of a write that failed.
    failure: Option<i32>,
    must_quit: bool,
}

impl State {
    fn is_flushed(&self) -> bool {
        self.failure.is_some() || (self.unwritten == 0 && self.hub.out.bytes.is_empty())
    }

    fn check(&self) -> Result<()> {
        let cause = self.failure.map(io::Error::from_raw_os_error);
        cause.map_or(Ok(()), |cause| Err(Error::system("cannot write the log", cause)))
    }
}

/// What the owner and the thread have in common.
pub(super) struct Shared {
    state: Mutex<State>,
    /// Wakes the thread.
    bell: EventFd,
    progress: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ring_bell(&self) {
        // It fails only if it has been rung 2^64 times unanswered.
        let _ = self.bell.write(1);
    }

    /// Waits until all is written, `is_enough` holds, or the file takes nothing for too long.
    fn wait(&self, is_enough: fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        state.is_blocked = false;
        self.ring_bell();
        while !state.is_flushed() && !is_enough(&state) {
            let before = state.written;
            let is_still = |state: &mut State| {
                state.written == before && !state.is_flushed() && !is_enough(state)
            };
            let woken = self.progress.wait_timeout_while(state, PATIENCE, is_still);
            let (guard, timeout) = woken.unwrap_or_else(PoisonError::into_inner);
            state = guard;
            if timeout.timed_out() {
                break;
            }
        }
        state
    }

    /// Writes what the file takes without its reader's help, and reports a failure.
    pub fn write_out(&self) -> Result<()> {
        self.wait(|state| state.is_blocked).check()
    }
}

pub(super) struct Log {
    pub shared: Arc<Shared>,
    thread: JoinHandle<()>,
    pub is_closed: bool,
}

impl Log {
    pub fn open(file: BorrowedFd<'_>, machine: &Machine) -> Result<Self> {
        let failed = |cause: io::Error| Error::system("cannot open the log", cause);
        let flags = fcntl(file, FcntlArg::F_GETFL).map_err(|cause| failed(cause.into()))?;
        if flags & libc::O_ACCMODE == libc::O_RDONLY {
            return Err(Error::system(
                "the log's file must be open for writing",
                nix::Error::EBADF,
            ));
        }
        let cpus = machine.active_cpus.clone();
        let ring_size = buffer::ring_size(cpus.len().max(1))?;
        let mut hub = Hub::new(cpus, ring_size);
        let x86 = super::hardware::this_cpu();
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        hub.out.put(&Record::Initialize {
            version: pmc_abi::VERSION,
            cpu_type: x86.map_or(CpuType::GENERIC, |x86| x86.id.cpu_type()),
            tsc_frequency: NANOSECONDS,
            seconds: time.as_secs().cast_signed(),
            nanoseconds: time.subsec_nanos().into(),
            cpuid: x86.map(|x86| x86.id.to_string()).unwrap_or_default().as_bytes(),
        });
        hub.out.put(&Record::Format { version: FORMAT_VERSION });

        let state = State {
            hub,
            written: 0,
            unwritten: 0,
            is_blocked: false,
            failure: None,
            must_quit: false,
        };
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
            .map_err(|cause| failed(cause.into()))?;
        let shared = Arc::new(Shared { state: Mutex::new(state), bell, progress: Condvar::new() });
        let file = file.try_clone_to_owned().map_err(failed)?.into();
        let (thread, tid) = pump::spawn(Arc::clone(&shared), file).map_err(failed)?;
        shared.lock().hub.keeper = tid;
        Ok(Self { shared, thread, is_closed: false })
    }

    /// Changes what feeds the log, and has the thread take note.
    pub fn change<T>(&self, change: impl FnOnce(&mut Hub) -> T) -> T {
        let result = change(&mut self.shared.lock().hub);
        self.shared.ring_bell();
        result
    }

    pub fn flush(&self) -> Result<()> {
        self.change(Hub::drain_fully);
        self.shared.lock().check()
    }

    pub fn write(&self, value: u32) -> Result<()> {
        if !self.is_closed {
            self.change(|hub| {
                hub.drain();
                hub.out.offer(raw::now(), &Record::UserData { value });
            });
        }
        self.shared.lock().check()
    }

    /// Adds the last records. Every counter must have been retired.
    pub fn close(&mut self) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.change(|hub| {
                hub.drain_fully();
                hub.tracks.clear();
                hub.out.put(&Record::End);
                hub.out.put(&Record::CloseLog);
            });
        }
    }

    /// Waits for what is buffered, and ends the thread.
    pub fn finish(self) {
        let mut state = self.shared.wait(|_| false);
        state.must_quit = true;
        // Otherwise it is inside a write that may never return.
        let will_end = state.is_flushed() || state.is_blocked;
        drop(state);
        self.shared.ring_bell();
        if will_end {
            let _ = self.thread.join();
        }
    }
}
