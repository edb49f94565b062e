//! The time-stamp counter, which is only ever read.

use core::marker::PhantomData;

use pmc_abi::op::Allocate;
use pmc_abi::rules::Refusal;
use pmc_abi::{Caps, Class, EVENT_TSC, Live};

use crate::arch::x86::Machine;
use crate::class::{ClassInfo, ClassOps, Config, Exposure, RowName, first_row};
use crate::{IrqOff, Pinned, Result, Sleepable};

const MSR_TSC: u32 = 0x10;
const CPUID_1_EDX_TSC: u32 = 1 << 4;

fn config() -> Config {
    Config { width: 64, is_clock: true, ..Config::default() }
}

pub(super) struct Tsc<M>(PhantomData<fn() -> M>);

impl<M: Machine> Tsc<M> {
    pub fn probe(cx: &mut Sleepable) -> Result<Option<Self>> {
        let [.., edx] = M::irq_off(cx, |irq| M::cpuid(irq, 1, 0));
        Ok((edx & CPUID_1_EDX_TSC != 0).then_some(Self(PhantomData)))
    }
}

impl<M: Machine> ClassOps for Tsc<M> {
    fn info(&self) -> ClassInfo {
        ClassInfo { class: Class::TSC, caps: Caps::READ, width: 64, rows: 1, shareable: true }
    }

    fn describe(&self) -> RowName {
        RowName::Plain("TSC")
    }

    fn allocate(&self, _: &mut Sleepable, request: &Allocate, rows: u64) -> Result<(u32, Config)> {
        if request.event != EVENT_TSC {
            return Err(Refusal::NoSuchEvent);
        }
        Ok((first_row(rows)?, config()))
    }

    fn configure(&self, _: &IrqOff, _: u32, _: Option<&Config>) {}

    fn configuration(&self, _: &IrqOff, _: u32) -> Option<Config> {
        Some(config())
    }

    fn read(&self, irq: &IrqOff, _: u32) -> u64 {
        M::rdtsc(irq)
    }

    fn peek(&self, cpu: &Pinned, _: u32, _: &Config) -> Option<u64> {
        Some(M::rdtsc(cpu))
    }

    fn exposure(&self, _: u32) -> Exposure {
        Exposure::Public(Live::Tsc)
    }

    fn msr(&self, _: u32) -> Option<u32> {
        Some(MSR_TSC)
    }
}
