//! The log: perf's rings, drained by a thread into a buffer, and from there into the file.
//!
//! The owner's lock comes before the log's. The thread takes only the log's, and lets go of it to
//! write or to sleep.

mod buffer;
mod elf;
mod exits;
mod hook;
mod maps;
mod members;
mod merge;
mod names;
mod open;
mod pace;
mod pacing;
mod plan;
mod processes;
mod recorder;
mod sample;
mod side_band;
mod stacks;
mod stream;
mod writer;

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::eventfd::{EfdFlags, EventFd};
use pmc_abi::log::{CALLCHAIN_DEPTH_MAX, FORMAT_VERSION, Record};

pub(crate) use self::open::Subject;
pub(crate) use self::plan::{Plan, check_flags, check_sampler};
pub(crate) use self::recorder::Recorder;
use crate::linux::pmu::machine::identity;
use crate::linux::record;
use crate::linux::sys::{NANOSECONDS, sysfs};
use crate::{Error, Machine, Result};

/// How long to wait for a file that takes nothing.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct State {
    recorder: Recorder,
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
        self.failure.is_some() || (self.unwritten == 0 && self.recorder.out.bytes.is_empty())
    }

    fn check(&self) -> Result<()> {
        let cause = self.failure.map(io::Error::from_raw_os_error);
        cause.map_or(Ok(()), |cause| Err(Error::system("cannot write the log", cause)))
    }
}

/// What the owner and the thread have in common.
pub(crate) struct Shared {
    state: Mutex<State>,
    /// Wakes the thread.
    wakeup: EventFd,
    progress: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wake(&self) {
        // It fails only if it has been written 2^64 times and never read.
        let _ = self.wakeup.write(1);
    }

    /// Waits until all is written, `is_enough` holds, or the file takes nothing for too long.
    fn wait(&self, is_enough: fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        state.is_blocked = false;
        self.wake();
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

pub(crate) struct LogFile {
    pub shared: Arc<Shared>,
    thread: JoinHandle<()>,
    pub is_closed: bool,
}

impl LogFile {
    pub fn open(file: BorrowedFd<'_>, machine: &Machine) -> Result<Self> {
        let failed = |cause: io::Error| Error::system("cannot open the log", cause);
        let flags = fcntl(file, FcntlArg::F_GETFL).map_err(|cause| failed(cause.into()))?;
        if flags & libc::O_ACCMODE == libc::O_RDONLY {
            let why = "the log's file must be open for writing";
            return Err(Error::system(why, nix::Error::EBADF));
        }
        let cpus = machine.active_cpus.clone();
        let sizes = buffer::ring_sizes(cpus.len().max(1))?;
        let mut recorder = Recorder::new(cpus, sizes);
        let (cpu_type, cpuid) = identity();
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        recorder.out.put(&Record::Initialize {
            version: pmc_abi::VERSION,
            cpu_type,
            tsc_frequency: NANOSECONDS,
            seconds: time.as_secs().cast_signed(),
            nanoseconds: time.subsec_nanos().into(),
            cpuid: cpuid.as_bytes(),
        });
        recorder.out.put(&Record::Format { version: FORMAT_VERSION });
        if let Ok(depth) = sysfs::number::<u32>("/proc/sys/kernel/perf_event_max_stack") {
            recorder.out.put(&Record::Depth { addresses: depth.min(CALLCHAIN_DEPTH_MAX as u32) });
        }

        let state = State { recorder, ..State::default() };
        let wakeup = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
            .map_err(|cause| failed(cause.into()))?;
        let shared =
            Arc::new(Shared { state: Mutex::new(state), wakeup, progress: Condvar::new() });
        let file = file.try_clone_to_owned().map_err(failed)?.into();
        let (thread, tid) = writer::spawn(Arc::clone(&shared), file).map_err(failed)?;
        shared.lock().recorder.writer_tid = tid;
        Ok(Self { shared, thread, is_closed: false })
    }

    /// Changes what feeds the log, and wakes the thread to poll the new rings.
    pub fn change<T>(&self, change: impl FnOnce(&mut Recorder) -> T) -> T {
        let result = change(&mut self.shared.lock().recorder);
        self.shared.wake();
        result
    }

    pub fn flush(&self) -> Result<()> {
        self.change(Recorder::drain_fully);
        self.shared.lock().check()
    }

    pub fn write(&self, value: u32) -> Result<()> {
        if !self.is_closed {
            self.change(|recorder| {
                recorder.drain();
                recorder.out.offer(record::now(), &Record::UserData { value });
            });
        }
        self.shared.lock().check()
    }

    /// Adds the last records. Every counter must have been retired.
    pub fn close(&mut self) {
        if !std::mem::replace(&mut self.is_closed, true) {
            self.change(|recorder| {
                recorder.drain_fully();
                recorder.side_band.clear();
                recorder.out.put(&Record::End);
                recorder.out.put(&Record::CloseLog);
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
        self.shared.wake();
        if will_end {
            let _ = self.thread.join();
        }
    }
}
