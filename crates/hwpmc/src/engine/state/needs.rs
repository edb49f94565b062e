//! What a counter needs of the CPU that it counts on.

use pmc_abi::{CounterId, Flags, Mode};

use super::encodings::Encodings;
use crate::Kernel;
use crate::class::Exposure;

bitflags::bitflags! {
    /// What a counter needs of a CPU, beyond being started and stopped. Most need nothing.
    #[derive(Clone, Copy)]
    pub(crate) struct Needs: u8 {
        /// It is multiplexed, or one kind of core lacks its event.
        const MULTIPLEXING = 1 << 0;
        /// Its register, or the energy that its samples carry, could wrap twice if it were left
        /// alone. Or its NMIs leave samples for a tick to log.
        const TICKS = 1 << 1;
        /// It is read from memory, so each software event is folded in at once.
        const EACH_EVENT = 1 << 2;
        /// It logs its count, or has a page.
        const NOTICE = 1 << 3;
    }
}

impl Needs {
    pub fn of<K: Kernel>(
        id: CounterId,
        flags: Flags,
        encodings: &Encodings<K>,
        exposure: Exposure,
        (has_page, has_nmi): (bool, bool),
    ) -> Self {
        let is_multiplexed = id.turn() != 0 || encodings.is_partial;
        let is_in_memory = has_page || (id.mode() == Mode::SystemCounting && !is_multiplexed);
        let logs = flags.intersects(Flags::LOG_PROCCSW | Flags::LOG_PROCEXIT);
        let mut needs = Self::empty();
        needs.set(Self::MULTIPLEXING, is_multiplexed);
        let interrupts = has_nmi && id.mode().is_sampling() && id.class().is_hardware();
        let can_wrap = encodings.common.width < 64 || flags.contains(Flags::ENERGY);
        needs.set(Self::TICKS, interrupts || can_wrap);
        needs.set(Self::EACH_EVENT, is_in_memory && exposure == Exposure::Software);
        needs.set(Self::NOTICE, has_page || logs);
        needs
    }
}
