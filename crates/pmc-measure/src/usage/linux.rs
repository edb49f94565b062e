//! Linux's accounts, in `/proc`.

use std::collections::HashMap;
use std::{fs, io};

use libpmc::ProcessStat;
use nix::errno::Errno;
use nix::unistd::{SysconfVar, sysconf};

use super::Usage;

pub fn has_exited(pid: i32, usage: &mut libc::rusage) -> io::Result<bool> {
    // SAFETY: all zeros is a valid `siginfo_t`, and the call writes only it and `usage`. The C
    // library's waitid has no argument for the usage.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let options = libc::WEXITED | libc::WNOWAIT | libc::WNOHANG;
        let usage: *mut libc::rusage = usage;
        let result =
            libc::syscall(libc::SYS_waitid, libc::P_PID, pid, &raw mut info, options, usage);
        Errno::result(result)?;
        Ok(info.si_pid() != 0)
    }
}

/// The numbers on the line that starts with `name`.
fn line(text: &str, name: &str) -> Vec<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    line.split_whitespace().map(|word| word.parse().unwrap_or(0)).collect()
}

fn sum(numbers: &[u64], places: &[usize]) -> u64 {
    places.iter().filter_map(|&place| numbers.get(place)).sum()
}

fn tick_ns() -> u64 {
    1_000_000_000 / sysconf(SysconfVar::CLK_TCK).ok().flatten().unwrap_or(100) as u64
}

/// What the whole system has used since it booted.
pub fn system() -> io::Result<Usage> {
    let (stat, memory) = (fs::read_to_string("/proc/stat")?, fs::read_to_string("/proc/vmstat")?);
    // User, nice, system, idle, waiting for I/O, interrupts, soft interrupts.
    let times = line(&stat, "cpu ");
    Ok(Usage {
        faults: sum(&line(&memory, "pgfault "), &[0]),
        switches: sum(&line(&stat, "ctxt "), &[0]),
        user_ns: sum(&times, &[0, 1]) * tick_ns(),
        system_ns: sum(&times, &[2, 5, 6]) * tick_ns(),
        peak_bytes: 0,
    })
}

/// A figure that grows with each child that process `pid` waits for: their page faults.
pub fn of_children(pid: i32) -> u64 {
    ProcessStat::read(pid).map_or(0, |stat| stat.minor_faults[1] + stat.major_faults[1])
}

pub struct Process {
    pid: i32,
    /// When it started, which tells it from a later one with its pid.
    start: Option<u64>,
    last: Usage,
    /// The switches of each thread that has been seen. The kernel keeps no sum where we can read it.
    switches: HashMap<i32, u64>,
}

impl Process {
    pub fn new(pid: i32) -> Self {
        Self { pid, start: None, last: Usage::default(), switches: HashMap::new() }
    }

    /// What it has used by now, or by the last look that found it.
    pub fn look(&mut self) -> Usage {
        let Ok(stat) = ProcessStat::read(self.pid) else { return self.last };
        if *self.start.get_or_insert(stat.start_time) != stat.start_time {
            return self.last;
        }
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten();
        for tid in threads.filter_map(|thread| thread.ok()?.file_name().to_str()?.parse().ok()) {
            self.switches.extend(ProcessStat::switches(self.pid, tid).map(|count| (tid, count)));
        }
        self.last = Usage {
            faults: stat.minor_faults.iter().chain(&stat.major_faults).sum(),
            switches: self.switches.values().sum(),
            user_ns: stat.user_ticks.iter().sum::<u64>() * tick_ns(),
            system_ns: stat.system_ticks.iter().sum::<u64>() * tick_ns(),
            peak_bytes: 0,
        };
        self.last
    }
}
