//! Counters outside the cores. All CPUs of a domain reach the same registers, and the engine sees to
//! it that only one of them uses each. They count, and raise no interrupt.

use core::cell::Cell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::rules::{Refusal, members, row_bit};

use super::selector::{is_writable, writable_bits};
use crate::arch::x86::{Machine, Msr};
use crate::class::{Config, first_row};
use crate::support::{PerCpu, active_cpus, on_cpus};
use crate::{IrqOff, Result, Sleepable};

pub const WIDTH: u32 = 48;
pub const ROWS_MAX: usize = 16;

/// Where a bank's registers are, and what they take.
#[derive(Clone, Copy)]
pub struct Layout {
    pub rows: u32,
    /// A row's selector and counter.
    pub msrs: fn(u32) -> (Msr, Msr),
    pub enable: u64,
    /// The other bits that a selector may have.
    pub fields: u64,
    /// A number that only the CPUs of this CPU's domain share.
    pub domain: fn(&IrqOff) -> u32,
}

#[derive(Default)]
struct Row {
    config: Cell<Option<Config>>,
    /// The selector as it was at load.
    saved: Cell<u64>,
}

pub struct Bank<M: Machine> {
    layout: Layout,
    domains: PerCpu<M, AtomicU32>,
    /// The rows that firmware was using in each CPU's domain.
    firmwares: PerCpu<M, AtomicU32>,
    rows: PerCpu<M, [Row; ROWS_MAX]>,
}

impl<M: Machine> Bank<M> {
    /// A hypervisor's registers fault, or keep no bit.
    #[inline(never)]
    pub fn probe(cx: &mut Sleepable, mut layout: Layout) -> Result<Option<Self>> {
        let found = M::irq_off(cx, |irq| {
            let mut idle = None;
            for (selector, counter) in (0..layout.rows).map(layout.msrs) {
                M::try_read_msr(irq, counter)?;
                if M::try_read_msr(irq, selector)? & layout.enable == 0 {
                    idle = Some(is_writable::<M>(irq, selector).then_some(selector)?);
                }
            }
            let bits = writable_bits::<M>(irq, idle?, layout.fields | layout.enable);
            (bits & layout.enable != 0).then_some(bits & !layout.enable)
        });
        let Some(fields) = found else { return Ok(None) };
        layout.fields = fields;
        let zeros = |cx: &mut Sleepable| PerCpu::<M, _>::new(cx, |_| Ok(AtomicU32::new(0)));
        let (domains, firmwares) = (zeros(cx)?, zeros(cx)?);
        // After a suspend, a CPU that wakes late would take its neighbour's counters for firmware's.
        on_cpus::<M>(cx, &active_cpus::<M>(), &|irq| {
            let is_on = |&row: &u32| M::read_msr(irq, (layout.msrs)(row).0) & layout.enable != 0;
            let used = (0..layout.rows).filter(is_on).fold(0, |set, row| set | row_bit(row));
            domains.get(irq).inspect(|it| it.store((layout.domain)(irq), Relaxed));
            firmwares.get(irq).inspect(|it| it.store(used as u32, Relaxed));
        });
        Ok(Some(Self {
            layout,
            domains,
            firmwares,
            rows: PerCpu::new(cx, |_| Ok(Default::default()))?,
        }))
    }

    pub fn rows(&self) -> u32 {
        self.layout.rows
    }

    pub fn reserved(&self, irq: &IrqOff) -> u64 {
        self.firmwares.get(irq).map_or(u64::MAX, |rows| rows.load(Relaxed).into())
    }

    pub fn is_common_to(&self, cpus: [u32; 2]) -> bool {
        let [one, other] = cpus.map(|cpu| self.domains.of(cpu).map(|it| it.load(Relaxed)));
        one == other
    }

    pub fn allocate(&self, selector: u64, rows: u64) -> Result<(u32, Config)> {
        if selector & !(self.layout.fields | self.layout.enable) != 0 {
            return Err(Refusal::CannotCount);
        }
        let config =
            Config { selector: selector | self.layout.enable, width: WIDTH, ..Config::default() };
        Ok((first_row(rows & (row_bit(self.rows()) - 1))?, config))
    }

    fn row<'a>(&'a self, irq: &'a IrqOff, row: u32) -> Option<&'a Row> {
        self.rows.get(irq)?.get(row as usize)
    }

    /// The registers of a row, with its selector, unless it must leave them to another CPU.
    fn in_use(&self, irq: &IrqOff, row: u32) -> Option<(Msr, Msr, u64)> {
        let config = self.configuration(irq, row).filter(|it| *it != Config::SILENT)?;
        let (selector, counter) = (self.layout.msrs)(row);
        Some((selector, counter, config.selector))
    }

    pub fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>) {
        self.row(irq, row).inspect(|row| row.config.set(config.copied()));
    }

    pub fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config> {
        self.row(irq, row)?.config.get()
    }

    pub fn read(&self, irq: &IrqOff, row: u32) -> u64 {
        self.in_use(irq, row).map_or(0, |(_, counter, _)| M::read_msr(irq, counter))
    }

    pub fn start(&self, irq: &IrqOff, rows: u64) {
        for row in members(rows) {
            if let Some((msr, _, selector)) = self.in_use(irq, row) {
                self.row(irq, row).inspect(|row| row.saved.set(M::read_msr(irq, msr)));
                M::write_msr(irq, msr, selector);
            }
        }
    }

    /// Each selector is put back at once, so an unload has nothing to restore.
    pub fn stop(&self, irq: &IrqOff, rows: u64) {
        for row in members(rows) {
            if let Some(((msr, ..), row)) = self.in_use(irq, row).zip(self.row(irq, row)) {
                M::write_msr(irq, msr, row.saved.get());
            }
        }
    }
}
