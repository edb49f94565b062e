//! Each exiting process's share of a count.
//!
//! The kernel writes a READ record for each thread that exits with an inherited event. A thread on
//! which we opened the event gives none: its share is what is left once all its heirs are gone.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use perf_event_open_sys::bindings as sys;
use pmc_abi::log::Record;

use super::buffer::Buffer;
use super::plan::Plan;
use super::raw::{Raw, attributes, now};
use super::ring::Ring;
use crate::linux::perf::{Config, Perf, Scope};
use crate::linux::target::Process;

/// An event that we opened on a thread.
pub(super) struct Root {
    pub event: Arc<Perf>,
    /// Its anchor counts this thread alone. The kernel reports one heir at a time, so that one ring
    /// serves all CPUs.
    pub ring: Ring,
    pid: i32,
    /// The thread, until it exits.
    tid: Option<i32>,
    /// The part of the event's count that has been given to some process.
    shared_out: u64,
}

impl Root {
    pub fn open(
        config: &Config,
        pid: i32,
        tid: i32,
        scope: Scope,
        size: usize,
    ) -> io::Result<Self> {
        let mut inherited = attributes(config, Some(scope));
        inherited.set_disabled(1);
        let mut own = inherited;
        own.set_inherit(0);
        own.set_inherit_thread(0);
        inherited.set_inherit_stat(1);
        let mut ring = Ring::open(config, own, tid, None, size)?;
        let event = Arc::new(config.open_as(inherited, tid, None, None)?);
        event.send_to(&ring.anchor)?;
        ring.waker = Some(Arc::clone(&event));
        Ok(Self { event, ring, pid, tid: Some(tid), shared_out: 0 })
    }
}

#[derive(Default)]
struct Member {
    /// Its events that have not ended: one for each thread and configuration.
    live: usize,
    count: u64,
    has_root: bool,
}

/// A target, and the processes that have its events.
#[derive(Default)]
pub(super) struct Family {
    pub roots: Vec<Root>,
    members: BTreeMap<i32, Member>,
}

impl Family {
    pub fn add(&mut self, root: Root) {
        let member = self.members.entry(root.pid).or_default();
        (member.live, member.has_root) = (member.live + 1, true);
        self.roots.push(root);
    }

    /// Follows the births and deaths of threads.
    pub fn observe(&mut self, raw: Raw<'_>, plan: &Plan) {
        let (pid, parent, tid) = (raw.pid(8), raw.pid(12), raw.pid(16));
        if raw.kind() == sys::PERF_RECORD_FORK {
            let inherits = pid == parent || plan.has_descendants();
            let is_root = self.roots.iter().any(|root| root.tid == Some(tid));
            if inherits && !is_root && self.members.contains_key(&parent) {
                self.members.entry(pid).or_default().live += plan.configs.len();
            }
        } else if raw.kind() == sys::PERF_RECORD_EXIT {
            for root in self.roots.iter_mut().filter(|root| root.tid == Some(tid)) {
                root.tid = None;
                self.members.entry(root.pid).and_modify(|m| m.live = m.live.saturating_sub(1));
            }
        }
    }

    /// Takes the record at the tail of a root's ring.
    pub fn take(&mut self, root: usize, plan: &Plan, out: &mut Buffer) {
        let root = &mut self.roots[root];
        let raw = root.ring.record();
        if raw.kind() != sys::PERF_RECORD_READ {
            return;
        }
        let (pid, count, time) = (raw.pid(8), raw.long(16), raw.time());
        root.shared_out += count;
        let member = self.members.entry(pid).or_default();
        (member.live, member.count) = (member.live.saturating_sub(1), member.count + count);
        if member.live == 0 && !member.has_root {
            let value = plan.in_ticks(member.count);
            out.offer(time, &Record::ProcExit { id: plan.id, pid, value });
            self.members.remove(&pid);
        }
    }

    /// Logs the processes with roots once no heir is left, or at the end whichever have exited.
    pub fn settle(&mut self, is_end: bool, plan: &Plan, out: &mut Buffer) {
        let are_all_gone = self.members.values().all(|member| member.live == 0);
        if !are_all_gone && !is_end {
            return;
        }
        let count_of = |event: &Perf| event.read().map_or(0, |figures| figures.events);
        let share = |root: &Root| match are_all_gone {
            true => count_of(&root.event).saturating_sub(root.shared_out),
            false => count_of(&root.ring.anchor),
        };
        for (pid, member) in std::mem::take(&mut self.members) {
            let has_count = member.has_root || member.count != 0;
            if has_count && (member.live == 0 || Process::open(pid).is_err()) {
                let own: u64 = self.roots.iter().filter(|root| root.pid == pid).map(share).sum();
                let value = plan.in_ticks(member.count + own);
                out.offer(now(), &Record::ProcExit { id: plan.id, pid, value });
            }
        }
    }
}
