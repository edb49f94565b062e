//! Each exiting process's share of a count.
//!
//! The kernel writes a READ record for each thread that exits with an inherited event. A thread on
//! which we opened the event gives none: its share is what is left once all its heirs are gone.

use std::collections::BTreeMap;
use std::io;

use perf_event_open_sys::bindings as sys;
use pmc_abi::log::Record;

use super::buffer::Buffer;
use super::plan::Plan;
use super::raw::{Raw, attributes, now, with_losses};
use super::ring::Ring;
use crate::linux::perf::{Config, Perf, Scope};
use crate::linux::target::Process;
use crate::request::LOG_THREADS;

/// An event that we opened on a thread, for one CPU: no other inherited event may have a ring.
pub(super) struct Root {
    /// Its anchor is the event. Heirs write to it from any CPU, which is safe only because those of
    /// one event exit one at a time, so nothing else may.
    pub ring: Ring,
    /// On one of a thread's roots, an event that counts that thread alone.
    pub own: Option<Perf>,
    pid: i32,
    tid: i32,
    has_exited: bool,
    /// The part of the event's count that has been given to some process.
    shared_out: u64,
}

impl Root {
    fn is(&self, tid: i32) -> bool {
        self.tid == tid && !self.has_exited
    }

    /// Opens a thread's roots, stopped.
    pub fn open(
        config: &Config,
        (pid, tid): (i32, i32),
        scope: Scope,
        cpus: &[u32],
        size: usize,
    ) -> io::Result<Vec<Self>> {
        let mut inherited = attributes(config, Some(scope));
        inherited.set_disabled(1);
        let mut alone = inherited;
        alone.set_inherit(0);
        alone.set_inherit_thread(0);
        inherited.set_inherit_stat(1);
        // It also keeps the kernel from trading this thread's events for an heir's at a switch.
        let mut own = Some(config.open_as(alone, tid, None, None)?);
        let open = |&cpu| {
            let mut ring = with_losses(inherited, |attributes| {
                Ring::open(config, attributes, tid, Some(cpu), size)
            })?;
            ring.cpu = None;
            Ok(Self { ring, own: own.take(), pid, tid, has_exited: false, shared_out: 0 })
        };
        cpus.iter().map(open).collect()
    }
}

#[derive(Default)]
struct Member {
    /// Its events that have not ended: one for each thread, configuration and CPU.
    live: usize,
    count: u64,
    has_root: bool,
}

/// A target, and the processes that have its events.
#[derive(Default)]
pub(super) struct Family {
    pub roots: Vec<Root>,
    members: BTreeMap<i32, Member>,
    /// With `LOG_THREADS`, the counts so far by pid and thread.
    threads: BTreeMap<(i32, i32), u64>,
}

impl Family {
    pub fn add(&mut self, root: Root) {
        let member = self.members.entry(root.pid).or_default();
        (member.live, member.has_root) = (member.live + 1, true);
        self.roots.push(root);
    }

    /// Follows the births and deaths of threads.
    pub fn observe(&mut self, raw: Raw<'_>, plan: &Plan, cpus: usize) {
        let (pid, parent, tid) = (raw.pid(8), raw.pid(12), raw.pid(16));
        if raw.kind() == sys::PERF_RECORD_FORK {
            let inherits = pid == parent || plan.has_descendants();
            let is_root = self.roots.iter().any(|root| root.is(tid));
            if inherits && !is_root && self.members.contains_key(&parent) {
                self.members.entry(pid).or_default().live += plan.meter.configs().len() * cpus;
            }
        } else if raw.kind() == sys::PERF_RECORD_EXIT {
            for root in self.roots.iter_mut().filter(|root| root.is(tid)) {
                root.has_exited = true;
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
        if plan.flags.contains(LOG_THREADS) {
            *self.threads.entry((pid, raw.pid(12))).or_default() += count;
        }
        let member = self.members.entry(pid).or_default();
        (member.live, member.count) = (member.live.saturating_sub(1), member.count + count);
        if member.live == 0 && !member.has_root {
            let value = plan.meter.in_ticks(member.count);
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
            true => count_of(&root.ring.anchor).saturating_sub(root.shared_out),
            false => root.own.as_ref().map_or(0, count_of),
        };
        if plan.flags.contains(LOG_THREADS) && !self.members.is_empty() {
            for root in &self.roots {
                *self.threads.entry((root.pid, root.tid)).or_default() += share(root);
            }
            for ((pid, tid), count) in std::mem::take(&mut self.threads) {
                let (tid, value) = (tid.cast_unsigned(), plan.meter.in_ticks(count));
                out.offer(now(), &Record::ProcCsw { id: plan.id, pid, tid, value });
            }
        }
        for (pid, member) in std::mem::take(&mut self.members) {
            let has_count = member.has_root || member.count != 0;
            if has_count && (member.live == 0 || Process::open(pid).is_err()) {
                let own: u64 = self.roots.iter().filter(|root| root.pid == pid).map(share).sum();
                let value = plan.meter.in_ticks(member.count + own);
                out.offer(now(), &Record::ProcExit { id: plan.id, pid, value });
            }
        }
    }
}
