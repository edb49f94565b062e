//! One counter's rings, and the records that come from them.

use std::collections::BTreeMap;

use perf_event_open_sys::bindings as sys;
use pmc_abi::Flags;
use pmc_abi::log::Record;

use super::buffer::Buffer;
use super::hook::Hook;
use super::plan::Plan;
use super::raw::SAMPLE_REST;
use super::ring::Ring;

/// A counter's samples on one CPU. Nothing else shares the ring, so what it loses is samples.
pub(super) struct Lane {
    pub ring: Ring,
    /// Samples lost that the log does not tell of yet.
    lost: u64,
    /// What the ring lost for events that have been closed.
    pub lost_before: u64,
}

impl Lane {
    pub fn new(ring: Ring) -> Self {
        Self { ring, lost: 0, lost_before: 0 }
    }
}

pub(super) struct Stream {
    pub plan: Plan,
    pub lanes: Vec<Lane>,
    /// For each CPU, the ring of context switches, and each thread's count at its last one there.
    pub switches: Vec<(Ring, BTreeMap<u32, u64>)>,
    pub hooks: Vec<Hook>,
    logged: u64,
    lost: u64,
    throttled: u64,
    addresses: Vec<u64>,
}

impl Stream {
    pub fn new(plan: Plan) -> Self {
        Self {
            plan,
            lanes: Vec::new(),
            switches: Vec::new(),
            hooks: Vec::new(),
            logged: 0,
            lost: 0,
            throttled: 0,
            addresses: Vec::new(),
        }
    }

    /// Takes the record at the tail of a lane.
    pub fn take_sample(&mut self, lane: usize, time: u64, out: &mut Buffer) {
        let lane = &mut self.lanes[lane];
        let raw = lane.ring.record();
        match raw.kind() {
            sys::PERF_RECORD_SAMPLE if out.has_room() => {
                let user = raw.is_user();
                self.addresses.clear();
                if raw.0.len() > SAMPLE_REST {
                    let with_user_part = user || self.plan.flags.contains(Flags::USERCALLCHAIN);
                    self.addresses.extend(raw.chain(with_user_part));
                }
                if self.addresses.is_empty() {
                    self.addresses.push(raw.long(8));
                }
                let (id, pid, tid) = (self.plan.id, raw.pid(16), raw.word(20));
                let (cpu, addresses) = (lane.ring.cpu.unwrap_or(0), &self.addresses[..]);
                out.put_at(time, &Record::CallChain { pid, tid, id, cpu, user, addresses });
                self.logged += 1;
            }
            sys::PERF_RECORD_SAMPLE => lane.lost += 1,
            sys::PERF_RECORD_THROTTLE => self.throttled += 1,
            _ => {}
        }
    }

    /// Takes the record at the tail of a ring of context switches.
    pub fn take_switch(&mut self, index: usize, time: u64, out: &mut Buffer) {
        let (ring, counts) = &mut self.switches[index];
        let raw = ring.record();
        if raw.kind() == sys::PERF_RECORD_SAMPLE {
            // The group's size comes first, and then the leader's own count.
            let members = 2..=raw.long(SAMPLE_REST) as usize;
            let count = members.map(|member| raw.long(SAMPLE_REST + 8 * member)).sum();
            let (id, pid, tid) = (self.plan.id, raw.pid(16), raw.word(20));
            let before = counts.insert(tid, count).filter(|&before| before <= count).unwrap_or(0);
            let value = self.plan.meter.in_ticks(count) - self.plan.meter.in_ticks(before);
            out.offer(time, &Record::ProcCsw { id, pid, tid, value });
        }
    }

    /// Asks the events themselves what they have lost, where the kernel can say.
    pub fn poll_losses(&mut self, out: &mut Buffer) {
        for root in self.hooks.iter_mut().flat_map(|hook| &mut hook.family.roots) {
            out.lost_records += root.ring.take_lost(root.ring.anchor.lost());
        }
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            let by_events: u64 = self.hooks.iter().map(|hook| hook.lost_in(index)).sum();
            lane.lost += lane.ring.take_lost(lane.lost_before + by_events);
        }
    }

    pub fn report_losses(&mut self, out: &mut Buffer) {
        let id = self.plan.id;
        for lane in &mut self.lanes {
            let samples = std::mem::take(&mut lane.lost) + lane.ring.take_lost(0);
            if samples != 0 {
                self.lost += samples;
                out.put(&Record::Lost { id, cpu: lane.ring.cpu.unwrap_or(0), samples });
            }
        }
        let roots = self.hooks.iter_mut().flat_map(|hook| &mut hook.family.roots);
        let switches = self.switches.iter_mut().map(|(ring, _)| ring);
        for ring in roots.map(|root| &mut root.ring).chain(switches) {
            out.lost_records += ring.take_lost(0);
        }
        let times = std::mem::take(&mut self.throttled);
        if times != 0 {
            out.put(&Record::Throttled { id, times });
        }
    }

    pub fn totals(&self, events: u64) -> Record<'static> {
        let (samples_taken, samples_lost) = (self.logged + self.lost, self.lost);
        Record::Totals { id: self.plan.id, events, samples_taken, samples_lost }
    }
}
