//! `PERF_METRICS`, from Ice Lake on: how the slots on fixed counter 3 were spent, in 255ths.
//!
//! The register's shares hold for all slots since both were zeroed. So each read turns them into
//! slots, adds those to a sum for each row, and zeroes both. To the engine the sums are counters
//! like any other, which it keeps apart for each thread. Row 0 here has the slots themselves.

use core::cell::Cell;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::rules::Refusal;

use super::constraints::FIXED_SHIFT;
use super::cores::Core;
use crate::arch::x86::{Machine, msr};
use crate::class::Config;
use crate::support::PerCpu;
use crate::{IrqOff, Result, Sleepable};

/// The fixed counter of slots.
pub const SLOTS: u32 = 3;
/// In the global registers.
pub const METRICS: u64 = 1 << 48;
const SWITCHES: u64 = METRICS | 1 << (FIXED_SHIFT + SLOTS);
const ROWS_MAX: usize = 9;

#[derive(Default)]
struct Unit {
    rows: [(Cell<Option<Config>>, Cell<u64>); ROWS_MAX],
    running: Cell<u64>,
}

pub struct Shares<M: Machine> {
    units: PerCpu<M, Unit>,
    /// How many counters need fixed counter 3, and for what: their rings here, or 0 for its own row.
    /// They change under the driver's lock.
    users: AtomicU32,
    purpose: AtomicU32,
}

impl<M: Machine> Shares<M> {
    pub fn new(cx: &mut Sleepable) -> Result<Self> {
        let units = PerCpu::new(cx, |_| Ok(Unit::default()))?;
        Ok(Self { units, users: AtomicU32::new(0), purpose: AtomicU32::new(0) })
    }

    /// Adds a user of fixed counter 3, which can serve only one `purpose` at a time.
    pub fn claim(&self, purpose: u32) -> Result<()> {
        if self.users.load(Relaxed) != 0 && self.purpose.load(Relaxed) != purpose {
            return Err(Refusal::NoFreeRow);
        }
        self.purpose.store(purpose, Relaxed);
        self.users.fetch_add(1, Relaxed);
        Ok(())
    }

    pub fn release(&self) {
        self.users.fetch_sub(1, Relaxed);
    }

    /// The event of any row that has one here. All have the same rings.
    pub fn in_use(&self, irq: &IrqOff) -> Option<Config> {
        self.units.get(irq)?.rows.iter().find_map(|(config, _)| config.get())
    }

    pub fn config<'a>(&'a self, irq: &'a IrqOff, row: u32) -> Option<&'a Cell<Option<Config>>> {
        self.units.get(irq)?.rows.get(row as usize).map(|(config, _)| config)
    }

    #[inline(never)]
    pub fn read(&self, core: &Core<M>, irq: &IrqOff, row: u32) -> u64 {
        let Some(unit) = self.units.get(irq) else { return 0 };
        let (register, is_running) =
            (core.register(irq, FIXED_SHIFT + SLOTS), unit.running.get() != 0);
        if is_running {
            core.stop(irq, SWITCHES);
        }
        let slots = (register.read)();
        if slots != 0 {
            let shares = M::read_msr(irq, msr::PERF_METRICS).to_le_bytes();
            for ((_, sum), share) in unit.rows.iter().zip([u8::MAX].into_iter().chain(shares)) {
                sum.update(|sum| sum.wrapping_add((slots * u64::from(share) + 127) / 255));
            }
            core.write(irq, FIXED_SHIFT + SLOTS, 0);
            M::write_msr(irq, msr::PERF_METRICS, 0);
        }
        if is_running {
            core.start(irq, SWITCHES);
        }
        unit.rows.get(row as usize).map_or(0, |(_, sum)| sum.get())
    }

    #[inline(never)]
    pub fn switch(&self, core: &Core<M>, irq: &IrqOff, rows: u64, is_on: bool) {
        let Some(unit) = self.units.get(irq) else { return };
        unit.running.update(|running| if is_on { running | rows } else { running & !rows });
        if unit.running.get() != 0 { core.start(irq, SWITCHES) } else { core.stop(irq, SWITCHES) }
    }
}
