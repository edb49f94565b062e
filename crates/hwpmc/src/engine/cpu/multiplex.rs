//! Multiplexing: which group of counters is on the hardware now, and for how long each has been.
//! A counter's group is [`CounterId::turn`](pmc_abi::CounterId::turn).

use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::Flags;
use pmc_abi::rules::{members, row_bit};

use super::slots::{Here, Slots};
use crate::Kernel;

impl<K: Kernel> Slots<K> {
    #[inline(never)]
    pub(crate) fn add_times_of(&self, here: &Here<'_, K>, timed: u64) {
        let now = K::clock(here.irq);
        for (bit, slot, counter) in self.iter(timed) {
            let elapsed = now.wrapping_sub(slot.since.replace(now));
            if self.live.get() & bit != 0 {
                counter.time_running.fetch_add(elapsed, Relaxed);
            } else if self.started.get() & bit != 0 {
                counter.time_waiting.fetch_add(elapsed, Relaxed);
            }
        }
    }

    /// The `started` slots that have their rows now. An owner's groups rotate within each class, so
    /// a class with only one group counts all the time. They rotate at each tick, or at each
    /// overflow of the owner's counter that has `Flags::ROTATES`.
    #[inline(never)]
    pub(crate) fn scheduled(&self, here: &Here<'_, K>, started: u64) -> u64 {
        let able = self.select(started, |it| it.encodings.on(self.kind).is_some());
        let mut waiting = self.select(able, |counter| counter.id.turn() != 0);
        let (mut live, triggers) =
            (able & !waiting, self.select(able, |it| it.flags.contains(Flags::ROTATES)));
        while let Some((.., first)) = self.iter(waiting).next() {
            let rivals = self.select(waiting, |other| {
                other.gate.is(&first.gate) && other.id.class() == first.id.class()
            });
            let groups = self
                .iter(rivals)
                .fold(0u64, |groups, (.., counter)| groups | row_bit(counter.id.turn()));
            let trigger = self.iter(triggers).find(|(.., it)| it.gate.is(&first.gate));
            let ended = trigger.map_or(here.ticks.get(), |(.., it)| it.options.rotations(here.irq));
            // Each CPU begins with a different group, so that all groups count from the start.
            let group = (ended.wrapping_add(here.irq.cpu()))
                .checked_rem(groups.count_ones())
                .and_then(|nth| members(groups).nth(nth as usize));
            live |= self.select(rivals, |counter| Some(counter.id.turn()) == group);
            waiting &= !rivals;
        }
        live
    }
}
