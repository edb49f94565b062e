//! A count with its times, and the sum of events that each cover some of the CPUs.

use std::io;

/// How far the times of one thread's events can differ because they are not enabled at one instant.
const SKEW_NS: u64 = 1_000_000;

/// A count, and the time for which the kernel gave it a counter or kept it waiting for one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub events: u64,
    pub running_ns: u64,
    pub waiting_ns: u64,
}

impl Counts {
    pub fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            events: operation(self.events, other.events),
            running_ns: operation(self.running_ns, other.running_ns),
            waiting_ns: operation(self.waiting_ns, other.waiting_ns),
        }
    }
}

/// The sum of events that count the same threads, each on one CPU or on one kind of core.
#[derive(Default)]
pub(super) struct Span {
    events: u64,
    running_ns: u64,
    /// The least and the most time for which one of them was enabled.
    enabled_ns: Option<(u64, u64)>,
}

impl Span {
    pub fn add(&mut self, events: u64, enabled_ns: u64, running_ns: u64) {
        self.events = self.events.wrapping_add(events);
        self.running_ns += running_ns;
        let (least, most) = self.enabled_ns.unwrap_or((enabled_ns, enabled_ns));
        self.enabled_ns = Some((least.min(enabled_ns), most.max(enabled_ns)));
    }

    /// How long the threads ran. The least would do, but before Linux 6.15 an event that is waiting
    /// when its thread exits loses that last wait from its time.
    fn enabled_ns(&self) -> u64 {
        self.enabled_ns.map_or(0, |(least, most)| least.max(most.saturating_sub(SKEW_NS)))
    }

    /// The figures of the events that `read` adds up. A thread that moves between two of the reads
    /// would seem to have waited, so a wait is checked against a later running time.
    pub fn settle(mut read: impl FnMut() -> io::Result<Self>) -> io::Result<Counts> {
        let first = read()?;
        let enabled_ns = first.enabled_ns();
        let Self { events, running_ns, .. } =
            if enabled_ns > first.running_ns { read()? } else { first };
        Ok(Counts { events, running_ns, waiting_ns: enabled_ns.saturating_sub(running_ns) })
    }
}

#[test]
fn only_time_on_no_counter_is_a_wait() {
    const MS: u64 = 1_000_000;
    let waiting = |parts: &[(u64, u64)]| {
        let read = || {
            let mut span = Span::default();
            parts.iter().for_each(|&(enabled, running)| span.add(1, enabled, running));
            Ok(span)
        };
        Span::settle(read).unwrap().waiting_ns
    };
    assert_eq!(waiting(&[(10 * MS, 7 * MS), (10 * MS, 3 * MS)]), 0);
    assert_eq!(waiting(&[(10 * MS + 900, 7 * MS), (10 * MS, 3 * MS)]), 0, "opened earlier");
    assert_eq!(waiting(&[(10 * MS, 4 * MS), (10 * MS, MS)]), 5 * MS, "crowded");
    assert_eq!(waiting(&[(10 * MS, 5 * MS), (0, 0)]), 4 * MS, "an old kernel's exited child");
}
