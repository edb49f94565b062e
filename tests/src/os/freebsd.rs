//! FreeBSD.

use std::ffi::CStr;
use std::ptr::null_mut;

use nix::sys::mman::{MlockAllFlags, mlockall, munlockall};
use nix::sys::resource::{RLIM_INFINITY, Resource, setrlimit};

use crate::world::{Outcome, Skip};

/// Readies a process that runs one test, and undoes what an earlier one may have left.
pub fn prepare() {
    let _ = setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY);
    let _ = set_sysctl(c"debug.pmctest.halted", 0);
    if std::env::var_os("PMC_TEST_GUEST").is_some()
        && std::net::UdpSocket::bind("127.0.0.1:0").is_err()
    {
        raise_loopback();
    }
}

/// Gives `lo0` its address, which it lacks in a guest's single-user mode.
fn raise_loopback() {
    const SIOCAIFADDR: libc::c_ulong = 0x8044_692B;
    // A `struct in_aliasreq`: the name, the address, its peer, the mask and a CARP id.
    let mut request = [0; 68];
    request[..3].copy_from_slice(b"lo0");
    for (at, address) in [(16, [127, 0, 0, 1]), (48, [255, 0, 0, 0])] {
        request[at..][..8].copy_from_slice(&[[16, libc::AF_INET as u8, 0, 0], address].concat());
    }
    let socket = std::net::UdpSocket::bind("0.0.0.0:0");
    // SAFETY: the call only reads the request, which has the size that its number says.
    let _ = socket.map(|it| unsafe {
        libc::ioctl(std::os::fd::AsRawFd::as_raw_fd(&it), SIOCAIFADDR, request.as_ptr())
    });
}

/// Takes every page fault that this process's present mappings could have.
pub fn populate_memory() {
    // A jail may not, and no case counts in one.
    let locked = mlockall(MlockAllFlags::MCL_CURRENT).and_then(|()| munlockall());
    assert!(matches!(locked, Ok(()) | Err(nix::Error::EPERM)), "{locked:?}");
    // The kernel's own page holds the clock.
    std::hint::black_box(std::time::Instant::now());
}

/// Sets a sysctl that is an `int`.
pub fn set_sysctl(name: &CStr, value: i32) -> nix::Result<()> {
    // SAFETY: the kernel reads a C string, and as many bytes as the value has.
    let result = unsafe {
        libc::sysctlbyname(name.as_ptr(), null_mut(), null_mut(), (&raw const value).cast(), 4)
    };
    nix::errno::Errno::result(result).map(drop)
}

/// Has the test module mark CPU 1 as halted, until the next test.
pub fn offline_cpu() -> Outcome<u32> {
    set_sysctl(c"debug.pmctest.halted", 1)
        .map(|()| 1)
        .map_err(|_| Skip("it needs pmctest.ko".into()))
}

/// Has the test module raise the kernel's event for a lock that was held.
pub fn fail_locks(times: u64) -> Outcome {
    set_sysctl(c"debug.pmctest.fail_locks", times.try_into().unwrap())
        .map_err(|_| Skip("it needs pmctest.ko".into()))
}

/// Enters a jail that has the whole file system.
pub fn enter_jail() {
    // SAFETY: all zeros is a valid `jail`, and the kernel only reads its strings.
    unsafe {
        let path = c"/".as_ptr().cast_mut();
        let mut jail = libc::jail {
            version: 2,
            path,
            hostname: c"test".as_ptr().cast_mut(),
            ..std::mem::zeroed()
        };
        assert!(libc::jail(&raw mut jail) >= 0, "{}", std::io::Error::last_os_error());
    }
}
