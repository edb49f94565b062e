//! The simulated CPUs' registers: a PMU model each. A fault or a misuse fails the test at once.

use hwpmc::arch::x86::Registers;
use hwpmc::{IrqOff, Pinned};
use pmc_model::{Model, Pmu, Uncore};

use crate::interrupts::before_access;
use crate::state::with;
use crate::{Access, Fault, SimKernel};

fn access<R>(cpu: &Pinned, work: impl FnOnce(&mut Pmu) -> R) -> R {
    before_access(cpu.cpu());
    access_undisturbed(cpu, work)
}

pub(crate) fn access_undisturbed<R>(cpu: &Pinned, work: impl FnOnce(&mut Pmu) -> R) -> R {
    with(|state| {
        assert!(
            state.interrupts_off && state.here == cpu.cpu(),
            "a token has outlived its context"
        );
        let pmu = &mut state.cpus[cpu.cpu() as usize].pmu;
        let result = work(pmu);
        assert_eq!(pmu.violation(), None);
        result
    })
}

/// Makes an access to the registers that the CPU shares with others, if the machine has them.
fn outside<R>(cpu: &Pinned, work: impl FnOnce(&mut Uncore, Model, u32) -> Option<R>) -> Option<R> {
    with(|state| {
        let pmu = &state.cpus[cpu.cpu() as usize].pmu;
        work(state.uncores.get_mut(pmu.package() as usize)?, pmu.model(), cpu.cpu())
    })
}

/// Takes note of an access with no guard, whose fault would take a real kernel down.
fn trust(access: Access) {
    with(|state| {
        assert!(!state.faults.broken.contains(&access), "{access:x?} faults, and has no guard");
        state.faults.accesses.trusted.insert(access);
    });
}

/// Makes an access with a guard. One that `restores` a register fails only if it always does.
fn guard<R>(
    irq: &IrqOff,
    wanted: Access,
    restores: bool,
    work: impl FnOnce(&mut Pmu) -> Option<R>,
) -> Option<R> {
    let fails = with(|state| {
        state.faults.broken.contains(&wanted) || (!restores && state.faults.strikes(Fault::Probe))
    });
    let result = (!fails).then(|| access(irq, work))??;
    with(|state| state.faults.accesses.tried.insert(wanted));
    Some(result)
}

impl Registers for SimKernel {
    fn cpuid(irq: &IrqOff, leaf: u32, subleaf: u32) -> [u32; 4] {
        access(irq, |pmu| pmu.cpuid(leaf, subleaf)).expect("the CPU is an x86")
    }

    fn rdtsc(irq: &Pinned) -> u64 {
        with(|state| state.cpus[irq.cpu() as usize].tsc)
    }

    fn rdpmc(cpu: &Pinned, index: u32) -> u64 {
        with(|state| state.tally.register_reads += 1);
        access(cpu, |pmu| pmu.rdpmc(index)).unwrap()
    }

    fn rdmsr(cpu: &Pinned, msr: u32) -> u64 {
        with(|state| state.tally.register_reads += 1);
        if let Some(value) = outside(cpu, |it, model, cpu| it.rdmsr(model, cpu, msr)) {
            return value;
        }
        trust(Access::Read(msr));
        access(cpu, |pmu| pmu.rdmsr(msr)).unwrap()
    }

    unsafe fn wrmsr(cpu: &Pinned, msr: u32, value: u64) {
        with(|state| state.tally.register_writes += 1);
        if let Some(result) = outside(cpu, |it, model, cpu| it.wrmsr(model, cpu, msr, value)) {
            return result.unwrap();
        }
        trust(Access::Write(msr));
        access(cpu, |pmu| pmu.wrmsr(msr, value)).unwrap();
    }

    fn try_rdmsr(irq: &IrqOff, msr: u32) -> Option<u64> {
        outside(irq, |it, model, cpu| it.rdmsr(model, cpu, msr))
            .or_else(|| guard(irq, Access::Read(msr), false, |pmu| pmu.rdmsr(msr).ok()))
    }

    unsafe fn try_wrmsr(irq: &IrqOff, msr: u32, value: u64) -> bool {
        if let Some(result) = outside(irq, |it, model, cpu| it.wrmsr(model, cpu, msr, value)) {
            return result.is_ok();
        }
        let restores = with(|state| {
            let cpu = &mut state.cpus[irq.cpu() as usize];
            cpu.at_boot.rdmsr(msr) == Ok(value) && cpu.pmu.clone().rdmsr(msr) != Ok(value)
        });
        guard(irq, Access::Write(msr), restores, |pmu| pmu.wrmsr(msr, value).ok()).is_some()
    }

    fn dawdle(irq: &IrqOff) {
        access(irq, |pmu| pmu.run(100));
    }
}

impl hwpmc::arch::mips::Registers for SimKernel {
    fn rdhwr(irq: &Pinned, register: u32, selector: u32) -> u64 {
        access(irq, |pmu| pmu.rdhwr(register, selector)).unwrap()
    }
}
