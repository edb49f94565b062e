//! The event-select register that Intel's and AMD's programmable counters have in common, and the
//! probes that both need under a hypervisor.

use pmc_abi::Caps;
use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, members};

use crate::arch::x86::{Machine, Msr};
use crate::class::Strides;
use crate::{IrqOff, Result};

pub const USER: u64 = 1 << 16;
pub const KERNEL: u64 = 1 << 17;
pub const PIN_CONTROL: u64 = 1 << 19;
pub const INTERRUPT: u64 = 1 << 20;
pub const ANY_THREAD: u64 = 1 << 21;
pub const ENABLE: u64 = 1 << 22;
pub const INVERT: u64 = 1 << 23;
/// The event, the unit mask, the rings, edge, invert and the counter mask.
pub const COMMON: u64 = 0xFF87_FFFF;

/// On some CPUs a counter misbehaves if it is loaded one event short of its overflow.
pub const STRIDES: Strides = Strides { least: 2, low_bits: 0 };

pub const CAPS: Caps = Caps::READ
    .union(Caps::WRITE)
    .union(Caps::INTERRUPT)
    .union(Caps::USER)
    .union(Caps::SYSTEM)
    .union(Caps::EDGE)
    .union(Caps::THRESHOLD)
    .union(Caps::INVERT)
    .union(Caps::QUALIFIER);

/// The selector that a request asks for, without the enable and interrupt bits. A bit that is not
/// `allowed` would fault, or mean nothing.
pub fn requested(request: &Allocate, allowed: u64) -> Result<u64> {
    let selector = request.md.config;
    let mut selector = selector & !(ENABLE | INTERRUPT);
    if selector & (USER | KERNEL) == 0 {
        let rings = Caps::from_bits_retain(request.caps).rings();
        selector |= if rings.contains(Caps::USER) { USER } else { 0 };
        selector |= if rings.contains(Caps::SYSTEM) { KERNEL } else { 0 };
    }
    if selector & !allowed == 0 { Ok(selector) } else { Err(Refusal::CannotCount) }
}

/// Whether an MSR can be both read and written. A hypervisor may allow only the first.
pub fn is_writable<R: Machine>(irq: &IrqOff, msr: Msr) -> bool {
    R::try_read_msr(irq, msr).is_some_and(|value| R::try_write_msr(irq, msr, value))
}

/// Tries a counter's two registers, and returns whether it is idle. One that is not is only read.
pub fn try_counter<R: Machine>(irq: &IrqOff, selector: Msr, counter: Msr) -> Option<bool> {
    R::try_read_msr(irq, counter)?;
    let is_idle = R::try_read_msr(irq, selector)? & ENABLE == 0;
    (!is_idle || (is_writable::<R>(irq, selector) && is_writable::<R>(irq, counter)))
        .then_some(is_idle)
}

/// Which of the `candidates` bits an MSR takes and keeps. It is left as it was.
pub fn writable_bits<R: Machine>(irq: &IrqOff, msr: Msr, candidates: u64) -> u64 {
    let Some(saved) = R::try_read_msr(irq, msr) else { return 0 };
    let keeps =
        |bit: &u64| R::try_write_msr(irq, msr, *bit) && R::try_read_msr(irq, msr) == Some(*bit);
    let bits =
        members(candidates).map(|bit| 1 << bit).filter(keeps).fold(0, |bits, bit| bits | bit);
    R::try_write_msr(irq, msr, saved);
    bits
}

/// An idle counter's registers.
pub struct Idle {
    pub selector: Msr,
    pub counter: Msr,
    /// The global control register if there is one, and the counter's bit in it.
    pub global: Option<(Msr, u64)>,
}

impl Idle {
    /// Whether the counter holds a value, and moves when it counts `cycles`. A hypervisor may
    /// accept these registers and count nothing. They are left as they were.
    pub fn works<R: Machine>(&self, irq: &IrqOff, cycles: u64) -> bool {
        const PATTERN: u64 = 0x0123_4567;
        let set = |msr, value| R::try_write_msr(irq, msr, value).then_some(());
        let test = || {
            let (selector, value) =
                (R::try_read_msr(irq, self.selector)?, R::try_read_msr(irq, self.counter)?);
            let global = match self.global {
                Some((msr, bit)) => Some((msr, bit, R::try_read_msr(irq, msr)?)),
                None => None,
            };
            set(self.counter, PATTERN)?;
            let holds = R::try_read_msr(irq, self.counter) == Some(PATTERN);
            let is_let_in = global.is_none_or(|(msr, bit, saved)| set(msr, saved | bit).is_some());
            set(self.selector, cycles | USER | KERNEL | ENABLE);
            R::dawdle(irq);
            set(self.selector, selector);
            global.map(|(msr, _, saved)| set(msr, saved));
            let moved = R::try_read_msr(irq, self.counter).is_some_and(|now| now > PATTERN);
            set(self.counter, value);
            Some(holds && is_let_in && moved)
        };
        test().unwrap_or(false)
    }
}
