//! The checks of a request for precise samples, branches, energy, or counts with samples.

use super::Refusal;
use crate::op::Allocate;
use crate::{Caps, Class, EVENT_ENERGY_FIRST, Features, Flags, Mode, Scope};

/// Checks that the options of sampling go with the mode and with each other.
pub(super) fn check_options(request: &Allocate, mode: Mode, flags: Flags) -> Result<(), Refusal> {
    let with_samples = Flags::BRANCHES | Flags::ENERGY;
    if Class(request.class) == Class::ENERGY && mode != Mode::SystemCounting {
        Err(Refusal::EnergyIsPerPackage)
    } else if !mode.is_sampling() && is_precise(request) {
        Err(Refusal::PreciseNeedsSampling)
    } else if !mode.is_sampling()
        && flags.intersects(with_samples | Flags::OVERFLOWS_ONLY | Flags::ROTATES)
        || flags.contains(Flags::OVERFLOWS_ONLY)
            && flags.intersects(
                with_samples | Flags::SAMPLE_COUNTS | Flags::USER_STACK | Flags::OFF_CPU,
            )
        || flags.contains(Flags::USER_STACK)
            && !(mode.is_sampling() && flags.contains(Flags::CALLCHAIN))
        || flags.contains(Flags::OFF_CPU) && flags.intersects(with_samples | Flags::SAMPLE_COUNTS)
        || flags.contains(Flags::OFF_CPU)
            && (mode, Class(request.class)) != (Mode::ProcessSampling, Class::SOFT)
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

/// Checks that a machine has the `features` that a request needs.
pub fn check_features(request: &Allocate, features: &Features) -> Result<(), Refusal> {
    let (flags, class) = (Flags::from_bits_retain(request.flags), Class(request.class));
    let domain = 1u32.unbounded_shl(request.event.wrapping_sub(EVENT_ENERGY_FIRST));
    let wants_branches = flags.contains(Flags::BRANCHES);
    let precision = is_precise(request).then_some(features.precision);
    let has_branches = [Class::IAP, Class::IAF].contains(&class);
    let is_carried =
        flags.contains(Flags::SAMPLE_COUNTS) && request.mode == Mode::SystemCounting as u32;
    let is_shared = class == Class::TSC
        || class.scope() == Scope::Package
        || super::is_shared(class, &request.md);
    let obstacles = [
        (precision == Some(Features::PRECISION_NONE), Refusal::NoPrecision),
        (precision == Some(Features::PRECISION_BLOCKED), Refusal::PrecisionBlocked),
        (wants_branches && features.branches == 0, Refusal::NoBranches),
        (wants_branches && !has_branches, Refusal::BranchesNeedCounter),
        (flags.contains(Flags::ENERGY) && features.energy == 0, Refusal::NoEnergy),
        (class == Class::ENERGY && features.energy & domain == 0, Refusal::NoEnergy),
        (is_carried && is_shared, Refusal::NotWithSamples),
    ];
    obstacles.into_iter().find(|&(applies, _)| applies).map_or(Ok(()), |(_, refusal)| Err(refusal))
}
