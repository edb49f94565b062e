//! Noticing that processes have had children, which a counter without descendants leaves out.
//!
//! A child that was waited for shows for ever in its parent's resource usage. Any other shows only while
//! it is its parent's, so there are several looks, at intervals that grow.

use std::time::{Duration, Instant};

use crate::column::Column;
use crate::{processes, usage};

const INTERVAL_MIN: Duration = Duration::from_millis(50);
const INTERVAL_MAX: Duration = Duration::from_secs(1);

/// Whether a measurement's processes have had children.
pub struct Children {
    /// Each process, with the usage of the children that it had waited for at the start.
    parents: Vec<(i32, u64)>,
    /// Whether any counter would leave children out. If not, nothing is looked at.
    matters: bool,
    have_run: bool,
    began: Instant,
    last_look: Instant,
}

impl Children {
    /// Begins to watch the running processes `pids`, which `columns` measure.
    pub fn of(pids: &[i32], columns: &[Column]) -> Self {
        let (matters, began) = (columns.iter().any(Column::leaves_out_children), Instant::now());
        let parents = pids.iter().filter(|_| matters).map(|&pid| (pid, usage::of_children(pid)));
        Self { parents: parents.collect(), matters, have_run: false, began, last_look: began }
    }

    /// Also watches a command that has just begun.
    pub fn add_command(&mut self, pid: i32) {
        self.parents.extend(self.matters.then_some((pid, 0)));
    }

    /// When to [`look`](Self::look) again, if that can tell anything new.
    pub fn next_look(&self) -> Option<Instant> {
        let interval = (self.last_look - self.began).clamp(INTERVAL_MIN, INTERVAL_MAX);
        (!self.have_run && !self.parents.is_empty()).then_some(self.last_look + interval)
    }

    /// Looks for children.
    pub fn look(&mut self) {
        self.look_at_end(None);
    }

    /// Looks for the last time, before the command is reaped. If that has `exited`, its living
    /// children have another parent by now.
    pub fn look_at_end(&mut self, exited: Option<i32>) {
        let is_other = |&child: &i32| child.cast_unsigned() != std::process::id();
        self.have_run = self.have_run
            || self.parents.iter().any(|&(pid, before)| {
                usage::of_children(pid) > before
                    || exited != Some(pid) && processes::children(pid).iter().any(is_other)
            });
        self.last_look = Instant::now();
    }

    /// Whether a look has found any.
    pub fn have_run(&self) -> bool {
        self.have_run
    }
}
