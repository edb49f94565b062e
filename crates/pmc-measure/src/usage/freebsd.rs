//! FreeBSD's accounts, in sysctls.

use std::ffi::CStr;
use std::{io, ptr};

use nix::errno::Errno;

use super::Usage;

pub fn has_exited(pid: i32, usage: &mut libc::rusage) -> io::Result<bool> {
    // SAFETY: the call writes only `usage`.
    let found = unsafe { libc::wait4(pid, ptr::null_mut(), libc::WNOHANG | libc::WNOWAIT, usage) };
    Ok(Errno::result(found)? != 0)
}

/// A sysctl that holds `N` integers.
pub fn integers<T: Copy + Default + Into<i128>, const N: usize>(
    name: &CStr,
) -> io::Result<[u64; N]> {
    let (mut value, mut size) = ([T::default(); N], size_of::<[T; N]>());
    // SAFETY: the call writes at most `size` bytes, and any bytes make an integer.
    Errno::result(unsafe {
        libc::sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &raw mut size, ptr::null(), 0)
    })?;
    Ok(value.map(|integer| integer.into() as u64))
}

/// What the whole system has used since it booted.
pub fn system() -> io::Result<Usage> {
    let [user, nice, system, interrupts, _idle] = integers::<i64, 5>(c"kern.cp_time")?;
    let [_hz, _tick, _spare, rate, _profile_rate] = integers::<i32, 5>(c"kern.clockrate")?;
    let tick_ns = 1_000_000_000 / rate.max(1);
    Ok(Usage {
        faults: integers::<u64, 1>(c"vm.stats.vm.v_vm_faults")?[0],
        switches: integers::<u64, 1>(c"vm.stats.sys.v_swtch")?[0],
        user_ns: (user + nice) * tick_ns,
        system_ns: (system + interrupts) * tick_ns,
        peak_bytes: 0,
    })
}

/// A figure that grows with each child that process `pid` waits for. The kernel shows only their times.
pub fn of_children(pid: i32) -> u64 {
    let usage = Process::new(pid).record(0).map(|info| Usage::of(&info.ki_rusage_ch));
    usage.map_or(0, |usage| usage.user_ns + usage.system_ns)
}

pub struct Process {
    pid: i32,
    /// When it started, which tells it from a later one with its pid.
    start: Option<(i64, i64)>,
    last: Usage,
}

impl Process {
    pub fn new(pid: i32) -> Self {
        Self { pid, start: None, last: Usage::default() }
    }

    /// The kernel's record of it, or with `KERN_PROC_INC_THREAD` of its one thread.
    fn record(&self, flags: libc::c_int) -> Option<libc::kinfo_proc> {
        let name = [libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID | flags, self.pid];
        let mut size = size_of::<libc::kinfo_proc>();
        // SAFETY: all zeros is a valid `kinfo_proc`, and the call writes at most `size` bytes.
        unsafe {
            let mut info: libc::kinfo_proc = std::mem::zeroed();
            let to = (&raw mut info).cast();
            (libc::sysctl(name.as_ptr(), 4, to, &raw mut size, ptr::null(), 0) == 0).then_some(info)
        }
    }

    fn now(&mut self) -> Option<Usage> {
        let info = self.record(0)?;
        let start = (info.ki_start.tv_sec, info.ki_start.tv_usec);
        if *self.start.get_or_insert(start) != start {
            return None;
        }
        let own = Usage::of(&info.ki_rusage);
        if info.ki_stat != libc::SZOMB {
            return Some(own.combine(Usage::of(&info.ki_rusage_ch), u64::saturating_add));
        }
        // A zombie's own figures include its children's, and have its last thread's events twice.
        let Usage { faults, switches, .. } =
            Usage::of(&self.record(libc::KERN_PROC_INC_THREAD)?.ki_rusage);
        Some(own.combine(Usage { faults, switches, ..Usage::default() }, u64::saturating_sub))
    }

    /// What it has used by now, or by the last look that found it.
    pub fn look(&mut self) -> Usage {
        self.last = self.now().unwrap_or_default().combine(self.last, u64::max);
        self.last
    }
}
