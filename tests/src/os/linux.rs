//! Linux.

use std::fs;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::personality::{self, Persona};

use crate::world::{Outcome, Skip};

/// Readies a process that runs one test. A fixed layout makes start-up cost the same each time.
pub fn prepare() {
    let _ = personality::get()
        .and_then(|persona| personality::set(persona | Persona::ADDR_NO_RANDOMIZE));
}

/// Takes every page fault that this process's present mappings could have.
pub fn populate_memory() {
    for line in fs::read_to_string("/proc/self/maps").unwrap().lines() {
        let (range, rest) = line.split_once(' ').unwrap();
        let (start, end) = range.split_once('-').unwrap();
        let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).unwrap());
        let advice = if rest.starts_with("rw") {
            libc::MADV_POPULATE_WRITE
        } else {
            libc::MADV_POPULATE_READ
        };
        // SAFETY: this changes no contents. It fails for guard pages and the kernel's own.
        unsafe { libc::madvise(start as *mut libc::c_void, end - start, advice) };
    }
    // The kernel's own pages hold the clock.
    std::hint::black_box(std::time::Instant::now());
}

/// Mounts something for this process and its children alone.
pub fn mount_privately(source: &str, target: &str, kind: Option<&str>) -> Outcome {
    let flags = if kind.is_some() { MsFlags::empty() } else { MsFlags::MS_BIND };
    let none = None::<&str>;
    unshare(CloneFlags::CLONE_NEWNS)
        .and_then(|()| mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none))
        .and_then(|()| mount(Some(source), target, kind, flags, none))
        .map_err(|error| Skip(format!("it needs a private mount on {target}: {error}")))
}

/// Gives this process and its children a network of their own, which has only the loopback interface.
pub fn isolate_network() -> Outcome {
    unshare(CloneFlags::CLONE_NEWNET)
        .map_err(|error| Skip(format!("it needs a network of its own: {error}")))?;
    let socket = std::os::unix::net::UnixDatagram::unbound().unwrap();
    // SAFETY: all zeros is a valid `ifreq`, which the call only reads.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        assert_eq!(
            libc::ioctl(
                std::os::fd::AsRawFd::as_raw_fd(&socket),
                libc::SIOCSIFFLAGS,
                &raw const request
            ),
            0
        );
    }
    Ok(())
}

/// Shows this process one more CPU than is online, and returns its number.
pub fn offline_cpu() -> Outcome<u32> {
    let count = libpmc::Pmc::open().unwrap().machine().cpu_count;
    fs::write("present", format!("0-{count}\n")).unwrap();
    mount_privately("present", "/sys/devices/system/cpu/present", None).map(|()| count)
}

/// No program can make Linux's locks fail a known number of times.
pub fn fail_locks(_: u64) -> Outcome {
    Err(Skip("Linux's lock failures cannot be caused at will".into()))
}

/// The cases skip before they come here.
pub fn enter_jail() {
    unreachable!("Linux has no jails");
}

/// Makes `perf_event_open` fail for this process and its children, as a container's filter does.
pub fn deny_perf_event_open() {
    let instruction = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(
            libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
            1,
            libc::SYS_perf_event_open as u32,
        ),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs().unwrap();
    // SAFETY: the kernel only reads the program.
    let result =
        unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program) };
    assert_eq!(result, 0);
}

/// Skips unless a set-ID program in the present directory would take effect.
pub fn need_set_id() -> Outcome {
    let flags = nix::sys::statvfs::statvfs(".").unwrap().flags();
    if flags.contains(nix::sys::statvfs::FsFlags::ST_NOSUID)
        || nix::sys::prctl::get_no_new_privs().unwrap()
    {
        return Err(Skip("set-ID programs have no effect here".into()));
    }
    Ok(())
}
