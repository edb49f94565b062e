//! Ice Lake's `PERF_METRICS`: how the slots on fixed counter 3 were spent.

use super::X86;
use crate::{Counter, Event, Ring};

/// Its bit in the global control register.
pub(super) const ENABLE: u64 = 1 << 48;
const SLOTS: Event = Event::plain(0x0400);

impl X86 {
    /// Takes note of `n` slots, if `event` is one of the four ways to spend them, and returns the
    /// event that the counters see.
    pub(crate) fn spend(&mut self, event: Event, ring: Ring, n: u64) -> Event {
        let counts = self.control.global_control & ENABLE != 0
            && self.counts(Counter::Fixed(3), SLOTS, ring);
        let kind = match event.selector {
            0x8000 | 0x8100 | 0x8200 | 0x8300 if self.design.has_shares() => {
                self.spent.get_mut(event.selector as usize >> 8 & 3)
            }
            _ => return event,
        };
        if let Some(slots) = kind.filter(|_| counts) {
            *slots = slots.saturating_add(n as u32);
        }
        SLOTS
    }

    /// A byte for each way, in 255ths of all.
    pub(super) fn shares(&self) -> u64 {
        let all = self.spent.iter().fold(0u64, |sum, &slots| sum.saturating_add(slots.into()));
        let share = |slots: u32| {
            u64::from(slots)
                .saturating_mul(255)
                .saturating_add(all >> 1)
                .checked_div(all)
                .unwrap_or(0) as u8
        };
        u32::from_le_bytes(self.spent.map(share)).into()
    }
}
