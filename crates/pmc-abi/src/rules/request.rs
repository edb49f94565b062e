//! The checks that need nothing but the request and the shape of the machine.

use super::Refusal;
use super::features::check_options;
use crate::op::{Allocate, TURN_SHIFT};
use crate::{CPU_ANY, Caps, Class, Flags, Mode, PERIOD_MAX};

/// A machine's CPUs.
#[derive(Clone, Copy)]
pub struct Cpus<F> {
    /// One more than the highest CPU number.
    pub count: u32,
    /// Whether a CPU below `count` runs threads.
    pub is_active: F,
}

impl<F: Fn(u32) -> bool> Cpus<F> {
    /// Checks that `cpu` exists and runs threads.
    pub fn check(&self, cpu: u32) -> Result<(), Refusal> {
        if cpu >= self.count {
            Err(Refusal::NoSuchCpu)
        } else if (self.is_active)(cpu) {
            Ok(())
        } else {
            Err(Refusal::CpuOffline)
        }
    }
}

/// Checks an allocation's mode, CPU and flags, and returns the mode and the flags in effect.
pub fn check_allocate(
    request: &Allocate,
    cpus: &Cpus<impl Fn(u32) -> bool>,
) -> Result<(Mode, Flags), Refusal> {
    let mode = Mode::from_raw(request.mode).ok_or(Refusal::BadArgument)?;
    match (mode.is_system(), request.cpu) {
        (true, CPU_ANY) => return Err(Refusal::NoCpuInSystemMode),
        (true, cpu) => cpus.check(cpu)?,
        (false, CPU_ANY) => {}
        (false, _) => return Err(Refusal::CpuInProcessMode),
    }

    let mut flags =
        Flags::from_bits(request.flags & !(u32::MAX << TURN_SHIFT)).ok_or(Refusal::BadFlags)?;
    if request.turn() != 0 && (writes_to_log(mode, flags) || flags.contains(Flags::SAMPLE_COUNTS)) {
        return Err(Refusal::BadFlags);
    }
    if request.turn() > Class(request.class).turn_limit() {
        return Err(Refusal::NoFreeRow);
    }
    check_options(request, mode, flags)?;
    check_count(mode, request.turn(), request.count)?;
    let has_chains = mode.is_sampling() && flags.contains(Flags::CALLCHAIN);
    if flags.contains(Flags::USERCALLCHAIN) && !has_chains {
        return Err(Refusal::BadFlags);
    }
    if mode.is_system() {
        if flags.intersects(Flags::LOG_PROCCSW | Flags::LOG_PROCEXIT) {
            return Err(Refusal::BadFlags);
        }
        flags.remove(Flags::DESCENDANTS);
    }
    Ok((mode, flags))
}

/// Checks what a thread-scope counter's allocation may ask for: to count, and from zero.
pub fn check_thread_scope(request: &Allocate) -> Result<(), Refusal> {
    if request.flags & !Flags::EV_PMU.bits() != 0 {
        Err(Refusal::BadFlags)
    } else if request.mode != Mode::ProcessCounting as u32 || request.count != 0 {
        Err(Refusal::BadArgument)
    } else {
        Ok(())
    }
}

/// Whether a counter has anything to log.
#[must_use]
pub fn writes_to_log(mode: Mode, flags: Flags) -> bool {
    mode.is_sampling() || flags.intersects(Flags::LOG_PROCCSW | Flags::LOG_PROCEXIT)
}

/// Checks a sampling counter's period, or a counting counter's value.
pub fn check_count(mode: Mode, turn: u32, count: u64) -> Result<(), Refusal> {
    if mode.is_sampling() && count > PERIOD_MAX {
        Err(Refusal::PeriodTooLong)
    } else {
        check_value(turn, count)
    }
}

/// Checks that a counter in `turn` can be given `value`. An estimate would scale it too.
pub fn check_value(turn: u32, value: u64) -> Result<(), Refusal> {
    if turn != 0 && value != 0 { Err(Refusal::MultiplexedValue) } else { Ok(()) }
}

/// Checks that a class with `offered` has what a request for `wanted` in `mode` needs.
pub fn check_caps(wanted: u32, mode: Mode, offered: Caps) -> Result<(), Refusal> {
    let mut needed = Caps::from_bits_retain(wanted);
    if mode.is_sampling() {
        needed |= Caps::INTERRUPT;
    }
    if offered.contains(needed) { Ok(()) } else { Err(Refusal::MissingCapability) }
}

/// Checks that a counter in `mode` can be attached to or detached from `pid`.
pub fn check_target(mode: Mode, pid: i32) -> Result<(), Refusal> {
    if pid < 0 {
        Err(Refusal::NegativePid)
    } else if mode.is_system() {
        Err(Refusal::NoTargetsInSystemMode)
    } else {
        Ok(())
    }
}
