//! The checks of what a request wants beyond counts and plain samples.

use super::Refusal;
use crate::op::Allocate;
use crate::{Caps, Class, EVENT_ENERGY_FIRST, Features, Flags, Mode};

/// Checks that such wishes go with the mode and with each other.
pub(super) fn check_extras(request: &Allocate, mode: Mode, flags: Flags) -> Result<(), Refusal> {
    let with_samples = Flags::BRANCHES | Flags::ENERGY;
    if Class(request.class) == Class::ENERGY && mode != Mode::SystemCounting {
        Err(Refusal::EnergyIsPerPackage)
    } else if !mode.is_sampling() && is_precise(request) {
        Err(Refusal::PreciseNeedsSampling)
    } else if !mode.is_sampling()
        && flags.intersects(with_samples | Flags::OVERFLOWS_ONLY | Flags::ROTATES)
        || flags.contains(Flags::OVERFLOWS_ONLY)
            && flags.intersects(with_samples | Flags::SAMPLE_COUNTS)
    {
        Err(Refusal::BadFlags)
    } else {
        Ok(())
    }
}

fn is_precise(request: &Allocate) -> bool {
    Caps::from_bits_retain(request.caps).contains(Caps::PRECISE)
}

/// Whether a request would reveal the use of energy, from which secrets can be inferred.
#[must_use]
pub fn reveals_energy(request: &Allocate) -> bool {
    Class(request.class) == Class::ENERGY || request.flags & Flags::ENERGY.bits() != 0
}

/// Whether a request would count others' work too: the core's other thread on Intel, or on AMD
/// everything behind the northbridge.
#[must_use]
pub fn reveals_others(request: &Allocate) -> bool {
    const ANY_THREAD: u64 = 1 << 21;
    let selector = request.md.config;
    match Class(request.class) {
        Class::IAP | Class::IAF => selector & ANY_THREAD != 0,
        Class::K8 => selector & 0xFF >= 0xE0,
        _ => false,
    }
}

/// Checks that a machine has the `features` that a request needs.
pub fn check_features(request: &Allocate, features: &Features) -> Result<(), Refusal> {
    let (flags, class) = (Flags::from_bits_retain(request.flags), Class(request.class));
    let domain = 1u32.unbounded_shl(request.event.wrapping_sub(EVENT_ENERGY_FIRST));
    let wants_branches = flags.contains(Flags::BRANCHES);
    let obstacles = [
        (
            is_precise(request) && features.precision == Features::PRECISION_NONE,
            Refusal::NoPrecision,
        ),
        (
            is_precise(request) && features.precision == Features::PRECISION_BLOCKED,
            Refusal::PrecisionBlocked,
        ),
        (wants_branches && features.branches == 0, Refusal::NoBranches),
        (
            wants_branches && ![Class::IAP, Class::IAF].contains(&class),
            Refusal::BranchesNeedCounter,
        ),
        (flags.contains(Flags::ENERGY) && features.energy == 0, Refusal::NoEnergy),
        (class == Class::ENERGY && features.energy & domain == 0, Refusal::NoEnergy),
        (
            flags.contains(Flags::SAMPLE_COUNTS)
                && request.mode == Mode::SystemCounting as u32
                && [Class::TSC, Class::ENERGY].contains(&class),
            Refusal::NotWithSamples,
        ),
    ];
    obstacles.into_iter().find(|&(applies, _)| applies).map_or(Ok(()), |(_, refusal)| Err(refusal))
}
