//! What `/proc` says that a process has used.

use std::{fs, io};

/// A process's `/proc/PID/stat`. Each pair is its own figure, then that of the children that it has
/// waited for. For the project's tools: not a stable API.
#[allow(missing_docs, reason = "proc_pid_stat(5) has them")]
pub struct ProcessStat {
    pub state: char,
    pub parent: i32,
    pub minor_faults: [u64; 2],
    pub major_faults: [u64; 2],
    pub user_ticks: [u64; 2],
    pub system_ticks: [u64; 2],
    pub start_time: u64,
}

impl ProcessStat {
    /// Reads it.
    pub fn read(pid: i32) -> io::Result<Self> {
        Self::from_file(&format!("/proc/{pid}/stat"))
    }

    pub(crate) fn of_thread(pid: i32, tid: i32) -> io::Result<Self> {
        Self::from_file(&format!("/proc/{pid}/task/{tid}/stat"))
    }

    fn from_file(path: &str) -> io::Result<Self> {
        let line = String::from_utf8_lossy(&fs::read(path)?).into_owned();
        // The name can hold anything, so the fields are counted from its end. The state is first.
        let words: Vec<_> = line.rsplit(')').next().unwrap_or("").split_whitespace().collect();
        let field = |at: usize| words.get(at).and_then(|word| word.parse().ok()).unwrap_or(0);
        let [minor_faults, major_faults, user_ticks, system_ticks] =
            [[7, 8], [9, 10], [11, 13], [12, 14]].map(|pair| pair.map(field));
        let (parent, start_time) = (field(1) as i32, field(19));
        let state = words.first().and_then(|word| word.chars().next()).unwrap_or('X');
        Ok(Self { state, parent, minor_faults, major_faults, user_ticks, system_ticks, start_time })
    }

    /// The context switches of one thread, voluntary or not, unless it has ended.
    #[must_use]
    pub fn switches(pid: i32, tid: i32) -> Option<u64> {
        let status = fs::read(format!("/proc/{pid}/task/{tid}/status")).ok()?;
        let count = |line: &str| line.split_once("voluntary_ctxt_switches:")?.1.trim().parse().ok();
        Some(String::from_utf8_lossy(&status).lines().filter_map::<u64, _>(count).sum())
    }
}
