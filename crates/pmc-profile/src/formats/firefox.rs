//! A profile for the Firefox Profiler: each thread's samples along a time line.

use std::io::{self, Write};

use fxprof_processed_profile::{
    self as fx, CategoryColor, CpuDelta, FrameFlags, FrameInfo, ReferenceTimestamp,
    SamplingInterval, Timestamp,
};

use crate::samples::{Stack, WAITING};
use crate::{Map, Profile, Timeline};

impl Profile<'_> {
    /// Writes the samples of `timeline`. With several events, a thread has a track for each.
    pub fn write_firefox(&self, timeline: &mut Timeline, out: &mut dyn Write) -> io::Result<()> {
        let (samples, events) = (self.samples, self.samples.events());
        let began = samples
            .began
            .map_or(0.0, |(seconds, nanoseconds)| seconds as f64 * 1e3 + nanoseconds as f64 / 1e6);
        let title =
            [Vec::from_iter(events.iter().copied()).join(", ")].into_iter().chain(self.notes());
        let mut profile = fx::Profile::new(
            &Vec::from_iter(title).join(". "),
            ReferenceTimestamp::from_millis_since_unix_epoch(began),
            SamplingInterval::from_millis(1),
        );
        profile.set_symbolicated(true);
        let kinds = [
            ("User", CategoryColor::Yellow),
            ("Kernel", CategoryColor::Orange),
            ("Off the CPU", CategoryColor::Blue),
        ];
        let [user, kernel, waiting] = kinds.map(|(name, color)| profile.add_category(name, color));
        let (mut processes, mut threads, mut stacks) =
            (Map::default(), Map::default(), Map::default());
        timeline.replay(samples, |sample| {
            let (origin, event) =
                (&sample.origin, &*samples.counters[sample.counter as usize].name);
            let (time, program) =
                (Timestamp::from_nanos_since_reference(sample.time_ns), self.program(origin));
            let is_first = !processes.contains_key(&(origin.pid, program));
            let process = *processes
                .entry((origin.pid, program))
                .or_insert_with(|| profile.add_process(program, origin.pid.cast_unsigned(), time));
            let (thread, named) = threads
                .entry((process, origin.tid, event))
                .or_insert_with(|| (profile.add_thread(process, origin.tid, time, is_first), None));
            if named.replace(origin.thread) != Some(origin.thread) {
                let name = &samples.names[origin.thread as usize];
                profile.set_thread_name(
                    *thread,
                    &if events.len() > 1 { format!("{name} ({event})") } else { name.clone() },
                );
            }
            let stack = *stacks.entry((*thread, sample.stack)).or_insert_with(|| {
                let sites = Vec::from_iter(sample.frames.iter().map(|frame| frame.site));
                let mut frames = Vec::new();
                for site in self
                    .chain(&Stack {
                        counter: sample.counter as usize,
                        origin,
                        sites: &sites,
                        count: 1,
                    })
                    .into_iter()
                    .rev()
                {
                    let function = self.function(site);
                    let category = match self.binary(function) {
                        _ if site == WAITING => waiting,
                        Some(binary) if binary.in_kernel => kernel,
                        _ => user,
                    };
                    frames.extend(self.place(site).frames().rev().map(|line| FrameInfo {
                        frame:
                            fx::Frame::Label(
                                profile.intern_string(
                                    line.inlined.as_deref().unwrap_or(&function.name),
                                ),
                            ),
                        category_pair: category.into(),
                        flags: FrameFlags::empty(),
                    }));
                }
                profile.intern_stack_frames(*thread, frames.into_iter())
            });
            // The track's graph shows how busy the thread is.
            let busy = if sample.frames[0].site == WAITING {
                CpuDelta::ZERO
            } else {
                CpuDelta::from_millis(1.0)
            };
            profile.add_sample(
                *thread,
                time,
                stack,
                busy,
                sample.weight.try_into().unwrap_or(i32::MAX),
            );
            Ok(())
        })?;
        Ok(serde_json::to_writer(out, &profile)?)
    }
}
