//! Linux's accounts, in `/proc`.

use std::collections::HashMap;
use std::{fs, io};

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
        Errno::result(libc::syscall(
            libc::SYS_waitid,
            libc::P_PID,
            pid,
            &raw mut info,
            options,
            usage,
        ))?;
        Ok(info.si_pid() != 0)
    }
}

fn read(path: &str) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned())
}

fn numbers(text: &str) -> Vec<u64> {
    text.split_whitespace().map(|word| word.parse().unwrap_or(0)).collect()
}

/// The numbers on the line that starts with `name`.
fn line(text: &str, name: &str) -> Vec<u64> {
    numbers(text.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default())
}

fn sum(numbers: &[u64], places: &[usize]) -> u64 {
    places.iter().filter_map(|&place| numbers.get(place)).sum()
}

fn tick_ns() -> u64 {
    1_000_000_000 / sysconf(SysconfVar::CLK_TCK).ok().flatten().unwrap_or(100) as u64
}

/// What the whole system has used since it booted.
pub fn system() -> io::Result<Usage> {
    let (stat, memory) = (read("/proc/stat")?, read("/proc/vmstat")?);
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

pub struct Process {
    pid: i32,
    /// When it started, which tells it from a later one with its pid.
    start: Option<u64>,
    last: Usage,
    /// The switches of each thread that has been seen. The kernel keeps no sum where we can read it.
    switches: HashMap<std::ffi::OsString, u64>,
}

impl Process {
    pub fn new(pid: i32) -> Self {
        Self { pid, start: None, last: Usage::default(), switches: HashMap::new() }
    }

    /// What it has used by now, or by the last look that found it.
    pub fn look(&mut self) -> Usage {
        let Ok(stat) = read(&format!("/proc/{}/stat", self.pid)) else { return self.last };
        // From the state on. Each figure has one for the children that were waited for.
        let fields = numbers(stat.rsplit(')').next().unwrap_or_default());
        let start = sum(&fields, &[19]);
        if *self.start.get_or_insert(start) != start {
            return self.last;
        }
        for thread in
            fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten().flatten()
        {
            if let Ok(status) = read(&format!("{}/status", thread.path().display())) {
                let counts = ["voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"];
                let switches = counts.iter().map(|name| sum(&line(&status, name), &[0])).sum();
                self.switches.insert(thread.file_name(), switches);
            }
        }
        self.last = Usage {
            faults: sum(&fields, &[7, 8, 9, 10]),
            switches: self.switches.values().sum(),
            user_ns: sum(&fields, &[11, 13]) * tick_ns(),
            system_ns: sum(&fields, &[12, 14]) * tick_ns(),
            peak_bytes: 0,
        };
        self.last
    }
}
