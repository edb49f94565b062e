//! One counter's rings, and the records that come from them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use perf_event_open_sys::bindings::{
    self as sys, PERF_RECORD_MISC_SWITCH_OUT as SWITCH_OUT,
    PERF_RECORD_MISC_SWITCH_OUT_PREEMPT as PREEMPTED,
};
use pmc_abi::log::{Cause, Record};
use pmc_abi::{CounterId, Flags};

use super::buffer::Buffer;
use super::hook::Hook;
use super::members::{Member, Members};
use super::pace::Pace;
use super::plan::Plan;
use super::sample::{Layout, Sample};
use crate::linux::record::SAMPLE_BODY;
use crate::linux::record::ring_buffer::RingBuffer;
use crate::linux::target::ancestors;

/// A counter's samples on one CPU. What the ring loses is taken for samples.
pub(super) struct SampleBuffer {
    pub ring: RingBuffer,
    /// Samples lost that the log does not tell of yet.
    lost: u64,
    /// What the ring lost for events that have been closed.
    pub lost_before: u64,
    /// For a counter that logs no samples, how many the kernel took, whether they fitted or not.
    pub overflows: u64,
    /// The events of the kernel's samples since the last one that was kept.
    pub credit: u64,
}

impl SampleBuffer {
    pub fn new(ring: RingBuffer) -> Self {
        Self { ring, lost: 0, lost_before: 0, overflows: 0, credit: 0 }
    }
}

pub(super) struct Stream {
    pub plan: Plan,
    pub buffers: Vec<SampleBuffer>,
    /// For each CPU, the ring of context switches, and each thread's count at its last one there.
    pub switches: Vec<(RingBuffer, BTreeMap<u32, u64>)>,
    pub hooks: Vec<Hook>,
    pub members: Members,
    pub pace: Pace,
    /// How many threads have had periods of their own, in the hooks that are closed.
    pub threads: u64,
    /// Whether Linux has ended the events of one of its processes at an exec.
    pub was_cut: bool,
    /// Once a fork may have been lost, the sampled processes that are known not to be its own.
    pub strangers: Option<BTreeSet<i32>>,
    is_running: bool,
    logged: u64,
    lost: u64,
    throttled: u64,
    pub was_throttled: bool,
    pub layout: Layout,
    sample: Sample,
}

impl Stream {
    pub fn new(plan: Plan) -> Self {
        Self {
            layout: plan.layout(),
            plan,
            members: Members::default(),
            pace: Pace::default(),
            threads: 0,
            was_cut: false,
            strangers: None,
            is_running: false,
            buffers: Vec::new(),
            switches: Vec::new(),
            hooks: Vec::new(),
            logged: 0,
            lost: 0,
            throttled: 0,
            was_throttled: false,
            sample: Sample::default(),
        }
    }

    pub fn member_of(&self, sampler: &Plan) -> Option<Member> {
        let member =
            || Member { plan: self.plan.clone(), is_running: self.is_running, is_retired: false };
        self.plan.is_member_of(sampler).then(member)
    }

    /// Starts or stops the events that it has of counter `id`: its own, or a member's.
    pub fn set_running(&mut self, id: CounterId, on: bool) -> io::Result<()> {
        if id == self.plan.id {
            self.is_running = on;
            self.hooks.iter_mut().try_for_each(|hook| hook.set_running(on))
        } else if let Some(member) = self.members.find(id) {
            member.is_running = on;
            self.hooks.iter().try_for_each(|hook| hook.set_member_running(id, on))
        } else {
            Ok(())
        }
    }

    pub fn covers(&self, pid: i32) -> bool {
        self.hooks.iter().any(|hook| hook.processes.contains(&pid))
    }

    /// Whether a sample of `pid` that an event on a whole CPU has taken is one of this counter's.
    fn claims(&mut self, pid: i32) -> bool {
        let may_be_child = !self.covers(pid) && self.plan.has_descendants();
        if may_be_child && self.strangers.as_mut().is_some_and(|known| known.insert(pid)) {
            let hook_of = |pid| self.hooks.iter().position(|hook| hook.processes.contains(&pid));
            if let Some(hook) = ancestors(pid).find_map(hook_of) {
                self.hooks[hook].processes.insert(pid);
            }
        }
        self.hooks.iter().any(|hook| !hook.is_before_exec && hook.processes.contains(&pid))
    }

    /// Whether the oldest record in a buffer, which is a sample of `pid`, ends one of its periods.
    pub fn keeps(&mut self, index: usize, pid: i32) -> bool {
        match self.pace.is_by_cpu {
            true => self.claims(pid),
            false => self.pace.periods(1, &mut self.buffers[index].credit) != 0,
        }
    }

