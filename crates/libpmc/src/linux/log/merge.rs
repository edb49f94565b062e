//! Draining all the rings into the buffer, in the order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use perf_event_open_sys::bindings as sys;
use pmc_abi::log::NO_COUNTER;

use super::hub::Hub;
use super::processes::Processes;
use super::raw::now;
use super::ring::Ring;

/// Where a ring is. All but the first begin with the index of a stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Track(usize),
    Lane(usize, usize),
    Switches(usize, usize),
    Root(usize, usize, usize),
}

impl Hub {
    pub(super) fn places(&self) -> Vec<Place> {
        let mut places: Vec<_> = (0..self.tracks.len()).map(Place::Track).collect();
        for (s, stream) in self.streams.iter().enumerate() {
            places.extend((0..stream.lanes.len()).map(|lane| Place::Lane(s, lane)));
            places.extend((0..stream.switches.len()).map(|cpu| Place::Switches(s, cpu)));
            for (h, hook) in stream.hooks.iter().enumerate() {
                places.extend((0..hook.family.roots.len()).map(|root| Place::Root(s, h, root)));
            }
        }
        places
    }

    pub(super) fn ring(&mut self, place: Place) -> &mut Ring {
        match place {
            Place::Track(cpu) => &mut self.tracks[cpu].0,
            Place::Lane(s, lane) => &mut self.streams[s].lanes[lane].ring,
            Place::Switches(s, cpu) => &mut self.streams[s].switches[cpu].0,
            Place::Root(s, h, root) => &mut self.streams[s].hooks[h].family.roots[root].ring,
        }
    }

    /// Takes every record from before the call. A later one stays, since the record that explains
    /// it may have reached its ring after we looked there.
    pub fn drain(&mut self) {
        let horizon = now();
        let mut oldest = BinaryHeap::new();
        for place in self.places() {
            oldest.extend(self.ring(place).refresh().map(|time| Reverse((time, place))));
        }
        while let Some(Reverse((mut time, place))) = oldest.pop() {
            let turn_ends = oldest.peek().map_or(horizon, |next| next.0.0.min(horizon));
            while time <= horizon {
                self.take(place, time);
                let Some(next) = self.ring(place).advance() else { break };
                time = next;
                if time > turn_ends {
                    oldest.push(Reverse((time, place)));
                    break;
                }
            }
        }
        for stream in &mut self.streams {
            for hook in &mut stream.hooks {
                hook.family.settle(false, &stream.plan, &mut self.out);
            }
        }
        if self.out.has_room() {
            self.report_losses();
        }
    }

    /// Drains, and logs even the losses that the kernel has not told of yet.
    pub fn drain_fully(&mut self) {
        self.drain();
        for place in self.places() {
            // It fails on a CPU that we may not use. The events' own figures then make up for it.
            let _ = self.ring(place).provoke_loss_record();
        }
        self.drain();
        self.streams.iter_mut().for_each(|stream| stream.poll_losses(&mut self.out));
        self.report_losses();
    }

    fn report_losses(&mut self) {
        self.streams.iter_mut().for_each(|stream| stream.report_losses(&mut self.out));
        for (ring, _) in &mut self.tracks {
            self.out.lost_records += ring.take_lost(0);
        }
        self.out.report_losses();
    }

    fn take(&mut self, place: Place, time: u64) {
        match place {
            Place::Track(cpu) => self.take_news(cpu),
            Place::Lane(s, lane) => {
                let raw = self.streams[s].lanes[lane].ring.record();
                if raw.is_user() {
                    self.processes.finish_exec(raw.pid(16), time, &mut self.out);
                }
                self.streams[s].take_sample(lane, time, &mut self.out);
            }
            Place::Switches(s, cpu) => self.streams[s].take_switch(cpu, time, &mut self.out),
            Place::Root(s, h, root) => {
                let stream = &mut self.streams[s];
                stream.hooks[h].family.take(root, &stream.plan, &mut self.out);
            }
        }
    }

    fn take_news(&mut self, cpu: usize) {
        let cpus = self.tracks.len();
        let (ring, previous) = &mut self.tracks[cpu];
        let raw = ring.record();
        // Every tracker of a thread writes the same record, one straight after another.
        if raw.kind() == sys::PERF_RECORD_LOST || raw.substance() == &previous[..] {
            return;
        }
        raw.substance().clone_into(previous);

        let is_system_wide = !self.system_trackers.is_empty();
        let hooked = || self.streams.iter().filter(|stream| !stream.hooks.is_empty());
        let has_it = |pid| hooked().find(|s| s.hooks.iter().any(|h| h.processes.contains(&pid)));
        let heir = || hooked().find(|stream| stream.plan.has_descendants());
        let id = has_it(raw.pid(8)).or_else(heir).map_or(NO_COUNTER, |stream| stream.plan.id);
        self.processes.take(raw, id, &mut self.out);
        if Processes::is_fork(raw) && !is_system_wide && heir().is_none() {
            self.processes.disown(raw.pid(8));
        }
        for stream in &mut self.streams {
            stream.hooks.iter_mut().for_each(|hook| hook.family.observe(raw, &stream.plan, cpus));
            if raw.kind() == sys::PERF_RECORD_EXIT {
                stream.switches.iter_mut().for_each(|(_, counts)| _ = counts.remove(&raw.word(16)));
                stream.members.forget(raw.word(16));
            }
        }
    }
}
