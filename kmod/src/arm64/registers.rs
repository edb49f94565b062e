//! The CPU's own registers. A register's name is part of the instruction, so each has its own.

use hwpmc::Pinned;
use hwpmc::arch::arm64::{Registers, SystemRegister};

use crate::FreeBsd;

macro_rules! mrs {
    ($($name:literal),*) => {{
        let value: u64;
        // SAFETY: every CPU has the register, or else the class's probe has found it.
        unsafe {
            core::arch::asm!(concat!("mrs {}, ", $($name),*), out(reg) value, options(nostack, preserves_flags))
        };
        value
    }};
}
pub(super) use mrs;

macro_rules! msr {
    ($value:ident => $($name:literal),*) => {{
        // SAFETY: the class's probe has found the register, and the PMU cannot touch memory.
        unsafe {
            core::arch::asm!(concat!("msr ", $($name),*, ", {}"), in(reg) $value, options(nostack, preserves_flags))
        }
    }};
}

macro_rules! counters {
    ($($number:literal)*) => {
        fn read_counter(number: u32) -> u64 {
            match number {
                $($number => mrs!("pmevcntr", $number, "_el0"),)*
                _ => mrs!("pmccntr_el0"),
            }
        }

        fn read_type(number: u32) -> u64 {
            match number {
                $($number => mrs!("pmevtyper", $number, "_el0"),)*
                _ => mrs!("pmccfiltr_el0"),
            }
        }

        fn write_counter(number: u32, value: u64) {
            match number {
                $($number => msr!(value => "pmevcntr", $number, "_el0"),)*
                _ => msr!(value => "pmccntr_el0"),
            }
        }

        fn write_type(number: u32, value: u64) {
            match number {
                $($number => msr!(value => "pmevtyper", $number, "_el0"),)*
                _ => msr!(value => "pmccfiltr_el0"),
            }
        }
    };
}

counters!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30);

impl Registers for FreeBsd {
    #[inline(always)]
    fn mrs(_: &Pinned, register: SystemRegister) -> u64 {
        match register {
            SystemRegister::MainId => mrs!("midr_el1"),
            SystemRegister::DebugFeatures => mrs!("id_aa64dfr0_el1"),
            SystemRegister::ExceptionLevel => mrs!("CurrentEL"),
            SystemRegister::Control => mrs!("pmcr_el0"),
            SystemRegister::CommonEvents0 => mrs!("pmceid0_el0"),
            SystemRegister::CommonEvents1 => mrs!("pmceid1_el0"),
            SystemRegister::CountEnableSet | SystemRegister::CountEnableClear => {
                mrs!("pmcntenset_el0")
            }
            SystemRegister::InterruptEnableSet | SystemRegister::InterruptEnableClear => {
                mrs!("pmintenset_el1")
            }
            SystemRegister::OverflowSet | SystemRegister::OverflowClear => mrs!("pmovsclr_el0"),
            SystemRegister::Counter(number) => read_counter(number),
            SystemRegister::EventType(number) => read_type(number),
        }
    }

    #[inline(always)]
    fn msr(_: &Pinned, register: SystemRegister, value: u64) {
        match register {
            SystemRegister::Control => msr!(value => "pmcr_el0"),
            SystemRegister::CountEnableSet => msr!(value => "pmcntenset_el0"),
            SystemRegister::CountEnableClear => msr!(value => "pmcntenclr_el0"),
            SystemRegister::InterruptEnableSet => msr!(value => "pmintenset_el1"),
            SystemRegister::InterruptEnableClear => msr!(value => "pmintenclr_el1"),
            SystemRegister::OverflowSet => msr!(value => "pmovsset_el0"),
            SystemRegister::OverflowClear => msr!(value => "pmovsclr_el0"),
            SystemRegister::Counter(number) => write_counter(number, value),
            SystemRegister::EventType(number) => write_type(number, value),
            SystemRegister::MainId
            | SystemRegister::DebugFeatures
            | SystemRegister::ExceptionLevel
            | SystemRegister::CommonEvents0
            | SystemRegister::CommonEvents1 => {}
        }
    }

    #[inline(always)]
    fn isb(_: &Pinned) {
        // SAFETY: the instruction only waits.
        unsafe { core::arch::asm!("isb", options(nostack, preserves_flags)) };
    }
}
