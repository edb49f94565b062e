//! Precise samples, branch records and energy: what the kernel offers, and the refusal of the rest.

use pmc_abi::op::Allocate;
use pmc_abi::rules::check_features;
use pmc_abi::{Caps, Class, Features, Flags};
use pmc_events::Event;

use super::energy;
use super::machine::Platform;
use crate::arch::x86_pmu;
use crate::error::OrRefuse;
use crate::{Error, Result};

/// The `precise_ip` to ask for: 2 for the event's own instruction, 1 for the next, or 0.
pub(crate) fn precision(platform: &Platform) -> u32 {
    platform.cores.capability("max_precise").min(Features::PRECISION_EXACT)
}

/// Refuses what the machine or Linux lacks.
pub(crate) fn check(platform: &Platform, event: &Event, request: &Allocate) -> Result<()> {
    let flags = Flags::from_bits_retain(request.flags);
    if flags.intersects(Flags::BRANCHES | Flags::ENERGY | Flags::SAMPLE_COUNTS)
        || event.caps.contains(Caps::PRECISE)
        || event.class == Class::ENERGY
    {
        let features = Features {
            precision: precision(platform),
            branches: platform.cores.capability("branches"),
            energy: energy::domains(),
            ..Features::default()
        };
        let class = x86_pmu::samples_like(event.class).0;
        check_features(&Allocate { class, ..*request }, &features).or_refuse()?;
    }
    if flags.contains(Flags::ENERGY) {
        let why = "Linux cannot read energy at a thread's or a hardware counter's samples";
        Err(Error::unsupported(why, "count energy-pkg in system mode instead"))
    } else if flags.contains(Flags::ROTATES) {
        let why = "Linux ends turns only by its own timer, never on an event's overflows";
        Err(Error::unsupported(why, "multiplex without a trigger"))
    } else {
        Ok(())
    }
}
