//! The execs of some threads and their descendants, from a ring on each CPU and a thread to drain those.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use perf_event_open_sys::bindings::{PERF_RECORD_EXIT, PERF_RECORD_FORK, PERF_RECORD_MMAP};

use super::{open_on, reporter};
use crate::linux::record::ring_buffer::RingBuffer;
use crate::linux::record::{dummy, now};
use crate::linux::sys::background;
use crate::linux::sys::perf::Perf;
use crate::linux::target::Process;

/// Room for about two hundred execs.
const RING_SIZE: usize = 128 << 10;

pub(crate) struct Family {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    state: Mutex<State>,
    /// Ends the thread.
    wakeup: EventFd,
}

struct State {
    rings: Vec<RingBuffer>,
    /// The processes that have begun an exec, and have mapped nothing since.
    in_exec: BTreeSet<i32>,
    /// Each live thread, after its process.
    threads: BTreeSet<(i32, i32)>,
    was_cut: bool,
    has_forked: bool,
}

impl Family {
    pub fn open(threads: &[(i32, i32)], cpus: &[u32]) -> io::Result<Self> {
        let (mut rings, mut events) = (Vec::<RingBuffer>::new(), Vec::new());
        let asked = |tid| reporter(tid, true);
        for &cpu in cpus {
            let first = |tid| {
                let ring = RingBuffer::open(&dummy(), asked(tid), tid, Some(cpu), RING_SIZE)?;
                Ok((Arc::clone(&ring.anchor), ring))
            };
            rings.extend(open_on(threads, cpu, asked, first, &mut events)?);
        }
        events.extend(rings.iter().map(|ring| Arc::clone(&ring.anchor)));
        let is_owners = threads.iter().any(|&(pid, _)| pid.cast_unsigned() == std::process::id());
        let (in_exec, threads) = (BTreeSet::new(), threads.iter().copied().collect());
        let state =
            Mutex::new(State { rings, in_exec, threads, was_cut: false, has_forked: false });
        let shared =
            Arc::new(Shared { state, wakeup: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)? });
        let theirs = Arc::clone(&shared);
        let (thread, id) = background::spawn("pmc-watch", move || theirs.follow(&events))?;
        // The owner's counter is opened next, and must be able to leave this thread out.
        if is_owners {
            id.wait();
        }
        Ok(Self { shared, thread: Some(thread) })
    }

    pub fn was_cut(&self) -> bool {
        self.shared.drain().was_cut
    }

    pub fn has_forked(&self) -> bool {
        self.shared.drain().has_forked
    }

    pub fn processes(&self) -> Vec<i32> {
        let pids = BTreeSet::from_iter(self.shared.drain().threads.iter().map(|&(pid, _)| pid));
        pids.into_iter().filter(|&pid| Process::open(pid).is_ok()).collect()
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        if self.shared.wakeup.write(1).is_ok() {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}

impl Shared {
    /// Drains the rings as they fill, until the family is gone.
    fn follow(&self, events: &[Arc<Perf>]) {
        let fds = [self.wakeup.as_fd()].into_iter().chain(events.iter().map(|event| event.as_fd()));
        let mut fds: Vec<_> = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let has = |fd: &PollFd<'_>, flag| fd.revents().is_some_and(|flags| flags.contains(flag));
        while fds.len() > 1 {
            let _ = poll(&mut fds, PollTimeout::NONE);
            if has(&fds[0], PollFlags::POLLIN) {
                return;
            }
            drop(self.drain());
            fds.retain(|fd| !has(fd, PollFlags::POLLHUP));
        }
    }

    fn drain(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        // A later record stays, since the one before it may have reached a ring that we have passed.
        let (horizon, mut steps, mut may_have_lost) = (now(), Vec::new(), false);
        for ring in &mut state.rings {
            let mut next = ring.refresh();
            while let Some(time) = next.filter(|&time| time <= horizon) {
                let raw = ring.record();
                let kinds = [PERF_RECORD_MMAP, PERF_RECORD_FORK, PERF_RECORD_EXIT];
                if raw.is_exec() || kinds.contains(&raw.kind()) {
                    steps.push((time, raw.pid(8), raw.pid(16), raw.kind()));
                }
                next = ring.advance();
                may_have_lost |= ring.take_gap().is_some();
            }
        }
        steps.sort_by_key(|&(time, ..)| time);
        for (_, pid, tid, kind) in steps {
            match kind {
                PERF_RECORD_MMAP => _ = state.in_exec.remove(&pid),
                PERF_RECORD_FORK => {
                    state.threads.insert((pid, tid));
                    state.has_forked |= pid == tid;
                }
                PERF_RECORD_EXIT => {
                    state.threads.remove(&(pid, tid));
                    state.was_cut |= state.in_exec.remove(&pid);
                }
                // The thread that execs takes its process's id, and no other is left.
                _ => {
                    state.threads.extract_if((pid, 0)..=(pid, i32::MAX), |_| true).for_each(drop);
                    state.threads.insert((pid, pid));
                    state.in_exec.insert(pid);
                }
            }
        }
        // Such an exec can be among what was lost.
        state.was_cut |= may_have_lost;
        state
    }
}
