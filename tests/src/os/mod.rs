//! What the tests need of the operating system, where the two differ.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
mod system;

use nix::unistd::{Gid, Uid, setgid, setgroups, setuid};
pub use system::*;

/// The user and group that have no privilege.
pub const NOBODY: u32 = 65534;

/// Ends a forked child without running its parent's clean-up.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: the call has no precondition.
    unsafe { libc::_exit(status) }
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
    nix::sched::sched_setaffinity(nix::unistd::Pid::from_raw(0), &cpus).unwrap();
}
