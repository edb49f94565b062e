//! Noticing that processes have had children, which a counter without descendants leaves out, and
//! which resource usage has only if they were waited for.

#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
#[cfg_attr(target_os = "linux", path = "linux.rs")]
mod os;

use std::io;
use std::time::{Duration, Instant};

use crate::column::Column;
use crate::usage;

const INTERVAL_MIN: Duration = Duration::from_millis(50);
const INTERVAL_MAX: Duration = Duration::from_secs(1);

/// Whether a measurement's processes have had children.
pub struct Children {
    /// Each process, with the usage of the children that it had waited for at the start.
    parents: Vec<(i32, u64)>,
    forks: os::Forks,
    /// Whether any counter would leave children out. If not, one look at the end is enough.
    is_urgent: bool,
    have_run: bool,
    began: Instant,
    last_look: Instant,
}

impl Children {
    /// Begins to watch the running processes `pids`, which `columns` measure.
    pub fn of(pids: &[i32], columns: &[Column]) -> io::Result<Self> {
        let (is_urgent, began) = (columns.iter().any(Column::leaves_out_children), Instant::now());
        let parents = pids.iter().map(|&pid| (pid, usage::of_children(pid))).collect();
        Ok(Self {
            parents,
            forks: os::Forks::watch(pids)?,
            is_urgent,
            have_run: false,
            began,
            last_look: began,
        })
    }

    /// Also watches the command that this process has started since then.
    pub fn add_command(&mut self, pid: i32) {
        self.parents.push((pid, 0));
        self.forks.add_command(pid);
    }

    /// When to [`look`](Self::look) again, if that can tell anything new. The intervals grow.
    pub fn next_look(&self) -> Option<Instant> {
        let interval = (self.last_look - self.began).clamp(INTERVAL_MIN, INTERVAL_MAX);
        (self.is_urgent && !self.have_run).then_some(self.last_look + interval)
    }

    /// Looks for children. If the command has `exited`, it must not have been reaped yet.
    pub fn look(&mut self, exited: Option<i32>) {
        let living = self.parents.iter().map(|it| it.0).filter(|&pid| exited != Some(pid));
        self.have_run = self.have_run
            || self.forks.are_known(&Vec::from_iter(living))
            || self.parents.iter().any(|&(pid, before)| usage::of_children(pid) > before);
        self.last_look = Instant::now();
    }

    /// Whether a look has found any.
    pub fn have_run(&self) -> bool {
        self.have_run
    }
}

/// Whether `child` is another process than this one, whose parent can be a target.
fn is_other(child: i32) -> bool {
    child.cast_unsigned() != std::process::id()
}
