//! What a machine's cores can count, and the encoding of a request for them.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use pmc_abi::arm::{EVENT_COUNT, EVENT_FIRST, Pmceid};
use pmc_abi::op::{Allocate, ArmCore};
use pmc_abi::rules::Refusal;
use pmc_abi::{Caps, Flags, MdFields};

use crate::arch::Topology;
use crate::arch::arm64::{Arm64, Registers, SystemRegister};
use crate::support::{List, active_cpus, on_cpus};
use crate::{Kernel, Result, Sleepable};

/// Values of `ID_AA64DFR0_EL1.PMUVer`.
const VERSION_WITH_WIDE_EVENTS: u32 = 4;
const VERSION_WITH_LONG_COUNTERS: u32 = 6;
const VERSION_OF_ANOTHER_DESIGN: u32 = 0xF;

pub const CPU_CYCLES: u16 = 0x11;
/// It counts the overflows of the counter below, which may be anyone's.
const CHAIN: u16 = 0x1E;

const EXCLUDE_EL1: u64 = 1 << 31;
const EXCLUDE_EL0: u64 = 1 << 30;
const INCLUDE_EL2: u64 = 1 << 27;

/// What every core of one kind has.
struct Kind {
    midr: AtomicU32,
    events: [AtomicU64; 2],
}

pub struct Features<K: Kernel> {
    /// The lowest version of any core.
    version: u32,
    /// The programmable counters that every core has.
    pub counters: u32,
    kernel_is_at_el2: bool,
    kinds: List<K, Kind>,
}

impl<K: Kernel + Registers> Features<K> {
    /// Asks every CPU. The result is `None` unless all of them have a PMUv3.
    pub fn survey(cx: &mut Sleepable, topology: &Topology<K>) -> Result<Option<Self>> {
        let (version, counters) = (AtomicU32::new(u32::MAX), AtomicU32::new(u32::MAX));
        let kinds = List::<K, _>::filled(cx, topology.kinds, |_| {
            Ok(Kind { midr: AtomicU32::new(0), events: [u64::MAX; 2].map(AtomicU64::new) })
        })?;
        on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| {
            let own = K::mrs(irq, SystemRegister::DebugFeatures) as u32 >> 8 & 0xF;
            let own = if own == VERSION_OF_ANOTHER_DESIGN { 0 } else { own };
            version.fetch_min(own, Relaxed);
            if let (1.., Some(kind)) = (own, kinds.get(topology.site(irq.cpu()).kind())) {
                counters
                    .fetch_min(K::mrs(irq, SystemRegister::Control) as u32 >> 11 & 0x1F, Relaxed);
                kind.midr.store(Arm64::midr::<K>(irq).model().0, Relaxed);
                kind.events[0].fetch_and(K::mrs(irq, SystemRegister::CommonEvents0), Relaxed);
                kind.events[1].fetch_and(K::mrs(irq, SystemRegister::CommonEvents1), Relaxed);
            }
        });
        let level = K::irq_off(cx, |irq| K::mrs(irq, SystemRegister::ExceptionLevel) >> 2 & 0x3);
        let (version, counters) = (version.load(Relaxed), counters.load(Relaxed));
        let kernel_is_at_el2 = level == 2;
        Ok((version != 0).then_some(Self { version, counters, kernel_is_at_el2, kinds }))
    }

    /// The bits in a programmable counter.
    pub fn width(&self) -> u32 {
        if self.version >= VERSION_WITH_LONG_COUNTERS { 64 } else { 32 }
    }

    pub fn core(&self, kind: usize) -> Option<ArmCore> {
        let Kind { midr, events } = self.kinds.get(kind)?;
        let pmceid = [events[0].load(Relaxed), events[1].load(Relaxed)];
        Some(ArmCore { kind: kind as u32, midr: midr.load(Relaxed), pmceid })
    }

    /// The number of the event that `fields` ask for. Stock's library sends the events that it has
    /// no table for by their codes.
    pub fn event(&self, request: &Allocate, fields: &MdFields) -> Result<u16> {
        let number = if request.flags & Flags::EV_PMU.bits() != 0 {
            fields.config as u32
        } else {
            (request.event.checked_sub(EVENT_FIRST).filter(|&number| number < EVENT_COUNT))
                .ok_or(Refusal::NoSuchEvent)?
        };
        let fits = self.version >= VERSION_WITH_WIDE_EVENTS || number < 1 << 10;
        u16::try_from(number).ok().filter(|&it| fits && it != CHAIN).ok_or(Refusal::CannotCount)
    }

    /// Whether a kind's programmable counters can count `event`, as far as the core tells.
    pub fn has(&self, kind: usize, event: u16) -> bool {
        self.core(kind).is_some_and(|core| !Pmceid(core.pmceid).lacks(event))
    }

    /// The bits of an event type that choose the request's rings. Under a kernel at EL2, only
    /// virtual machines run at EL1.
    pub fn filter(&self, request: &Allocate) -> u64 {
        let rings = Caps::from_bits_retain(request.caps).rings();
        let kernel = match (rings.contains(Caps::SYSTEM), self.kernel_is_at_el2) {
            (false, _) => EXCLUDE_EL1,
            (true, false) => 0,
            (true, true) => EXCLUDE_EL1 | INCLUDE_EL2,
        };
        kernel | if rings.contains(Caps::USER) { 0 } else { EXCLUDE_EL0 }
    }
}
