//! The real machine, or the one that a test has put in its place.

use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};
use std::path::PathBuf;
use std::sync::OnceLock;

use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP, perf_event_attr};
use pmc_abi::pmu::X86;

use super::limit::make_room;
use crate::arch;

/// A machine that a test presents. For the project's tests: not a stable API.
pub trait Host: Send + Sync {
    /// The directory that holds its `sys` and `proc/sys`.
    fn root(&self) -> PathBuf;
    /// What CPUID answers, or none if it is no x86.
    fn cpuid(&self, leaf: u32, subleaf: u32) -> Option<[u32; 4]>;
    /// Sees each call first, and refuses it or changes it to one that the real kernel can serve.
    /// Reads and ring buffers are then those of a real event.
    fn perf_event_open(&self, call: &mut OpenCall) -> io::Result<()>;
}

/// The arguments of `perf_event_open(2)`.
#[allow(missing_docs, reason = "the manual page has them")]
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub attr: perf_event_attr,
    pub pid: i32,
    pub cpu: i32,
    pub group_fd: RawFd,
}

static PRESENTED: OnceLock<Box<dyn Host>> = OnceLock::new();

/// Makes `host` this process's machine from now on. A second call panics.
pub fn present(host: impl Host + 'static) {
    assert!(PRESENTED.set(Box::new(host)).is_ok(), "a process can be shown only one machine");
}

/// Where the machine has the file whose absolute path is `path`.
pub(crate) fn locate(path: &str) -> PathBuf {
    PRESENTED.get().map_or_else(|| path.into(), |host| host.root().join(&path[1..]))
}

pub(crate) fn x86() -> Option<X86> {
    let Some(host) = PRESENTED.get() else { return arch::CPUID.map(|cpuid| X86::discover(&cpuid)) };
    host.cpuid(0, 0)?;
    Some(X86::discover(&|leaf, subleaf| host.cpuid(leaf, subleaf).unwrap_or_default()))
}

/// With `is_cgroup`, the call's pid is a descriptor.
pub(super) fn perf_event_open(mut call: OpenCall, is_cgroup: bool) -> io::Result<File> {
    PRESENTED.get().map_or(Ok(()), |host| host.perf_event_open(&mut call))?;
    let OpenCall { mut attr, pid, cpu, group_fd } = call;
    let flags = (PERF_FLAG_FD_CLOEXEC | if is_cgroup { PERF_FLAG_PID_CGROUP } else { 0 }).into();
    loop {
        attr.size = size_of::<perf_event_attr>() as u32;
        // SAFETY: the attributes give their own size.
        let fd =
            unsafe { perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, group_fd, flags) };
        match nix::errno::Errno::result(fd) {
            // The call waits for a target's exec to end, and a signal can come meanwhile.
            Err(nix::Error::EINTR) => {}
            Err(nix::Error::EMFILE) if make_room(RawFd::MAX) => {}
            result => {
                make_room(result?);
                // SAFETY: the descriptor is new.
                return Ok(unsafe { File::from_raw_fd(fd) });
            }
        }
    }
}
