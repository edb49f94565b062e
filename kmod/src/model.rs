//! For tests only: a Skylake model in place of the CPU's registers, and a call that causes its events.
//! What the model objects to goes to the console, where the guest runner looks for it.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8};

use hwpmc::{CpuSet, IrqOff, Kernel, Pinned, Registers, Sleepable};
use pmc_abi::Errno;
use pmc_model::{Event, Model, Pmu, Ring};

use crate::{FreeBsd, shim};

/// Takes three words: an event's selector, 1 for the kernel's ring or 0, and how many to cause.
pub const CAUSE: u32 = 0x7F00;

/// Replaces a word with what RDPMC of that number gives, since the emulator lacks the instruction.
pub const RDPMC: u32 = 0x7F80;

const CPUS: usize = 8;

struct Modelled {
    pmu: Pmu,
    has_faulted: bool,
}

/// Invariant: only `with_model` reaches a place, on its own CPU. The only NMIs are those that
/// `cause` raises, while it is not in there.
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
fn model(irq: &Pinned) -> Option<*mut Modelled> {
    // SAFETY: interrupts are off on the place's own CPU, and no earlier borrow is in use.
    let place = unsafe { &mut *MODELS.0.get(irq.cpu() as usize)?.get() };
    Some(place.get_or_insert_with(|| Modelled { pmu: at_reset(irq.cpu()), has_faulted: false }))
}

fn with_model<R>(irq: &Pinned, work: impl FnOnce(&mut Modelled) -> Option<R>) -> Option<R> {
    // SAFETY: interrupts are off on the place's own CPU, and `work` does not come back here.
    work(unsafe { &mut *model(irq)? })
}

/// An access that would have taken a real kernel down if it had faulted.
fn trusted<R: Default, E>(irq: &Pinned, access: impl FnOnce(&mut Pmu) -> Result<R, E>) -> R {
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

    fn rdpmc(irq: &Pinned, index: u32) -> u64 {
        trusted(irq, |pmu| pmu.rdpmc(index))
    }

    fn rdmsr(irq: &Pinned, msr: u32) -> u64 {
        trusted(irq, |pmu| pmu.rdmsr(msr))
    }

    fn wrmsr(irq: &Pinned, msr: u32, value: u64) {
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
    let [selector, in_kernel, mut times] = bytes.map(u64::from_ne_bytes);
    let ring = if in_kernel != 0 { Ring::Kernel } else { Ring::User };
    let event = Event::plain(selector);
    while times > 0 {
        times -= FreeBsd::irq_off(cx, |irq| {
            let (caused, overflowed) = with_model(irq, |Modelled { pmu, .. }| {
                let step = pmu.until_interrupt(event, ring).unwrap_or(times).max(1).min(times);
                pmu.cause(event, ring, step);
                Some((step, pmu.take_interrupt()))
            })?;
            overflowed.then(|| raise_nmi(irq));
            Some(caused)
        })
        .unwrap_or(times);
    }
    0
}

pub fn rdpmc(cx: &mut Sleepable, argument: usize) -> c_int {
    let mut word = [0; 8];
    let copied = FreeBsd::copy_in(cx, argument, &mut word).and_then(|()| {
        let value =
            FreeBsd::irq_off(cx, |irq| FreeBsd::rdpmc(irq, u64::from_ne_bytes(word) as u32));
        FreeBsd::copy_out(cx, &value.to_ne_bytes(), argument)
    });
    copied.map_or(Errno::EFAULT.0, |()| 0)
}

static AWAITS_NMI: [AtomicBool; CPUS] = [const { AtomicBool::new(false) }; CPUS];

/// Has the local APIC send this CPU a real NMI, and waits for it.
fn raise_nmi(irq: &IrqOff) {
    const IPI_NMI_FIRST: u32 = 255;
    unsafe extern "C" {
        static ipi_vectored: unsafe extern "C" fn(u32, c_int);
        fn lapic_id() -> c_int;
    }
    let Some(awaits) = AWAITS_NMI.get(irq.cpu() as usize) else { return };
    awaits.store(true, SeqCst);
    // SAFETY: the kernel sets the pointer at boot, and any context may send an IPI.
    unsafe { ipi_vectored(IPI_NMI_FIRST, lapic_id()) };
    while awaits.load(SeqCst) {
        FreeBsd::spin_wait(irq);
    }
}

pub fn note_nmi(cpu: u32) {
    AWAITS_NMI.get(cpu as usize).inspect(|awaits| awaits.store(false, SeqCst));
}

fn set_masked(cpu: &Pinned, masked: bool) {
    with_model(cpu, |model| Some(&mut model.pmu).map(|pmu| pmu.set_interrupt_masked(masked)));
}

pub fn enable_overflow_interrupts(cx: &mut Sleepable, enabled: bool) {
    for cpu in (0..FreeBsd::cpu_count()).filter(|&cpu| FreeBsd::cpu_is_active(cpu)) {
        FreeBsd::cross_call(cx, &CpuSet::only(cpu), &|irq| set_masked(irq, !enabled));
    }
}

pub fn unmask_overflow_interrupt(cpu: &Pinned) {
    set_masked(cpu, false);
}

/// After an unload, reports each CPU on which the driver has done wrong.
pub fn check_restored(cx: &mut Sleepable) {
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
