//! Everything that feeds the log, and the changes that counters make to it.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use pmc_abi::log::{Cause, Record};
use pmc_abi::rules::writes_to_log;
use pmc_abi::{CounterId, Flags};

use super::buffer::Buffer;
use super::hook::Hook;
use super::members::Members;
use super::open::Subject;
use super::pace::Pace;
use super::plan::{Plan, open_tracker};
use super::processes::Processes;
use super::stacks;
use super::stream::{SampleBuffer, Stream};
use crate::linux::record::ring_buffer::RingBuffer;
use crate::linux::sys::mapping::page_size;
use crate::linux::sys::perf::{Perf, Scope};
use crate::linux::target::threads;
use crate::{Error, Reading, Result, Turns};

#[derive(Default)]
pub(crate) struct Recorder {
    pub(super) out: Buffer,
    pub(super) streams: Vec<Stream>,
    /// For each CPU, the ring for mappings, forks, execs and exits, and the last record from it.
    pub(super) side_band: Vec<(RingBuffer, Vec<u8>)>,
    pub(super) cpu_of_last_mapping: usize,
    /// A process can map a file on one CPU and be sampled on another, so these cover them all.
    pub(super) system_trackers: Vec<Perf>,
    pub(super) processes: Processes,
    /// The thread that the rings are tied to.
    pub(super) writer_tid: i32,
    /// How many hardware counters the owner has.
    pub hardware_counters: usize,
    cpus: Vec<u32>,
    ring_size: usize,
    /// The most that a ring with stacks gets.
    stack_ring_size: usize,
}

impl Recorder {
    pub(super) fn new(cpus: Vec<u32>, [ring_size, stack_ring_size]: [usize; 2]) -> Self {
        Self {
            out: Buffer::new(4 * ring_size),
            cpus,
            ring_size,
            stack_ring_size,
            ..Self::default()
        }
    }

    fn index(&self, id: CounterId) -> Option<usize> {
        self.streams.iter().position(|stream| stream.plan.id == id)
    }

    /// Logs a counter's allocation, or its new period. It must have no hook.
    pub fn declare(&mut self, plan: Plan) {
        plan.records().for_each(|record| self.out.put(&record));
        match self.index(plan.id) {
            Some(index) => self.streams[index].plan = plan,
            None => self.streams.push(Stream::new(plan)),
        }
    }

    pub fn log_attach(&mut self, id: CounterId, pid: i32) {
        let program =
            std::fs::read_link(pmclog::linux::directory(pid) + "/exe").unwrap_or_default();
        self.out.put(&Record::Attach { id, pid, path: program.as_os_str().as_bytes() });
    }

    pub fn log_detach(&mut self, id: CounterId, pid: i32) {
        self.out.put(&Record::Detach { id, pid });
    }

    /// The size of a ring that takes no samples.
    fn small_size(&self) -> usize {
        (self.ring_size / 8).max(self.ring_size.min(64 << 10)).max(page_size())
    }

    fn open_rings(&mut self, index: usize) -> Result<()> {
        let rings = |cpus: &[u32], size| -> Result<Vec<RingBuffer>> {
            cpus.iter().map(|&cpu| RingBuffer::on_cpu(self.writer_tid, cpu, size)).collect()
        };
        let small = self.small_size();
        if self.side_band.is_empty() {
            let side_band = rings(&self.cpus, small)?;
            self.side_band = side_band.into_iter().map(|ring| (ring, Vec::new())).collect();
        }
        let stream = &mut self.streams[index];
        if stream.buffers.is_empty() && stream.plan.id.mode().is_sampling() {
            let cpus = stream.plan.id.cpu().map_or_else(|| self.cpus.clone(), |cpu| vec![cpu]);
            let size = stacks::ring_wanted(&stream.plan, stream.pace.step)
                .clamp(self.ring_size, self.stack_ring_size);
            stream.buffers = rings(&cpus, size)?.into_iter().map(SampleBuffer::new).collect();
            self.out.raise_limit(4 * size);
        }
        if let Some(least) =
            stream.buffers.iter().map(|it| it.ring.size()).min().filter(|_| stream.hooks.is_empty())
        {
            stream.layout.stack_bytes = stacks::stack_bytes(&stream.plan, stream.pace.step, least);
        }
        if stream.switches.is_empty() && stream.plan.flags.contains(Flags::LOG_PROCCSW) {
            let switches = rings(&self.cpus, small)?;
            stream.switches = switches.into_iter().map(|ring| (ring, BTreeMap::new())).collect();
        }
        Ok(())
    }

