//! The execs of some threads and their descendants, from a ring on each CPU and a thread to drain those.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use perf_event_open_sys::bindings::{PERF_RECORD_EXIT, PERF_RECORD_MMAP};

use super::{is_exec, is_gone, reporter};
use crate::linux::record::ring_buffer::RingBuffer;
use crate::linux::record::{dummy, now};
use crate::linux::sys::background;
use crate::linux::sys::perf::{Perf, Scope};
use crate::linux::sys::sysfs::cpu_list;

/// Room for about a hundred execs.
const RING_SIZE: usize = 64 << 10;
/// Each thread takes one for each CPU. The first gets them even past this.
const DESCRIPTORS_MAX: usize = 256;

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
    was_cut: bool,
}

impl Family {
    pub fn open(threads: impl Iterator<Item = i32>) -> io::Result<Self> {
        let cpus = cpu_list("online").map_err(io::Error::other)?;
        let (mut rings, mut events) = (Vec::<RingBuffer>::new(), Vec::new());
        for tid in threads.take((DESCRIPTORS_MAX / cpus.len().max(1)).max(1)) {
            let asked = reporter(Some(Scope::Thread { tid, descendants: true, from_exec: false }));
            let opened = cpus.iter().enumerate().try_for_each(|(index, &cpu)| {
                if let Some(ring) = rings.get(index) {
                    let event = dummy().open_as(asked, tid, Some(cpu), None)?;
                    event.send_to(&ring.anchor).map(|()| events.push(Arc::new(event)))
                } else {
                    rings.push(RingBuffer::open(&dummy(), asked, tid, Some(cpu), RING_SIZE)?);
                    events.push(Arc::clone(&rings[index].anchor));
                    Ok(())
                }
            });
            opened.or_else(|cause| if is_gone(&cause) { Ok(()) } else { Err(cause) })?;
        }
        let state = Mutex::new(State { rings, in_exec: BTreeSet::new(), was_cut: false });
        let shared =
            Arc::new(Shared { state, wakeup: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)? });
        let theirs = Arc::clone(&shared);
        let thread = background::spawn("pmc-watch", move || theirs.follow(&events))?;
        Ok(Self { shared, thread: Some(thread) })
    }

    pub fn was_cut(&self) -> bool {
        self.shared.drain().was_cut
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
    /// Drains the rings as they fill, until the family is gone or the answer is known.
    fn follow(&self, events: &[Arc<Perf>]) {
        let fds = [self.wakeup.as_fd()].into_iter().chain(events.iter().map(|event| event.as_fd()));
        let mut fds: Vec<_> = fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let has = |fd: &PollFd<'_>, flag| fd.revents().is_some_and(|flags| flags.contains(flag));
        while fds.len() > 1 {
            let _ = poll(&mut fds, PollTimeout::NONE);
            if has(&fds[0], PollFlags::POLLIN) || self.drain().was_cut {
                return;
            }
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
                if is_exec(raw) || [PERF_RECORD_MMAP, PERF_RECORD_EXIT].contains(&raw.kind()) {
                    steps.push((time, raw.pid(8), raw.kind()));
                }
                next = ring.advance();
            }
            may_have_lost |= ring.take_filled();
        }
        steps.sort_by_key(|&(time, ..)| time);
        let mut was_cut = false;
        for (_, pid, kind) in steps {
            match kind {
                PERF_RECORD_MMAP => _ = state.in_exec.remove(&pid),
                PERF_RECORD_EXIT => was_cut |= state.in_exec.remove(&pid),
                _ => _ = state.in_exec.insert(pid),
            }
        }
        // The mappings of an ordinary program can be among what was lost.
        if may_have_lost {
            state.in_exec.clear();
        } else {
            state.was_cut |= was_cut;
        }
        state
    }
}
