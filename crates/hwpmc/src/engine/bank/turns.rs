//! The counters of a bank that do not always have their rows: whose turn it is, and their times.

use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::Flags;
use pmc_abi::rules::{members, row_bit};

use super::{Bank, Here};
use crate::Kernel;

impl<K: Kernel> Bank<K> {
    #[inline(never)]
    pub(super) fn add_times_of(&self, here: &Here<'_, K>, timed: u64) {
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

    /// The `started` slots that have their rows now. An owner's multiplexed counters of one class
    /// take turns, so a class whose counters all fit in one turn is never interrupted. A turn ends
    /// with a tick, unless the owner has a trigger.
    #[inline(never)]
    pub(super) fn in_turn(&self, here: &Here<'_, K>, started: u64) -> u64 {
        let able = self.select(started, |it| it.encodings.lacking.get(self.kind) != Some(&true));
        let mut waiting = self.select(able, |counter| counter.id.turn() != 0);
        let (mut live, triggers) =
            (able & !waiting, self.select(able, |it| it.flags.contains(Flags::ROTATES)));
        while let Some((.., first)) = self.iter(waiting).next() {
            let rivals = self.select(waiting, |other| {
                other.gate.is(&first.gate) && other.id.class() == first.id.class()
            });
            let turns = self
                .iter(rivals)
                .fold(0u64, |turns, (.., counter)| turns | row_bit(counter.id.turn()));
            let trigger = self.iter(triggers).find(|(.., it)| it.gate.is(&first.gate));
            let ended = trigger.map_or(here.ticks.get(), |(.., it)| it.extras.turns(here.irq));
            // Each CPU begins with another turn.
            let turn = (ended.wrapping_add(here.irq.cpu()))
                .checked_rem(turns.count_ones())
                .and_then(|nth| members(turns).nth(nth as usize));
            live |= self.select(rivals, |counter| Some(counter.id.turn()) == turn);
            waiting &= !rivals;
        }
        live
    }
}
