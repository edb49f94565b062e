//! The CPUs' registers: a PMU model each.

use hwpmc::arch::x86::Registers;
use hwpmc::{IrqOff, Pinned};
use pmc_model::Pmu;

use crate::kernel::Checked;
use crate::world::with;

fn access<R>(cpu: &Pinned, work: impl FnOnce(&mut Pmu) -> R) -> R {
    crate::cpus::step(0);
    with(|world| work(&mut world.cpu(cpu.cpu()).pmu))
}

impl Registers for Checked {
    fn cpuid(irq: &IrqOff, leaf: u32, subleaf: u32) -> [u32; 4] {
        access(irq, |pmu| pmu.cpuid(leaf, subleaf)).expect("the CPU is an x86")
    }

    fn rdtsc(_: &Pinned) -> u64 {
        0
    }

    fn rdpmc(cpu: &Pinned, index: u32) -> u64 {
        access(cpu, |pmu| pmu.rdpmc(index)).unwrap()
    }

    fn rdmsr(cpu: &Pinned, msr: u32) -> u64 {
        access(cpu, |pmu| pmu.rdmsr(msr)).unwrap()
    }

    unsafe fn wrmsr(cpu: &Pinned, msr: u32, value: u64) {
        access(cpu, |pmu| pmu.wrmsr(msr, value)).unwrap();
    }

    fn try_rdmsr(irq: &IrqOff, msr: u32) -> Option<u64> {
        access(irq, |pmu| pmu.rdmsr(msr)).ok()
    }

    unsafe fn try_wrmsr(irq: &IrqOff, msr: u32, value: u64) -> bool {
        access(irq, |pmu| pmu.wrmsr(msr, value)).is_ok()
    }

    fn dawdle(irq: &IrqOff) {
        access(irq, |pmu| pmu.run(100));
    }
}
