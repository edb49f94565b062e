//! For tests only: a PMU model in place of the CPU's registers. It is Skylake's, unless the
//! kernel's environment names another in `debug.hwpmc.model`. What the model objects to goes to the
//! console, where the guest runner looks for it.

pub mod interrupts;
mod uncore;
pub mod workload;

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use hwpmc::arch::x86::Registers;
use hwpmc::{IrqOff, Kernel, Pinned, Sleepable, active_cpus};
use pmc_model::{Model, Pmu};

use crate::{FreeBsd, shim};

const CPUS: usize = 8;

struct Modelled {
    pmu: Pmu,
    has_faulted: bool,
}

/// Invariant: only `with_model` reaches a place, on its own CPU. The only NMIs that reach the
/// driver are those that [`interrupts`] raises, while it is not in there.
struct Models([UnsafeCell<Option<Modelled>>; CPUS]);

// SAFETY: by the invariant, no place is shared.
unsafe impl Sync for Models {}

static MODELS: Models = Models([const { UnsafeCell::new(None) }; CPUS]);

/// The model's place in [`Model::ALL`].
static CHOSEN: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The microjoules that the one package, its cores and its memory have used.
static ENERGY_USED: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];

/// Picks the model, before the driver loads.
pub fn choose(_: &mut Sleepable) {
    unsafe extern "C" {
        fn getenv_string(name: *const c_char, value: *mut u8, size: c_int) -> c_int;
    }
    let mut value = [0; 32];
    // SAFETY: the name is a C string, and the size is the array's.
    unsafe { getenv_string(c"debug.hwpmc.model".as_ptr(), value.as_mut_ptr(), 32) };
    let name = value.split(|&byte| byte == 0).next();
    let index = Model::ALL.iter().position(|model| Some(model.name().as_bytes()) == name);
    CHOSEN.store(index.unwrap_or(usize::MAX), Relaxed);
}

#[inline(never)]
fn at_reset(cpu: u32) -> Pmu {
    Pmu::new(chosen(), cpu)
}

fn chosen() -> Model {
    Model::ALL.get(CHOSEN.load(Relaxed)).copied().unwrap_or(Model::Skylake)
}

#[inline(never)]
fn model(irq: &Pinned) -> Option<*mut Modelled> {
    // SAFETY: interrupts are off on the place's own CPU, and no earlier borrow is in use.
    let place = unsafe { &mut *MODELS.0.get(irq.cpu() as usize)?.get() };
    if place.is_none() {
        let model = place.insert(Modelled { pmu: at_reset(irq.cpu()), has_faulted: false });
        model.pmu.set_counters_near_wrap(1000);
    }
    place.as_mut().map(core::ptr::from_mut)
}

fn with_model<R>(irq: &Pinned, work: impl FnOnce(&mut Modelled) -> Option<R>) -> Option<R> {
    // SAFETY: interrupts are off on the place's own CPU, and `work` does not come back here.
    let model = unsafe { &mut *model(irq)? };
    model.pmu.set_energy_used(ENERGY_USED.each_ref().map(|used| used.load(Relaxed)));
    work(model)
}

/// An access that would have taken a real kernel down if it had faulted.
fn trusted<R: Default, E>(irq: &Pinned, access: impl FnOnce(&mut Pmu) -> Result<R, E>) -> R {
    with_model(irq, |model| access(&mut model.pmu).inspect_err(|_| model.has_faulted = true).ok())
        .unwrap_or_default()
}

impl Registers for FreeBsd {
    fn cpuid(irq: &IrqOff, leaf: u32, subleaf: u32) -> [u32; 4] {
        with_model(irq, |model| model.pmu.cpuid(leaf, subleaf)).unwrap_or_default()
    }

    fn rdtsc(_: &Pinned) -> u64 {
        // SAFETY: every amd64 CPU has the instruction, and the kernel may always use it.
        unsafe { core::arch::x86_64::_rdtsc() }
    }

    fn rdpmc(irq: &Pinned, index: u32) -> u64 {
        trusted(irq, |pmu| pmu.rdpmc(index))
    }

    fn rdmsr(irq: &Pinned, msr: u32) -> u64 {
        uncore::read(irq, msr).unwrap_or_else(|| trusted(irq, |pmu| pmu.rdmsr(msr)))
    }

    unsafe fn wrmsr(irq: &Pinned, msr: u32, value: u64) {
        match uncore::write(irq, msr, value) {
            Some(result) => trusted(irq, |_| result),
            None => trusted(irq, |pmu| pmu.wrmsr(msr, value)),
        }
    }

    fn try_rdmsr(irq: &IrqOff, msr: u32) -> Option<u64> {
        uncore::read(irq, msr).or_else(|| with_model(irq, |model| model.pmu.rdmsr(msr).ok()))
    }

    unsafe fn try_wrmsr(irq: &IrqOff, msr: u32, value: u64) -> bool {
        match uncore::write(irq, msr, value) {
            Some(result) => result.is_ok(),
            None => with_model(irq, |model| model.pmu.wrmsr(msr, value).ok()).is_some(),
        }
    }

    fn dawdle(irq: &IrqOff) {
        with_model(irq, |model| Some(&mut model.pmu).map(|pmu| pmu.run(100)));
    }
}

fn set_masked(cpu: &Pinned, masked: bool) {
    with_model(cpu, |model| Some(&mut model.pmu).map(|pmu| pmu.set_interrupt_masked(masked)));
}

pub fn enable_overflow_interrupts(cx: &mut Sleepable, enabled: bool) -> bool {
    FreeBsd::cross_call(cx, &active_cpus::<FreeBsd>(), &|irq| set_masked(irq, !enabled));
    enabled
}

pub fn unmask_overflow_interrupt(cpu: &Pinned) {
    set_masked(cpu, false);
}

/// Has each CPU forget its registers, as it does while the machine sleeps.
pub fn lose_power(cx: &mut Sleepable) {
    FreeBsd::cross_call(cx, &active_cpus::<FreeBsd>(), &|irq| {
        with_model(irq, |Modelled { pmu, has_faulted }| {
            *has_faulted |= pmu.violation().is_some();
            *pmu = at_reset(irq.cpu());
            Some(())
        });
    });
}

#[inline(never)]
fn is_as_at_reset(irq: &IrqOff, pmu: &Pmu) -> bool {
    pmu.control_state() == at_reset(irq.cpu()).control_state() && uncore::is_idle(irq)
}

/// After an unload, reports each CPU on which the driver has done wrong.
pub fn check_restored(cx: &mut Sleepable) {
    const FINDINGS: [&CStr; 3] =
        [c"an access faulted", c"a register was misused", c"a register was not restored"];

    let found = [const { AtomicU8::new(u8::MAX) }; CPUS];
    FreeBsd::cross_call(cx, &active_cpus::<FreeBsd>(), &|irq| {
        with_model(irq, |Modelled { pmu, has_faulted }| {
            let wrong = [*has_faulted, pmu.violation().is_some(), !is_as_at_reset(irq, pmu)];
            let index = wrong.iter().position(|&is_so| is_so)?;
            found.get(irq.cpu() as usize).map(|found| found.store(index as u8, Relaxed))
        });
    });
    for (cpu, found) in (0u32..).zip(found) {
        if let Some(finding) = FINDINGS.get(usize::from(found.into_inner())) {
            // SAFETY: the arguments match the format.
            unsafe { shim::printf(c"hwpmc model: CPU %u: %s\n".as_ptr(), cpu, finding.as_ptr()) };
        }
    }
}
