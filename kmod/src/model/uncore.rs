//! The registers that the model's CPUs share. They are all in one package.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use hwpmc::Pinned;
use pmc_model::{Model, Outside, Reason, Uncore};

use super::chosen;

/// Invariant: only the CPU that has set the flag reaches the registers.
struct Locked(AtomicBool, UnsafeCell<Uncore>);

// SAFETY: by the invariant.
unsafe impl Sync for Locked {}

static UNCORE: Locked = Locked(AtomicBool::new(false), UnsafeCell::new(Uncore::RESET));

/// Interrupts are off, and the model's NMIs do not come in here. Other models skip the lock, so that a
/// benchmark does not measure it.
fn with<R>(_: &Pinned, work: impl FnOnce(&mut Uncore) -> Option<R>) -> Option<R> {
    matches!(chosen(), Model::Nehalem | Model::Zen | Model::Zen4).then_some(())?;
    while UNCORE.0.swap(true, Acquire) {
        core::hint::spin_loop();
    }
    // SAFETY: this CPU has set the flag.
    let result = work(unsafe { &mut *UNCORE.1.get() });
    UNCORE.0.store(false, Release);
    result
}

pub fn read(cpu: &Pinned, msr: u32) -> Option<u64> {
    with(cpu, |it| it.rdmsr(chosen(), cpu.cpu(), msr))
}

pub fn write(cpu: &Pinned, msr: u32, value: u64) -> Option<Result<(), Reason>> {
    with(cpu, |it| it.wrmsr(chosen(), cpu.cpu(), msr, value))
}

pub fn cause(cpu: &Pinned, unit: Outside, selector: u64, times: u64) {
    with(cpu, |it| Some(it).map(|it| it.cause(chosen(), unit, selector, times)));
}

pub fn is_idle(cpu: &Pinned) -> bool {
    with(cpu, |it| Some(it.is_idle())).unwrap_or(true)
}
