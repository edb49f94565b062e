//! The simulated CPUs' registers: a PMU model each. A fault or a misuse fails the test at once.

use hwpmc::{IrqOff, Pinned, Registers};
use pmc_model::{Model, Pmu};

use crate::SimKernel;
use crate::interrupts::before_access;
use crate::state::with;

fn access<R>(cpu: &Pinned, work: impl FnOnce(&mut Pmu) -> R) -> R {
    before_access(cpu.cpu());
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

impl Registers for SimKernel {
    fn cpuid(irq: &IrqOff, leaf: u32, subleaf: u32) -> Option<[u32; 4]> {
        access(irq, |pmu| pmu.cpuid(leaf, subleaf))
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
        access(cpu, |pmu| pmu.rdmsr(msr)).unwrap()
    }

    fn wrmsr(cpu: &Pinned, msr: u32, value: u64) {
        with(|state| state.tally.register_writes += 1);
        access(cpu, |pmu| pmu.wrmsr(msr, value)).unwrap();
    }

    fn try_rdmsr(irq: &IrqOff, msr: u32) -> Option<u64> {
        access(irq, |pmu| pmu.rdmsr(msr)).ok()
    }

    fn try_wrmsr(irq: &IrqOff, msr: u32, value: u64) -> bool {
        access(irq, |pmu| pmu.wrmsr(msr, value)).is_ok()
    }

    fn dawdle(irq: &IrqOff) {
        access(irq, |pmu| pmu.run(100));
    }

    fn has_statcounters() -> bool {
        with(|state| state.shape.model == Model::Beri)
    }

    fn rdhwr(irq: &Pinned, register: u32, selector: u32) -> u64 {
        access(irq, |pmu| pmu.rdhwr(register, selector)).unwrap()
    }
}
