//! Each exiting process's share of a count.
//!
//! We open a parent event on each thread of a target, and new threads inherit child events from it.
//! The kernel writes a READ record with the count of each child event when its thread exits. A
//! parent event gives none, so its thread's count is what is left when all children have exited.

use std::collections::BTreeMap;
use std::io;

use perf_event_open_sys::bindings as sys;
use pmc_abi::log::{Cause, Record};

use super::buffer::Buffer;
use super::plan::Plan;
use crate::linux::record::ring_buffer::RingBuffer;
use crate::linux::record::{PerfRecord, attributes, now, with_losses};
use crate::linux::sys::perf::{Config, Perf, Scope};
use crate::linux::target::Process;
use crate::request::LOG_THREADS;

/// An event that we opened on a thread, for one CPU: no other inherited event may have a ring.
pub(super) struct ParentEvent {
    /// The event's own ring. Its children write to it from any CPU. That is safe only because the
    /// kernel lets them exit one at a time, so no other event may share the ring.
    pub ring: RingBuffer,
    /// Set for one of a thread's parent events: an event that counts that thread alone.
    pub own: Option<Perf>,
    pid: i32,
    tid: i32,
    has_exited: bool,
    /// The part of the event's count that has been given to some process.
    shared_out: u64,
}

impl ParentEvent {
    fn is(&self, tid: i32) -> bool {
        self.tid == tid && !self.has_exited
    }

    /// Opens a thread's parent events, stopped.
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
        // It also keeps the kernel from swapping this thread's events with a child's at a switch.
        let mut own = Some(config.open_as(alone, tid, None, None)?);
        let open = |&cpu| {
            let mut ring = with_losses(inherited, |attributes| {
                RingBuffer::open(config, attributes, tid, Some(cpu), size)
            })?;
            ring.cpu = None;
            Ok(Self { ring, own: own.take(), pid, tid, has_exited: false, shared_out: 0 })
        };
        cpus.iter().map(open).collect()
    }
}

#[derive(Default)]
struct Share {
    /// Its events that have not ended: one for each thread, configuration and CPU.
    live: usize,
    count: u64,
    has_parent_event: bool,
}

/// A target, and the processes that have its events.
#[derive(Default)]
pub(super) struct ExitCounts {
    pub parents: Vec<ParentEvent>,
    shares: BTreeMap<i32, Share>,
    /// With `LOG_THREADS`, the counts so far by pid and thread.
    threads: BTreeMap<(i32, i32), u64>,
}

impl ExitCounts {
    pub fn add(&mut self, event: ParentEvent) {
        let process = self.shares.entry(event.pid).or_default();
        (process.live, process.has_parent_event) = (process.live + 1, true);
        self.parents.push(event);
    }

    /// Follows the births and deaths of threads.
    pub fn observe(&mut self, raw: PerfRecord<'_>, plan: &Plan, cpus: usize) {
        let (pid, parent, tid) = (raw.pid(8), raw.pid(12), raw.pid(16));
        if raw.kind() == sys::PERF_RECORD_FORK {
            let inherits = pid == parent || plan.has_descendants();
            let is_parent = self.parents.iter().any(|event| event.is(tid));
            if inherits && !is_parent && self.shares.contains_key(&parent) {
                self.shares.entry(pid).or_default().live += plan.meter.configs().len() * cpus;
            }
        } else if raw.kind() == sys::PERF_RECORD_EXIT {
            for event in self.parents.iter_mut().filter(|event| event.is(tid)) {
                event.has_exited = true;
                self.shares.entry(event.pid).and_modify(|m| m.live = m.live.saturating_sub(1));
            }
        }
    }

    /// Handles the oldest record in a parent event's ring.
    pub fn handle(&mut self, event: usize, plan: &Plan, out: &mut Buffer) {
        let event = &mut self.parents[event];
        let raw = event.ring.record();
        if raw.kind() != sys::PERF_RECORD_READ {
            return;
        }
        let (pid, count, time) = (raw.pid(8), raw.long(16), raw.time());
        event.shared_out += count;
        if plan.flags.contains(LOG_THREADS) {
            *self.threads.entry((pid, raw.pid(12))).or_default() += count;
        }
        let process = self.shares.entry(pid).or_default();
        (process.live, process.count) = (process.live.saturating_sub(1), process.count + count);
        if process.live == 0 && !process.has_parent_event {
            let value = plan.meter.in_ticks(process.count);
            out.offer(time, &Record::ProcExit { id: plan.id, pid, value });
            self.shares.remove(&pid);
        }
    }

    /// Logs the processes that have parent events, once every thread has exited. With `is_end`, logs
    /// whichever processes have exited, and then the rest of the count in one record.
    pub fn settle(&mut self, is_end: bool, plan: &Plan, out: &mut Buffer) {
        let are_all_gone = self.shares.values().all(|process| process.live == 0);
        if self.shares.is_empty() || (!are_all_gone && !is_end) {
            return;
        }
        let count_of = |event: &Perf| event.read().map_or(0, |figures| figures.events);
        let unshared =
            |event: &ParentEvent| count_of(&event.ring.anchor).saturating_sub(event.shared_out);
        let share = |event: &ParentEvent| match are_all_gone {
            true => unshared(event),
            false => event.own.as_ref().map_or(0, count_of),
        };
        if plan.flags.contains(LOG_THREADS) {
            for event in &self.parents {
                *self.threads.entry((event.pid, event.tid)).or_default() += share(event);
            }
            for ((pid, tid), count) in std::mem::take(&mut self.threads) {
                let (tid, value) = (tid.cast_unsigned(), plan.meter.in_ticks(count));
                out.offer(now(), &Record::ProcCsw { id: plan.id, pid, tid, value });
            }
        }
        let mut rest: u64 = match are_all_gone {
            true => 0,
            false => self.parents.iter().map(unshared).sum(),
        };
        let mut running = Vec::new();
        for (pid, process) in std::mem::take(&mut self.shares) {
            if process.live != 0 && Process::open(pid).is_ok() {
                rest += process.count;
                running.push(pid);
            } else if process.has_parent_event || process.count != 0 {
                let own: u64 = self.parents.iter().filter(|it| it.pid == pid).map(share).sum();
                rest = rest.saturating_sub(own);
                let value = plan.meter.in_ticks(process.count + own);
                out.offer(now(), &Record::ProcExit { id: plan.id, pid, value });
            }
        }
        let is_owner_alone = running == [std::process::id().cast_signed()];
        if !running.is_empty() && !is_owner_alone && !plan.flags.contains(LOG_THREADS) {
            // Linux gives only the sum of the events that are still inherited.
            let (id, pid) = (plan.id, if let [only] = running[..] { only } else { 0 });
            out.put(&Record::ProcExit { id, pid, value: plan.meter.in_ticks(rest) });
            out.put(&Record::Gap { id, cause: Cause::STILL_RUNNING, figure: running.len() as u64 });
        }
    }
}
