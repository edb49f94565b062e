//! The side band: the records of mappings, forks, execs and exits, and whom each concerns.

use perf_event_open_sys::bindings as sys;
use pmc_abi::log::NO_COUNTER;

use super::merge::BufferId;
use super::processes::End;
use super::recorder::Recorder;
use crate::linux::record::PerfRecord;

impl Recorder {
    /// Whether every process is logged.
    pub(super) fn is_system_wide(&self) -> bool {
        self.streams.iter().any(|it| it.plan.is_wide() && !it.hooks.is_empty())
    }

    /// Stops trusting what is known of the processes, if a ring has lost records about them here.
    pub(super) fn check_for_gap(&mut self, place: BufferId) {
        let has_side_band = match place {
            BufferId::SideBand(_) => true,
            BufferId::Samples(s, _) => self.streams[s].pace.is_own_tracker,
            _ => false,
        };
        if has_side_band && let Some(until) = self.ring(place).take_gap() {
            self.processes.doubt(until);
            for stream in &mut self.streams {
                stream.strangers = Some(Default::default());
                stream.hooks.iter_mut().for_each(|hook| hook.is_before_exec = false);
            }
        }
    }

    /// Handles the oldest record of a ring on `cpu`, if it is of the side band.
    pub(super) fn handle_side_band(&mut self, place: BufferId, cpu: usize) {
        use sys::{PERF_RECORD_COMM, PERF_RECORD_EXIT, PERF_RECORD_FORK, PERF_RECORD_MMAP2};
        let bytes = self.ring(place).record().0.to_vec();
        let raw = PerfRecord(&bytes);
        let (kind, pid) = (raw.kind(), raw.pid(8));
        // Every tracker of a thread writes the same record, one straight after another. But a file can
        // also be mapped again, when another has had its place meanwhile.
        let is_copy = raw.without_times() == self.side_band[cpu].1
            && (kind != PERF_RECORD_MMAP2 || self.cpu_of_last_mapping == cpu);
        match kind {
            _ if is_copy => return,
            PERF_RECORD_MMAP2 => self.cpu_of_last_mapping = cpu,
            PERF_RECORD_COMM | PERF_RECORD_EXIT | PERF_RECORD_FORK => {}
            _ => return,
        }
        raw.without_times().clone_into(&mut self.side_band[cpu].1);

        let hooked = || self.streams.iter().filter(|stream| !stream.hooks.is_empty());
        let actor = if raw.is_fork() { raw.pid(12) } else { pid };
        let owner = hooked().find(|stream| stream.covers(actor));
        let follower = hooked().find(|stream| stream.plan.has_descendants());
        let id = owner.or(follower).map_or(NO_COUNTER, |stream| stream.plan.id);
        let is_system_wide = self.is_system_wide();
        // Trackers on whole CPUs report other people's processes too.
        let is_ours = is_system_wide || owner.is_some() || self.system_trackers.is_empty();
        let end = is_ours.then(|| self.processes.handle(raw, id, &mut self.out)).flatten();
        if raw.is_fork() && !is_system_wide && follower.is_none() {
            self.processes.disown(pid);
        }

        for stream in &mut self.streams {
            stream.was_cut |= end == Some(End::Exec) && stream.covers(pid);
            for hook in &mut stream.hooks {
                hook.observe(raw, stream.plan.has_descendants());
                hook.exits.observe(raw, &stream.plan, self.side_band.len());
                if end.is_some() {
                    hook.processes.remove(&pid);
                }
            }
            if kind == PERF_RECORD_EXIT {
                stream.switches.iter_mut().for_each(|(_, counts)| _ = counts.remove(&raw.word(16)));
                stream.members.forget(raw.word(16));
                stream.strangers.iter_mut().for_each(|known| _ = known.remove(&pid));
            }
        }
    }
}