    /// Readies a counter to log `subject`. Returns the events that now give its value, if any.
    pub fn hook(&mut self, id: CounterId, subject: Subject<'_>) -> Result<Vec<Arc<Perf>>> {
        let Some(index) = self.index(id) else { return Ok(Vec::new()) };
        self.drain();
        if self.streams[index].hooks.is_empty() {
            let members =
                self.streams.iter().filter_map(|it| it.member_of(&self.streams[index].plan));
            self.streams[index].members = Members::new(members.collect());
            let stream = &mut self.streams[index];
            let all = || subject.roots.iter().flat_map(|&pid| threads(pid)).count();
            let threads = subject.threads.is_empty().then(all);
            // Nearly every CPU has four counters or more.
            let can_double = self.hardware_counters <= 2;
            stream.pace = Pace::choose(&stream.plan, threads, &self.cpus, can_double);
            stream.buffers.iter_mut().for_each(|buffer| buffer.credit = 0);
        }
        self.open_rings(index)?;
        let is_by_cpu = self.streams[index].pace.is_by_cpu;
        if is_by_cpu && !subject.threads.is_empty() {
            let why = "the counter samples whole processes already";
            return Err(Error::unsupported(why, "attach the single threads first"));
        }
        if (subject.pid.is_none() || is_by_cpu) && self.system_trackers.is_empty() {
            let open = |(ring, _): &(RingBuffer, _)| {
                let cpu = ring.cpu.unwrap_or(0);
                let tracker = open_tracker(Scope::Cpu(cpu), cpu)?;
                tracker.send_to(&ring.anchor).map(|()| tracker)
            };
            let trackers = self.side_band.iter().map(open).collect::<std::io::Result<_>>();
            self.system_trackers =
                trackers.map_err(|cause| Error::system("cannot log it", cause))?;
        }
        if subject.pid.is_none() && !self.is_system_wide() {
            self.processes.introduce_all(&mut self.out);
        }
        if is_by_cpu && self.streams[index].hooks.is_empty() {
            let on_cpus = Hook::open(&self.streams[index], Subject::default(), &[], 0)?;
            self.streams[index].hooks.push(on_cpus);
        }
        let plan = &self.streams[index].plan;
        if plan.id.mode().is_sampling()
            && plan.meter.configs().iter().any(|it| it.rings.contains(pmc_abi::Caps::SYSTEM))
        {
            self.processes.introduce_kernel(&mut self.out);
        }
        let side_band: Vec<&RingBuffer> = self.side_band.iter().map(|(ring, _)| ring).collect();
        let hook = Hook::open(&self.streams[index], subject, &side_band, self.small_size())?;
        for &pid in &hook.processes {
            self.processes.introduce(pid, subject.awaits_exec, &mut self.out);
        }
        let gauge = hook.gauge(&self.streams[index]);
        self.streams[index].was_cut |= hook.may_lack_threads;
        self.streams[index].hooks.push(hook);
        Ok(gauge)
    }

    pub fn set_running(&mut self, id: CounterId, on: bool) -> Result<()> {
        // A stopped event reports nothing, so the log would lack what has changed meanwhile.
        let resumed = self.index(id).filter(|&at| on && self.streams[at].pace.is_own_tracker);
        if resumed.is_some() {
            self.drain();
        }
        (self.streams.iter_mut().try_for_each(|stream| stream.set_running(id, on)))
            .map_err(|cause| Error::system("cannot start or stop the counter", cause))?;
        if let Some(index) = resumed {
            for &pid in self.streams[index].hooks.iter().flat_map(|hook| &hook.processes) {
                self.processes.introduce_again(pid, &mut self.out);
            }
        }
        Ok(())
    }

    /// A counter's overflows on `cpu` up to now.
    pub fn overflows(&mut self, id: CounterId, cpu: u32) -> Option<u64> {
        self.drain_fully();
        let buffers = &self.streams[self.index(id)?].buffers;
        Some(buffers.iter().find(|it| it.ring.cpu == Some(cpu)).map_or(0, |it| it.overflows))
    }

