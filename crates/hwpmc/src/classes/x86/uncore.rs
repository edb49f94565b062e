//! The uncore of Nehalem and Westmere: eight programmable counters (UCP) and one for its clock (UCF).

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::op::Allocate;
use pmc_abi::rules::Refusal;
use pmc_abi::{Caps, Class, Flags};

use super::bank::{Bank, Layout, WIDTH};
use super::selector::{CAPS, COMMON, ENABLE, KERNEL, USER, writable_bits};
use crate::arch::Arch;
use crate::arch::x86::{Amd64, Machine, msr};
use crate::class::{ClassInfo, ClassOps, Config, RowName};
use crate::support::{PerCpu, active_cpus, on_cpus};
use crate::{IrqOff, Result, Sleepable};

/// The models of family 6. The EX parts and all later ones have other registers.
const MODELS: [u32; 5] = [0x1A, 0x1E, 0x1F, 0x25, 0x2C];

/// The bits of the global control register that let in the counters of both classes.
const SWITCHES: u64 = 1 << 32 | 0xFF;

pub(super) struct Uncore<M: Machine> {
    class: Class,
    bank: Bank<M>,
    /// The global control register of each CPU's package, as it was at load.
    saved: PerCpu<M, AtomicU64>,
}

impl<M: Machine> Uncore<M> {
    #[inline(never)]
    pub fn probe(cx: &mut Sleepable, class: Class) -> Result<Option<Self>> {
        let programmable = Layout {
            rows: 8,
            msrs: |row| (msr::UNCORE_SELECTORS + row, msr::UNCORE_COUNTERS + row),
            enable: ENABLE,
            fields: COMMON & !(USER | KERNEL),
            domain: <Amd64 as Arch<M>>::package_id,
        };
        let msrs = |_| (msr::UNCORE_FIXED_CONTROL, msr::UNCORE_FIXED_COUNTER);
        let fixed = Layout { rows: 1, msrs, enable: 1, fields: 0, ..programmable };
        let layout = if class == Class::UCP { programmable } else { fixed };
        let is_there = M::irq_off(cx, |irq| {
            let id = M::x86(irq).id;
            id.is_intel()
                && id.family == 6
                && MODELS.contains(&id.model)
                && writable_bits::<M>(irq, msr::UNCORE_CONTROL, SWITCHES) == SWITCHES
        });
        let Some(bank) = is_there.then(|| Bank::probe(cx, layout)).transpose()?.flatten() else {
            return Ok(None);
        };
        let saved = PerCpu::new(cx, |_| Ok(AtomicU64::new(0)))?;
        on_cpus::<M>(cx, &active_cpus::<M>(), &|irq| {
            saved.get(irq).inspect(|it: &&AtomicU64| {
                it.store(M::read_msr(irq, msr::UNCORE_CONTROL), Relaxed)
            });
        });
        Ok(Some(Self { class, bank, saved }))
    }

    /// The CPUs of a package do this at once, so none goes by what it reads.
    fn set_global(&self, irq: &IrqOff, more: u64) {
        self.saved
            .get(irq)
            .inspect(|saved| M::write_msr(irq, msr::UNCORE_CONTROL, saved.load(Relaxed) | more));
    }
}

impl<M: Machine> ClassOps for Uncore<M> {
    fn info(&self) -> ClassInfo {
        ClassInfo {
            class: self.class,
            caps: CAPS - Caps::INTERRUPT,
            width: WIDTH,
            rows: self.bank.rows(),
            shareable: false,
        }
    }

    fn describe(&self) -> RowName {
        RowName::Numbered(if self.class == Class::UCP { "UCP-" } else { "UCF-" })
    }

    fn cpu_init(&self, irq: &IrqOff) -> u64 {
        self.set_global(irq, SWITCHES);
        self.bank.reserved(irq)
    }

    fn cpu_fini(&self, irq: &IrqOff) {
        self.set_global(irq, 0);
    }

    fn allocate(&self, _: &mut Sleepable, request: &Allocate, rows: u64) -> Result<(u32, Config)> {
        let is_of_all_rings =
            Caps::from_bits_retain(request.caps).rings() == Caps::USER | Caps::SYSTEM;
        if request.flags & Flags::EV_PMU.bits() == 0 || !is_of_all_rings {
            return Err(Refusal::CannotCount);
        }
        // Stock's library sets the bits that are the rings in a core's selector.
        let selector =
            if self.class == Class::UCP { request.md.config & !(USER | KERNEL) } else { 0 };
        self.bank.allocate(selector, rows)
    }

    fn is_common_to(&self, _: u32, cpus: [u32; 2]) -> bool {
        self.bank.is_common_to(cpus)
    }

    fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>) {
        self.bank.configure(irq, row, config);
    }

    fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config> {
        self.bank.configuration(irq, row)
    }

    fn read(&self, irq: &IrqOff, row: u32) -> u64 {
        self.bank.read(irq, row)
    }

    fn start(&self, irq: &IrqOff, rows: u64) {
        self.bank.start(irq, rows);
    }

    fn stop(&self, irq: &IrqOff, rows: u64) {
        self.bank.stop(irq, rows);
    }
}
