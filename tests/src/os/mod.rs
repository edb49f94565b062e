//! What the tests need of the operating system, where the two differ.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
mod system;

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::fcntl::{OFlag, open};
use nix::pty::{Winsize, grantpt, posix_openpt, ptsname, unlockpt};
use nix::sys::stat::Mode;
use nix::unistd::{ForkResult, Gid, Pid, Uid, setgid, setgroups, setuid};
pub use system::*;

/// The user and group that have no privilege.
pub const NOBODY: u32 = 65534;

/// Ends a forked child without running its parent's clean-up.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: the call has no precondition.
    unsafe { libc::_exit(status) }
}

/// Forks a child that runs `work`, and exits with 1 if that panics. Any other thread must hold no lock.
pub fn fork(work: impl FnOnce()) -> Pid {
    // SAFETY: a test's process has one thread, or others that are idle.
    match unsafe { nix::unistd::fork() }.unwrap() {
        ForkResult::Parent { child } => child,
        ForkResult::Child => exit_now(catch_unwind(AssertUnwindSafe(work)).is_err().into()),
    }
}

/// Opens a pseudo-terminal of 24 rows and 160 columns, and returns its master and its slave.
/// `openpty` is in FreeBSD's `libutil`, whose version differs from release to release.
pub fn open_terminal() -> (File, File) {
    let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    // SAFETY: no other thread asks for a terminal's name.
    let name = unsafe { ptsname(&master) }.unwrap();
    let slave = open(&*name, OFlag::O_RDWR | OFlag::O_NOCTTY, Mode::empty()).unwrap();
    let size = Winsize { ws_row: 24, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request reads a `winsize`.
    assert_eq!(unsafe { libc::ioctl(slave.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) }, 0);
    (OwnedFd::from(master).into(), slave.into())
}

/// Gives up root.
pub fn become_nobody() {
    setgroups(&[Gid::from_raw(NOBODY)]).unwrap();
    setgid(Gid::from_raw(NOBODY)).unwrap();
    setuid(Uid::from_raw(NOBODY)).unwrap();
    // Linux would otherwise keep even this process's own user from looking at it.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_dumpable(true).unwrap();
}

/// Binds the calling thread to a CPU.
pub fn pin(cpu: u32) {
    let mut cpus = nix::sched::CpuSet::new();
    cpus.set(cpu as usize).unwrap();
    nix::sched::sched_setaffinity(Pid::from_raw(0), &cpus).unwrap();
}
