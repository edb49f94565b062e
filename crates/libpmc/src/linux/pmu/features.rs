//! Precise samples, branch records and energy: what the kernel offers, and the refusal of the rest.

use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, check_features};
use pmc_abi::{Caps, Class, Features, Flags};
use pmc_events::Event;

use super::energy;
use crate::arch::x86_pmu;
use crate::error::OrRefuse;
use crate::linux::sys::sysfs::{PMUS, number};
use crate::{Error, Result};

fn capability(name: &str) -> u32 {
    number(&format!("{PMUS}/cpu/caps/{name}")).unwrap_or(0)
}

/// The `precise_ip` to ask for: 2 for the event's own instruction, 1 for the next, or 0.
pub(crate) fn precision() -> u32 {
    capability("max_precise").min(Features::PRECISION_EXACT)
}

/// Refuses what the machine or Linux lacks.
pub(crate) fn check(event: &Event, request: &Allocate) -> Result<()> {
    let flags = Flags::from_bits_retain(request.flags);
    if event.efficient.is_some() && event.md.config == 0 {
        return Err(Refusal::CannotCount).or_refuse();
    }
    if flags.intersects(Flags::BRANCHES | Flags::ENERGY | Flags::SAMPLE_COUNTS)
        || event.caps.contains(Caps::PRECISE)
        || event.class == Class::ENERGY
    {
        let features = Features {
            precision: precision(),
            branches: capability("branches"),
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
