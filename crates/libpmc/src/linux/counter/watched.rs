//! The watches over a counter's targets, which an owner's counters share to save locked memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{PerfCounter, Target};
use crate::linux::target::threads;
use crate::linux::watch::Watch;

/// Watches that have missed nothing yet, by their process and whether they cover its descendants.
pub(crate) type Watches = BTreeMap<Key, Arc<Watch>>;
type Key = (i32, bool);

impl PerfCounter {
    /// Those of its watches that another counter can use too.
    pub fn watches(&self) -> impl Iterator<Item = (Key, Arc<Watch>)> {
        self.targets.iter().filter_map(|target| {
            let watch = target.watch.as_ref().filter(|it| target.is_alive() && !it.has_missed())?;
            Some(((target.pid()?, matches!(**watch, Watch::Family(_))), Arc::clone(watch)))
        })
    }

    /// Gives watches to new targets: a process, and then any descendants that it has already.
    pub(crate) fn watch(&self, targets: &mut [Target], shared: &Watches) {
        let get = |key: Key, open: &dyn Fn() -> Watch| {
            shared.get(&key).cloned().unwrap_or_else(|| Arc::new(open()))
        };
        let pids: Vec<i32> = targets.iter().filter_map(Target::pid).collect();
        let others = |&pid: &i32| threads(pid).filter(move |&tid| tid != pid);
        let family = || Watch::family(pids.iter().copied().chain(pids.iter().flat_map(others)));
        for (target, &pid) in targets.iter_mut().zip(&pids) {
            target.watch = Some(match self.has_descendants() && pid == pids[0] {
                true => get((pid, true), &family),
                false => get((pid, false), &|| Watch::process(pid)),
            });
        }
    }
}
