//! The watches over a counter's targets, which an owner's counters share to save locked memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{PerfCounter, Target};
use crate::linux::watch::{Reach, Watch};

/// Watches that have missed nothing yet, by their process and what they cover.
pub(crate) type Watches = BTreeMap<(i32, Reach), Arc<Watch>>;

impl Target {
    /// Whether it lives, or any descendant that it covers.
    pub(super) fn has_processes(&self) -> bool {
        self.is_alive() || self.watch.as_ref().is_some_and(|watch| !watch.processes().is_empty())
    }
}

impl PerfCounter {
    fn reach(&self) -> Reach {
        // A sampling counter's log sees the execs of every thread.
        Reach { descendants: self.has_descendants(), every_thread: !self.id.mode().is_sampling() }
    }

    /// Whether its watches have seen a fork.
    pub fn has_forked(&self) -> bool {
        self.targets.iter().filter_map(|target| target.watch.as_ref()).any(|it| it.has_forked())
    }

    /// Those of its watches that another counter can use too.
    pub fn watches(&self) -> impl Iterator<Item = ((i32, Reach), Arc<Watch>)> {
        self.targets.iter().filter_map(|target| {
            let watch = target.watch.as_ref().filter(|it| target.is_alive() && !it.has_missed())?;
            Some(((target.pid()?, self.reach()), Arc::clone(watch)))
        })
    }

    /// A watch over some new targets. All but the first are its descendants.
    pub(super) fn watch(&self, pids: &[i32], awaits_exec: bool, shared: &Watches) -> Arc<Watch> {
        let shared = pids.first().and_then(|&pid| shared.get(&(pid, self.reach()))).cloned();
        shared.unwrap_or_else(|| Arc::new(Watch::open(pids, awaits_exec, self.reach())))
    }
}
