//! The statistics counters of the BERI and CHERI MIPS processors. They run freely, so a row only
//! remembers which one to read.

use core::cell::Cell;

use pmc_abi::op::Allocate;
use pmc_abi::rules::Refusal;
use pmc_abi::{Caps, Class, EVENT_BERI_FIRST};

use super::soft::Soft;
use crate::arch::mips::{Mips, Registers};
use crate::class::{ClassInfo, ClassOps, Classes, Config, Probe, RowName, first_row};
use crate::support::PerCpu;
use crate::{IrqOff, Kernel, Pinned, Result, Sleepable};

const ROWS: usize = 2;

/// Takes each hardware register with its selectors, in the order of the events' codes.
macro_rules! statcounters {
    ($($register:literal: [$($selector:literal)*])*) => {
        const EVENTS: &[(u8, u8)] = &[$($(($register, $selector),)*)*];

        /// Reads a BERI's counter, for [`Registers::rdhwr`]. The register
        /// and the selector are part of the instruction, so each pair has its own.
        #[cfg(target_arch = "mips64")]
        #[inline(never)]
        pub fn read_statcounter(register: u32, selector: u32) -> u64 {
            /// The register that the instruction writes to.
            const RT: u32 = 2;
            let value;
            match (register, selector) {
                // SAFETY: the instruction only sets RT.
                $($(($register, $selector) => unsafe {
                    core::arch::asm!(
                        ".word {}",
                        const 0x1F << 26 | RT << 16 | $register << 11 | $selector << 6 | 0x3B,
                        out("$2") value,
                        options(nomem, nostack),
                    )
                },)*)*
                _ => value = 0,
            }
            value
        }
    };
}

statcounters! {
    2: [0]
    4: [0 1 2 3 4]
    5: [0]
    6: [0]
    8: [0 1 2 3 6]
    9: [0 1 2 3 6 8 9]
    10: [0 1 2 3 6 8 9]
    11: [0 1 2 3 4 5 6 7 8 9 10 11]
    12: [0 1 2 3 6]
    13: [0 1 2 3 4 5]
    14: [0 1 2 3 4 5]
}

/// A row's selector is the counter's selector, and `extra` is its register.
struct Beri<M: Kernel>(PerCpu<M, [Cell<Option<Config>>; ROWS]>);

impl<M: Kernel + Registers> Probe<M> for Mips {
    fn register(cx: &mut Sleepable, classes: &mut Classes<M>) -> Result<()> {
        classes.register(cx, Soft::<M>::probe)?;
        classes.register(cx, |cx| Ok(Some(Beri::<M>(PerCpu::new(cx, |_| Ok(Default::default()))?))))
    }
}

impl<M: Kernel + Registers> ClassOps for Beri<M> {
    fn info(&self) -> ClassInfo {
        let caps = Caps::USER | Caps::SYSTEM | Caps::READ | Caps::WRITE;
        ClassInfo { class: Class::BERI, caps, width: 64, rows: ROWS as u32, shareable: false }
    }

    fn describe(&self) -> RowName {
        RowName::Numbered("MIPS-")
    }

    fn allocate(&self, _: &mut Sleepable, request: &Allocate, rows: u64) -> Result<(u32, Config)> {
        let index = request.event.wrapping_sub(EVENT_BERI_FIRST) as usize;
        let &(register, selector) = EVENTS.get(index).ok_or(Refusal::NoSuchEvent)?;
        if Caps::from_bits_retain(request.caps).rings() != Caps::USER | Caps::SYSTEM {
            return Err(Refusal::CannotCount);
        }
        // Cycles, instructions and the two kinds of TLB miss are narrower.
        let width = if register <= 6 && selector == 0 { 48 } else { 64 };
        let (selector, extra) = (selector.into(), register.into());
        Ok((first_row(rows)?, Config { selector, extra, width, ..Config::default() }))
    }

    fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>) {
        let stored = self.0.get(irq).and_then(|rows| rows.get(row as usize));
        stored.inspect(|stored| stored.set(config.copied()));
    }

    fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config> {
        self.0.get(irq)?.get(row as usize)?.get()
    }

    fn read(&self, irq: &IrqOff, row: u32) -> u64 {
        self.configuration(irq, row).and_then(|config| self.peek(irq, row, &config)).unwrap_or(0)
    }

    fn peek(&self, cpu: &Pinned, _: u32, config: &Config) -> Option<u64> {
        Some(M::rdhwr(cpu, config.extra as u32, config.selector as u32))
    }
}
