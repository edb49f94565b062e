//! For tests only: a Skylake model in place of the CPU's registers, and a call that causes its events.
//! What the model objects to goes to the console, where the guest runner looks for it.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_int};

use hwpmc::{CpuSet, IrqOff, Kernel, Registers, Sleepable};
use pmc_abi::Errno;
use pmc_model::{Event, Model, Pmu, Ring};

use crate::{FreeBsd, shim};

/// Takes three words: an event's selector, 1 for the kernel's ring or 0, and how many to cause.
pub const CAUSE: u32 = 0x7F00;

const CPUS: usize = 8;

struct Modelled {
    pmu: Pmu,
    has_faulted: bool,
}

/// Invariant: only `with_model` reaches a place, on its own CPU.
struct Models([UnsafeCell<Option<Modelled>>; CPUS]);

// SAFETY: by the invariant, no place is shared.
unsafe impl Sync for Models {}

static MODELS: Models = Models([const { UnsafeCell::new(None) }; CPUS]);

#[inline(never)]
fn at_reset(cpu: u32) -> Pmu {
    let mut pmu = Pmu::new(Model::Skylake, cpu);
    pmu.set_counters_near_wrap(1000);
    pmu
}

#[inline(never)]
fn model(irq: &IrqOff) -> Option<*mut Modelled> {
    // SAFETY: interrupts are off on the place's own CPU, and no earlier borrow is in use.
    let place = unsafe { &mut *MODELS.0.get(irq.cpu() as usize)?.get() };
    Some(place.get_or_insert_with(|| Modelled { pmu: at_reset(irq.cpu()), has_faulted: false }))
}

fn with_model<R>(irq: &IrqOff, work: impl FnOnce(&mut Modelled) -> Option<R>) -> Option<R> {
    // SAFETY: interrupts are off on the place's own CPU, and `work` does not come back here.
    work(unsafe { &mut *model(irq)? })
}

/// An access that would have taken a real kernel down if it had faulted.
fn trusted<R: Default, E>(irq: &IrqOff, access: impl FnOnce(&mut Pmu) -> Result<R, E>) -> R {
    with_model(irq, |model| access(&mut model.pmu).inspect_err(|_| model.has_faulted = true).ok())
        .unwrap_or_default()
}

impl Registers for FreeBsd {
    fn cpuid(irq: &IrqOff, leaf: u32, subleaf: u32) -> Option<[u32; 4]> {
        with_model(irq, |model| model.pmu.cpuid(leaf, subleaf))
    }

    fn rdtsc(_: &IrqOff) -> u64 {
        // SAFETY: every amd64 CPU has the instruction, and the kernel may always use it.
        unsafe { core::arch::x86_64::_rdtsc() }
    }

    fn rdpmc(irq: &IrqOff, index: u32) -> u64 {
        trusted(irq, |pmu| pmu.rdpmc(index))
    }

    fn rdmsr(irq: &IrqOff, msr: u32) -> u64 {
        trusted(irq, |pmu| pmu.rdmsr(msr))
    }

    fn wrmsr(irq: &IrqOff, msr: u32, value: u64) {
        trusted(irq, |pmu| pmu.wrmsr(msr, value));
    }

    fn try_rdmsr(irq: &IrqOff, msr: u32) -> Option<u64> {
        with_model(irq, |model| model.pmu.rdmsr(msr).ok())
    }

    fn try_wrmsr(irq: &IrqOff, msr: u32, value: u64) -> bool {
        with_model(irq, |model| model.pmu.wrmsr(msr, value).ok()).is_some()
    }

    fn dawdle(irq: &IrqOff) {
        with_model(irq, |model| Some(&mut model.pmu).map(|pmu| pmu.run(100)));
    }

    fn has_statcounters() -> bool {
        false
    }

    fn rdhwr(irq: &IrqOff, register: u32, selector: u32) -> u64 {
        trusted(irq, |pmu| pmu.rdhwr(register, selector))
    }
}

pub fn cause(cx: &mut Sleepable, argument: usize) -> c_int {
    let mut bytes = [[0u8; 8]; 3];
    if FreeBsd::copy_in(cx, argument, bytes.as_flattened_mut()).is_err() {
        return Errno::EFAULT.0;
    }
    let [selector, in_kernel, times] = bytes.map(u64::from_ne_bytes);
    let ring = if in_kernel != 0 { Ring::Kernel } else { Ring::User };
    FreeBsd::irq_off(cx, |irq| {
        with_model(irq, |model| {
            Some(&mut model.pmu).map(|pmu| pmu.cause(Event::plain(selector), ring, times))
        })
    });
    0
}

/// After an unload, reports each CPU on which the driver has done wrong.
pub fn check_restored(cx: &mut Sleepable) {
    use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
    const FINDINGS: [&CStr; 3] =
        [c"an access faulted", c"a register was misused", c"a register was not restored"];

    for cpu in (0..FreeBsd::cpu_count()).filter(|&cpu| FreeBsd::cpu_is_active(cpu)) {
        let (expected, found) = (at_reset(cpu).control_state(), AtomicU8::new(u8::MAX));
        FreeBsd::cross_call(cx, &CpuSet::only(cpu), &|irq| {
            with_model(irq, |model| {
                let wrong = [
                    model.has_faulted,
                    model.pmu.violation().is_some(),
                    model.pmu.control_state() != expected,
                ];
                wrong.iter().position(|&is_so| is_so).map(|index| found.store(index as u8, Relaxed))
            });
        });
        if let Some(finding) = FINDINGS.get(usize::from(found.load(Relaxed))) {
            // SAFETY: the arguments match the format.
            unsafe { shim::printf(c"hwpmc model: CPU %u: %s\n".as_ptr(), cpu, finding.as_ptr()) };
        }
    }
}
