//! Listing the running processes, and waiting for some of them to exit.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// A running process.
pub struct Process {
    /// Its id.
    pub pid: i32,
    /// Its name.
    pub name: String,
    #[cfg(target_os = "freebsd")]
    pub(crate) parent: i32,
}

/// The process that has the thread or the pid `id`, and that process's real user.
#[cfg(target_os = "linux")]
pub fn holder(id: i32) -> Option<(i32, u32)> {
    let status = std::fs::read(format!("/proc/{id}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let first =
        |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Some((first("Tgid:")?.parse().ok()?, first("Uid:")?.parse().ok()?))
}

/// The process that has the thread or the pid `id`, and that process's real user.
#[cfg(target_os = "freebsd")]
pub fn holder(id: i32) -> Option<(i32, u32)> {
    let threads = records(libc::KERN_PROC_INC_THREAD).ok()?;
    threads.iter().find(|it| [it.ki_pid, it.ki_tid].contains(&id)).map(|it| (it.ki_pid, it.ki_ruid))
}

/// Whether process `pid` is another user's, and this user is not root.
pub(crate) fn is_anothers(pid: i32) -> bool {
    let user = nix::unistd::geteuid();
    !user.is_root() && holder(pid).is_some_and(|(_, its)| its != user.as_raw())
}

/// Every process.
#[cfg(target_os = "linux")]
pub fn all() -> io::Result<Vec<Process>> {
    let process = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let name = std::fs::read(entry.path().join("comm")).ok()?;
        Some(Process {
            pid,
            name: String::from_utf8_lossy(&name).trim_end_matches('\n').to_owned(),
        })
    };
    Ok(std::fs::read_dir("/proc")?.flatten().filter_map(process).collect())
}

/// The kernel's record of each process, or with `KERN_PROC_INC_THREAD` of each thread.
#[cfg(target_os = "freebsd")]
fn records(flags: libc::c_int) -> io::Result<Vec<libc::kinfo_proc>> {
    const SIZE: usize = size_of::<libc::kinfo_proc>();
    let query = |to: *mut libc::kinfo_proc, mut bytes: usize| {
        let name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PROC | flags];
        // SAFETY: both calls below pass a buffer of that many bytes.
        let result = unsafe {
            libc::sysctl(name.as_ptr(), 3, to.cast(), &raw mut bytes, std::ptr::null(), 0)
        };
        Errno::result(result).map(|_| bytes / SIZE)
    };
    // There may be more by the second call.
    let mut list = Vec::<libc::kinfo_proc>::with_capacity(query(std::ptr::null_mut(), 0)? * 2);
    let count = query(list.as_mut_ptr(), list.capacity() * SIZE)?;
    // SAFETY: the kernel has filled that many.
    unsafe { list.set_len(count) };
    // To the driver, the kernel's pid 0 would mean the caller.
    list.retain(|process| process.ki_pid > 0);
    Ok(list)
}

/// Every process.
#[cfg(target_os = "freebsd")]
pub fn all() -> io::Result<Vec<Process>> {
    let name = |process: &libc::kinfo_proc| {
        let bytes: Vec<u8> =
            process.ki_comm.iter().map(|&c| c as u8).take_while(|&c| c != 0).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    Ok(records(0)?
        .iter()
        .map(|it| Process { pid: it.ki_pid, name: name(it), parent: it.ki_ppid })
        .collect())
}

/// Calls `then` on another thread, once all of `pids` have exited, and on Linux with `descendants`
/// those too. FreeBSD's driver tells of their exits itself.
pub fn when_gone(pids: &[i32], descendants: bool, then: fn()) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    let family =
        descendants.then(|| libpmc::Lifetime::of(pids)).transpose().map_err(io::Error::other)?;
    #[cfg(not(target_os = "linux"))]
    let _ = descendants;
    let mut exits = Vec::new();
    for &pid in pids {
        match exit_of(pid) {
            Ok(exit) => exits.push(exit),
            Err(Errno::ESRCH | Errno::EINVAL | Errno::ENOENT) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let watch = move || {
        for exit in &exits {
            while poll(&mut [PollFd::new(exit.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)
                == Err(Errno::EINTR)
            {}
        }
        #[cfg(target_os = "linux")]
        family.iter().for_each(libpmc::Lifetime::wait);
        then();
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

/// Calls `then` on another thread, once all of `threads` have exited. Neither system tells of that.
pub fn when_threads_gone(threads: Vec<(i32, i32)>, then: fn()) -> io::Result<()> {
    let watch = move || {
        while threads.iter().any(|&(pid, tid)| holder(tid).is_some_and(|(its, _)| its == pid)) {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        then();
    };
    std::thread::Builder::new().spawn(watch).map(drop)
}

/// A descriptor that can be read once process `pid` has exited.
#[cfg(target_os = "linux")]
fn exit_of(pid: i32) -> nix::Result<OwnedFd> {
    use std::os::fd::FromRawFd;

    // SAFETY: the call takes two numbers, and a descriptor that comes back is new.
    unsafe {
        Errno::result(libc::syscall(libc::SYS_pidfd_open, pid, 0))
            .map(|fd| OwnedFd::from_raw_fd(fd as i32))
    }
}

/// A descriptor that can be read once process `pid` has exited.
#[cfg(target_os = "freebsd")]
fn exit_of(pid: i32) -> nix::Result<OwnedFd> {
    let queue = crate::kqueue::ProcessQueue::new()?;
    queue.add(pid, libc::NOTE_EXIT).map(|()| queue.0)
}