    /// Logs what is left of the hooks for which `goes` holds, and closes them.
    pub fn unhook(&mut self, id: CounterId, goes: impl Fn(Option<i32>) -> bool) {
        let Some(index) = self.index(id) else { return };
        // The events on whole CPUs stay as long as any target does.
        let has_targets =
            (self.streams[index].hooks.iter()).any(|it| it.pid.is_some() && !goes(it.pid));
        let goes = |pid: Option<i32>| goes(pid) && (pid.is_some() || !has_targets);
        let leaving = self.streams[index].hooks.iter_mut().filter(|hook| goes(hook.pid));
        if leaving.map(|hook| hook.set_running(false)).count() == 0 {
            return;
        }
        self.drain_fully();
        let stream = &mut self.streams[index];
        for mut hook in stream.hooks.extract_if(.., |hook| goes(hook.pid)) {
            hook.exits.settle(true, &stream.plan, &mut self.out);
            if !stream.pace.is_by_cpu {
                stream.threads += hook.threads;
            } else if let Ok(times) =
                Perf::read_all(&Vec::from_iter(hook.samplers.iter().map(|it| &*it.1)))
                && times.waiting_ns != 0
            {
                self.out.put(&Record::Gap { id, cause: Cause::CROWDED, figure: times.waiting_ns });
            }
            for (index, buffer) in stream.buffers.iter_mut().enumerate() {
                buffer.lost_before += hook.lost_in(index);
            }
        }
        if stream.hooks.is_empty() {
            stream.switches.iter_mut().for_each(|(_, counts)| counts.clear());
        }
        if self.streams.iter().flat_map(|stream| &stream.hooks).all(|hook| hook.pid.is_some()) {
            self.system_trackers.clear();
        }
        if !self.is_system_wide() {
            self.processes.retain(|pid| self.streams.iter().any(|stream| stream.covers(pid)));
        }
    }

    /// Whether the log has shown that Linux ended the events of one of a counter's processes.
    pub fn was_cut(&self, id: CounterId) -> bool {
        self.index(id).is_some_and(|index| self.streams[index].was_cut)
    }

    /// Whether the kernel has ever paused a counter's sampling events.
    pub fn was_throttled(&mut self, id: CounterId) -> bool {
        self.drain();
        self.index(id).is_some_and(|index| self.streams[index].was_throttled)
    }

    /// Logs why a counter's records fall short, if its last reading does.
    pub fn mark(&mut self, id: CounterId, reading: &Reading) {
        if reading.incomplete {
            self.out.put(&Record::Gap { id, cause: Cause::PRIVILEGED, figure: 0 });
        }
        if self
            .index(id)
            .is_some_and(|index| self.streams[index].plan.flags.contains(Flags::LOG_PROCCSW))
        {
            self.out.put(&Record::Gap { id, cause: Cause::LAST_SLICES, figure: 0 });
        }
        // The counts that go with samples are pinned, whatever becomes of the member's own.
        let is_member = self
            .index(id)
            .is_some_and(|index| !writes_to_log(id.mode(), self.streams[index].plan.flags));
        match reading.turns.filter(|_| reading.share() < 1.0) {
            Some(Turns { partial: true, enabled_ns, running_ns, .. }) => {
                self.out.put(&Record::Share { id, enabled_ns, running_ns });
            }
            Some(turns) if !is_member => {
                let figure = turns.enabled_ns - turns.running_ns;
                self.out.put(&Record::Gap { id, cause: Cause::CROWDED, figure });
            }
            _ => {}
        }
    }

    /// Forgets a counter that has no hook, and logs its totals if it sampled and they are given.
    pub fn retire(&mut self, id: CounterId, events: Option<u64>) {
        if self.streams.iter_mut().any(|stream| stream.members.find(id).is_some()) {
            self.drain();
            let members = self.streams.iter_mut().filter_map(|stream| stream.members.find(id));
            members.for_each(|member| member.is_retired = true);
        }
        let Some(stream) = self.index(id).map(|index| self.streams.remove(index)) else { return };
        if let Some(events) = events.filter(|_| id.mode().is_sampling()) {
            stream.put_totals(events, &mut self.out);
        }
    }
}
