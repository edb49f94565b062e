//! The simulated arm64 CPUs' registers. No interrupt comes between two accesses.

use hwpmc::Pinned;
use hwpmc::arch::arm64::{CYCLE_COUNTER, Registers, SystemRegister};
use pmc_model::{ArmRegister, Pmu};

use crate::SimKernel;
use crate::registers::access_undisturbed;
use crate::state::with;

pub(crate) fn name(register: SystemRegister) -> ArmRegister {
    match register {
        SystemRegister::MainId => ArmRegister::Midr,
        SystemRegister::DebugFeatures => ArmRegister::IdAa64dfr0,
        SystemRegister::ExceptionLevel => ArmRegister::CurrentEl,
        SystemRegister::Control => ArmRegister::Pmcr,
        SystemRegister::CommonEvents0 => ArmRegister::Pmceid0,
        SystemRegister::CommonEvents1 => ArmRegister::Pmceid1,
        SystemRegister::CountEnableSet => ArmRegister::Pmcntenset,
        SystemRegister::CountEnableClear => ArmRegister::Pmcntenclr,
        SystemRegister::InterruptEnableSet => ArmRegister::Pmintenset,
        SystemRegister::InterruptEnableClear => ArmRegister::Pmintenclr,
        SystemRegister::OverflowSet => ArmRegister::Pmovsset,
        SystemRegister::OverflowClear => ArmRegister::Pmovsclr,
        SystemRegister::Counter(CYCLE_COUNTER) => ArmRegister::Pmccntr,
        SystemRegister::Counter(number) => ArmRegister::Pmevcntr(number),
        SystemRegister::EventType(CYCLE_COUNTER) => ArmRegister::Pmccfiltr,
        SystemRegister::EventType(number) => ArmRegister::Pmevtyper(number),
    }
}

impl Registers for SimKernel {
    fn mrs(cpu: &Pinned, register: SystemRegister) -> u64 {
        with(|state| state.tally.register_reads += 1);
        access_undisturbed(cpu, |pmu| pmu.mrs(name(register))).unwrap()
    }

    fn msr(cpu: &Pinned, register: SystemRegister, value: u64) {
        with(|state| state.tally.register_writes += 1);
        access_undisturbed(cpu, |pmu| pmu.msr(name(register), value)).unwrap();
    }

    fn isb(cpu: &Pinned) {
        access_undisturbed(cpu, Pmu::isb);
    }
}