    /// Handles the oldest record in a buffer of samples.
    pub fn handle_sample(&mut self, index: usize, time: u64, has_room: bool, out: &mut Buffer) {
        let buffer = &mut self.buffers[index];
        let (raw, flags) = (buffer.ring.record(), self.plan.flags);
        match raw.kind() {
            sys::PERF_RECORD_SAMPLE if flags.contains(Flags::OVERFLOWS_ONLY) => {
                buffer.overflows += 1
            }
            sys::PERF_RECORD_SAMPLE if has_room && self.layout.accepts(raw) => {
                self.layout.read(raw, &mut self.sample);
                let Sample { counts, addresses, branches, registers, stack } = &self.sample;
                let (id, pid, tid) = (self.plan.id, raw.pid(16), raw.word(20));
                let (cpu, user) = (buffer.ring.cpu.unwrap_or(0), raw.is_user());
                out.put_at(time, &Record::CallChain { pid, tid, id, cpu, user, addresses });
                if flags.contains(Flags::USER_STACK) {
                    let bytes =
                        raw.0.get(stack.clone()).filter(|_| out.takes_stacks()).unwrap_or_default();
                    out.put_at(time, &Record::UserStack { id, registers: *registers, bytes });
                }
                if flags.contains(Flags::BRANCHES) {
                    out.put_at(time, &Record::Branches { id, branches });
                }
                if flags.contains(Flags::SAMPLE_COUNTS) {
                    let place = (if id.mode().is_system() { 0 } else { tid }, index);
                    let counts =
                        self.members.advance(place, counts, self.plan.meter.configs().len());
                    out.put_at(time, &Record::Counts { id, counts });
                }
                self.logged += 1;
            }
            sys::PERF_RECORD_SAMPLE => buffer.lost += 1,
            // These are precise samples that the CPU itself has run together.
            sys::PERF_RECORD_LOST_SAMPLES => {
                buffer.lost += self.pace.periods(raw.long(8), &mut buffer.credit);
            }
            // A thread that was only preempted has had a sample too, and its wait ends at once.
            sys::PERF_RECORD_SWITCH
                if raw.misc() & SWITCH_OUT == 0 || raw.misc() & PREEMPTED != 0 =>
            {
                out.offer(time, &Record::Resumed { id: self.plan.id, tid: raw.word(12) });
            }
            sys::PERF_RECORD_THROTTLE => {
                (self.throttled, self.was_throttled) = (self.throttled + 1, true)
            }
            _ => {}
        }
    }

    /// Handles the oldest record in a ring of context switches.
    pub fn handle_switch(&mut self, index: usize, time: u64, out: &mut Buffer) {
        let (ring, counts) = &mut self.switches[index];
        let raw = ring.record();
        if raw.kind() == sys::PERF_RECORD_SAMPLE {
            // The group's size comes first, and then the leader's own count.
            let members = 2..=raw.long(SAMPLE_BODY) as usize;
            let count = members.map(|member| raw.long(SAMPLE_BODY + 8 * member)).sum();
            let (id, pid, tid) = (self.plan.id, raw.pid(16), raw.word(20));
            let before = counts.insert(tid, count).filter(|&before| before <= count).unwrap_or(0);
            let value = self.plan.meter.in_ticks(count) - self.plan.meter.in_ticks(before);
            out.offer(time, &Record::ProcCsw { id, pid, tid, value });
        }
    }

    /// Asks the events themselves what they have lost, where the kernel can say.
    pub fn poll_losses(&mut self, out: &mut Buffer) {
        for event in self.hooks.iter_mut().flat_map(|hook| &mut hook.exits.parents) {
            out.lost_records += event.ring.take_lost(event.ring.anchor.lost());
        }
        for (index, buffer) in self.buffers.iter_mut().enumerate() {
            let by_events: u64 = self.hooks.iter().map(|hook| hook.lost_in(index)).sum();
            let steps = buffer.ring.take_lost(buffer.lost_before + by_events);
            buffer.lost += self.pace.periods(steps, &mut buffer.credit);
        }
    }

    pub fn report_losses(&mut self, out: &mut Buffer) {
        let id = self.plan.id;
        for buffer in &mut self.buffers {
            let samples = std::mem::take(&mut buffer.lost)
                + self.pace.periods(buffer.ring.take_lost(0), &mut buffer.credit);
            if self.plan.flags.contains(Flags::OVERFLOWS_ONLY) {
                buffer.overflows += samples;
            } else if samples != 0 {
                self.lost += samples;
                out.put(&Record::Lost { id, cpu: buffer.ring.cpu.unwrap_or(0), samples });
            }
        }
        let parents = self.hooks.iter_mut().flat_map(|hook| &mut hook.exits.parents);
        let switches = self.switches.iter_mut().map(|(ring, _)| ring);
        for ring in parents.map(|event| &mut event.ring).chain(switches) {
            out.lost_records += ring.take_lost(0);
        }
        let times = std::mem::take(&mut self.throttled);
        if times != 0 {
            out.put(&Record::Throttled { id, times });
        }
    }

    pub fn put_totals(&self, events: u64, out: &mut Buffer) {
        let id = self.plan.id;
        for buffer in self.buffers.iter().filter(|it| it.overflows != 0) {
            let (cpu, overflows) = (buffer.ring.cpu.unwrap_or(0), buffer.overflows);
            out.put(&Record::Overflows { id, cpu, overflows });
        }
        // Each thread can have left a period unfinished on each CPU.
        let periods = self.threads.saturating_mul(self.buffers.len() as u64);
        let unfinished =
            self.plan.meter.in_ticks(periods.saturating_mul(self.pace.step.saturating_sub(1)));
        if self.threads > 1 && unfinished > events / 100 {
            out.put(&Record::Gap { id, cause: Cause::UNFINISHED, figure: self.threads });
        }
        if self.plan.meter.is_clock() && self.plan.meter.source == crate::Source::UserModeOnly {
            out.put(&Record::Gap { id, cause: Cause::KERNEL_TIME, figure: 0 });
        }
        if self.pace.is_by_cpu && self.lost > 0 {
            out.put(&Record::Gap { id, cause: Cause::SHARED_LOSS, figure: 0 });
        }
        let (samples_taken, samples_lost) = (self.logged + self.lost, self.lost);
        out.put(&Record::Totals { id, events, samples_taken, samples_lost });
    }
}
