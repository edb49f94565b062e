//! FreeBSD's notices of what processes do.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use nix::errno::Errno;

/// A kqueue, which can be read when it has a notice.
pub(crate) struct ProcessQueue(pub OwnedFd);

impl ProcessQueue {
    pub fn new() -> nix::Result<Self> {
        // SAFETY: a descriptor that comes back is new.
        unsafe { Errno::result(libc::kqueue()).map(|fd| Self(OwnedFd::from_raw_fd(fd))) }
    }

    /// Asks for one notice of these `NOTE_` bits of process `pid`. The kernel can drop any other kind
    /// of notice if the process exits just as that is being taken.
    pub fn add(&self, pid: i32, notes: u32) -> nix::Result<()> {
        // SAFETY: all zeros is a valid event, and the call reads that one.
        let added = unsafe {
            let change = libc::kevent {
                ident: pid as usize,
                filter: libc::EVFILT_PROC,
                flags: libc::EV_ADD | libc::EV_ONESHOT,
                fflags: notes,
                ..std::mem::zeroed()
            };
            libc::kevent(self.0.as_raw_fd(), &raw const change, 1, null_mut(), 0, null())
        };
        Errno::result(added).map(drop)
    }

    /// Takes the notices that are waiting, each as a pid and its `NOTE_` bits.
    pub fn events(&self) -> impl Iterator<Item = (i32, u32)> {
        std::iter::from_fn(|| {
            // SAFETY: all zeros is a valid event and a valid time, and the call writes that one event.
            unsafe {
                let (mut event, no_wait): (libc::kevent, libc::timespec) = std::mem::zeroed();
                let (queue, to) = (self.0.as_raw_fd(), &raw mut event);
                (libc::kevent(queue, null(), 0, to, 1, &raw const no_wait) == 1)
                    .then_some((event.ident as i32, event.fflags))
            }
        })
    }
}
