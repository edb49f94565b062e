//! Waiting until some processes and all their descendants have exited.
//!
//! `/proc` cannot say that, since it loses track of a child whose parent exits. An inherited perf event
//! can: it hangs up when the last thread that has a copy of it is gone. To be polled it needs a ring
//! buffer, and so a CPU, but it is inherited on whichever CPU the fork happens.

use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::linux::record::ring_buffer::RingBuffer;
use crate::linux::record::{attributes, dummy};
use crate::linux::sys::mapping::page_size;
use crate::linux::sys::perf::{Perf, Scope, failure, is_denial};
use crate::linux::sys::sysfs::cpu_list;
use crate::linux::target::{Opened, on_each_thread};
use crate::{ErrorKind, Result};

/// The life of some processes and their descendants. For the project's tools: not a stable API.
pub struct Lifetime {
    events: Vec<Perf>,
    _ring: Option<RingBuffer>,
}

impl Lifetime {
    /// Begins to follow `pids`. It leaves out the caller, and any process that the caller may not count.
    pub fn of(pids: &[i32]) -> Result<Self> {
        let cpu = cpu_list("online")?.first().copied();
        let ring = match RingBuffer::open(&dummy(), attributes(&dummy(), None), 0, cpu, page_size())
        {
            Err(cause) if is_denial(&cause) => return Ok(Self { events: Vec::new(), _ring: None }),
            result => result.map_err(failure)?,
        };
        let open = |tid| {
            let scope = Scope::Thread { tid, descendants: true, from_exec: false };
            let event = dummy().open_as(attributes(&dummy(), Some(scope)), tid, cpu, None);
            match event.and_then(|event| event.send_to(&ring.anchor).map(|()| event)) {
                Err(cause) if super::is_gone(&cause) || is_denial(&cause) => Ok(Vec::new()),
                result => result.map(|event| vec![event]).map_err(failure),
            }
        };
        let (mut events, mut waiting) = (Vec::new(), pids.to_vec());
        while let Some(pid) = waiting.pop() {
            match on_each_thread(pid, true, open) {
                _ if pid.cast_unsigned() == std::process::id() => {}
                Ok(Opened { events: its, children, .. }) => {
                    events.extend(its);
                    waiting.extend(children);
                }
                Err(error) if error.kind() == ErrorKind::NoProcess => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self { events, _ring: Some(ring) })
    }

    /// Returns when they have all exited.
    pub fn wait(&self) {
        for event in &self.events {
            let mut fds = [PollFd::new(event.as_fd(), PollFlags::empty())];
            while poll(&mut fds, PollTimeout::NONE) == Err(nix::Error::EINTR) {}
        }
    }
}
