//! Draining all the rings into the buffer, in the order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use perf_event_open_sys::bindings as sys;

use super::recorder::Recorder;
use crate::linux::record::now;
use crate::linux::record::ring_buffer::RingBuffer;

/// Where a ring is. All but the first begin with the index of a stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum BufferId {
    SideBand(usize),
    Samples(usize, usize),
    Switches(usize, usize),
    Exits(usize, usize, usize),
}

impl Recorder {
    pub(super) fn buffer_ids(&self) -> Vec<BufferId> {
        let mut ids: Vec<_> = (0..self.side_band.len()).map(BufferId::SideBand).collect();
        for (s, stream) in self.streams.iter().enumerate() {
            ids.extend((0..stream.buffers.len()).map(|buffer| BufferId::Samples(s, buffer)));
            ids.extend((0..stream.switches.len()).map(|cpu| BufferId::Switches(s, cpu)));
            for (h, hook) in stream.hooks.iter().enumerate() {
                ids.extend((0..hook.exits.parents.len()).map(|at| BufferId::Exits(s, h, at)));
            }
        }
        ids
    }

    pub(super) fn ring(&mut self, place: BufferId) -> &mut RingBuffer {
        match place {
            BufferId::SideBand(cpu) => &mut self.side_band[cpu].0,
            BufferId::Samples(s, buffer) => &mut self.streams[s].buffers[buffer].ring,
            BufferId::Switches(s, cpu) => &mut self.streams[s].switches[cpu].0,
            BufferId::Exits(s, h, at) => &mut self.streams[s].hooks[h].exits.parents[at].ring,
        }
    }

    /// Handles every record from before the call. A later one stays, since the record that explains
    /// it may have reached its ring after we looked there.
    pub fn drain(&mut self) {
        let horizon = now();
        let mut oldest = BinaryHeap::new();
        for place in self.buffer_ids() {
            oldest.extend(self.ring(place).refresh().map(|time| Reverse((time, place))));
            self.check_for_gap(place);
        }
        while let Some(Reverse((mut time, place))) = oldest.pop() {
            let next_oldest = oldest.peek().map_or(horizon, |next| next.0.0.min(horizon));
            while time <= horizon {
                self.handle(place, time);
                let next = self.ring(place).advance();
                self.check_for_gap(place);
                let Some(next) = next else { break };
                time = next;
                if time > next_oldest {
                    oldest.push(Reverse((time, place)));
                    break;
                }
            }
        }
        for stream in &mut self.streams {
            for hook in &mut stream.hooks {
                hook.exits.settle(false, &stream.plan, &mut self.out);
            }
        }
        if self.out.has_room() {
            self.report_losses();
        }
    }

    /// Drains, and logs even the losses that the kernel has not told of yet.
    pub fn drain_fully(&mut self) {
        self.drain();
        for place in self.buffer_ids() {
            // It fails on a CPU that we may not use. The events' own figures then make up for it.
            let _ = self.ring(place).force_lost_record();
        }
        self.drain();
        self.streams.iter_mut().for_each(|stream| stream.poll_losses(&mut self.out));
        self.report_losses();
    }

    fn report_losses(&mut self) {
        self.streams.iter_mut().for_each(|stream| stream.report_losses(&mut self.out));
        for (ring, _) in &mut self.side_band {
            self.out.lost_records += ring.take_lost(0);
        }
        self.out.report_losses();
    }

    fn handle(&mut self, place: BufferId, time: u64) {
        match place {
            BufferId::SideBand(cpu) => self.handle_side_band(place, cpu),
            BufferId::Samples(s, buffer) => {
                let (stream, has_room) = (&mut self.streams[s], self.out.has_room());
                let raw = stream.buffers[buffer].ring.record();
                let (pid, is_user, is_writer) =
                    (raw.pid(16), raw.is_user(), raw.pid(20) == self.writer_tid);
                match raw.kind() {
                    sys::PERF_RECORD_SAMPLE => {
                        if (is_writer && stream.pace.is_by_cpu) || !stream.keeps(buffer, pid) {
                            return;
                        } else if has_room {
                            self.processes.before_sample(pid, is_user, time, &mut self.out);
                        }
                    }
                    // A process-mode counter has a buffer for each CPU.
                    _ if stream.pace.is_own_tracker => self.handle_side_band(place, buffer),
                    _ => {}
                }
                self.streams[s].handle_sample(buffer, time, has_room, &mut self.out);
            }
            BufferId::Switches(s, cpu) => self.streams[s].handle_switch(cpu, time, &mut self.out),
            BufferId::Exits(s, h, event) => {
                let stream = &mut self.streams[s];
                stream.hooks[h].exits.handle(event, &stream.plan, &mut self.out);
            }
        }
    }
}
