//! Software events: points in the kernel, counted in memory as a PMU would count them.

use core::cell::Cell;

use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, members, row_bit};
use pmc_abi::{Caps, Class, NAME_MAX, SOFT_ROWS};

use super::ops::first_row;
use super::{ClassInfo, ClassOps, Config, Exposure, Hit, RowName, Unfinished};
use crate::support::PerCpu;
use crate::{IrqOff, Kernel, Result, Ring, Sleepable};

const CAPS: Caps =
    Caps::READ.union(Caps::WRITE).union(Caps::INTERRUPT).union(Caps::USER).union(Caps::SYSTEM);

/// The selector is the event's code, and `extra` has the rings to count in.
#[derive(Default)]
struct Row {
    config: Cell<Option<Config>>,
    value: Cell<u64>,
    /// 0 unless it samples.
    period: Cell<u64>,
    /// The events until its next sample.
    left: Cell<u64>,
}

#[derive(Default)]
struct Unit {
    started: Cell<u64>,
    rows: [Row; SOFT_ROWS as usize],
}

pub(super) struct Soft<K: Kernel>(PerCpu<K, Unit>);

impl<K: Kernel> Soft<K> {
    pub fn probe(cx: &mut Sleepable) -> Result<Option<Self>> {
        Ok(Some(Self(PerCpu::new(cx, |_| Ok(Unit::default()))?)))
    }

    fn row<'a>(&'a self, irq: &'a IrqOff, row: u32) -> Option<&'a Row> {
        self.0.get(irq)?.rows.get(row as usize)
    }
}

impl<K: Kernel> ClassOps for Soft<K> {
    fn info(&self) -> ClassInfo {
        ClassInfo { class: Class::SOFT, caps: CAPS, width: 64, rows: SOFT_ROWS, shareable: false }
    }

    fn describe(&self) -> RowName {
        RowName::Numbered("SOFT")
    }

    // The kernel's gate for the event opens here rather than in `start`, because it takes a
    // global lock.
    fn allocate(&self, cx: &mut Sleepable, request: &Allocate, rows: u64) -> Result<(u32, Config)> {
        let name = K::soft_event_name(cx, request.event).ok_or(Refusal::NoSuchEvent)?;
        let row = first_row(rows)?;
        if !K::soft_event_open(cx, request.event) {
            return Err(Refusal::NoSuchEvent);
        }
        let config = Config {
            selector: request.event.into(),
            extra: Caps::from_bits_retain(request.caps).rings().bits().into(),
            width: 64,
            is_clock: name.starts_with(b"CLOCK."),
        };
        Ok((row, config))
    }

    fn release(&self, cx: &mut Sleepable, config: &Config) {
        K::soft_event_close(cx, config.selector as u32);
    }

    fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>) {
        if let Some(row) = self.row(irq, row) {
            row.config.set(config.copied());
        }
    }

    fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config> {
        self.row(irq, row)?.config.get()
    }

    fn read(&self, irq: &IrqOff, row: u32) -> u64 {
        self.row(irq, row).map_or(0, |row| row.value.get())
    }

    fn write(&self, irq: &IrqOff, row: u32, value: u64) {
        if let Some(row) = self.row(irq, row) {
            row.value.set(value);
        }
    }

    fn start(&self, irq: &IrqOff, rows: u64) {
        if let Some(unit) = self.0.get(irq) {
            unit.started.update(|started| started | rows);
        }
    }

    fn stop(&self, irq: &IrqOff, rows: u64) {
        if let Some(unit) = self.0.get(irq) {
            unit.started.update(|started| started & !rows);
        }
    }

    fn arm(&self, irq: &IrqOff, row: u32, first: u64, period: u64) {
        if let Some(row) = self.row(irq, row) {
            row.left.set(first);
            row.period.set(period);
        }
    }

    fn disarm(&self, irq: &IrqOff, row: u32) -> Unfinished {
        let row = self.row(irq, row).inspect(|row| row.period.set(0));
        Unfinished { left: row.map_or(0, |row| row.left.get()), ..Unfinished::default() }
    }

    fn event_name(&self, cx: &mut Sleepable, config: &Config) -> Option<[u8; NAME_MAX]> {
        K::soft_event_name(cx, config.selector as u32)
    }

    fn exposure(&self, _: u32) -> Exposure {
        Exposure::Software
    }

    fn software_event(&self, irq: &IrqOff, code: u32, ring: Ring) -> Option<Hit> {
        let unit = self.0.get(irq)?;
        let ring = u64::from(if ring == Ring::User { Caps::USER } else { Caps::SYSTEM }.bits());
        let selects = |config: Config| config.selector == code.into() && config.extra & ring != 0;
        let mut hit = Hit::default();
        for number in members(unit.started.get()) {
            let Some(row) =
                unit.rows.get(number as usize).filter(|row| row.config.get().is_some_and(selects))
            else {
                continue;
            };
            row.value.update(|value| value.wrapping_add(1));
            hit.counted |= row_bit(number);
            if row.period.get() != 0 && row.left.replace(row.left.get().wrapping_sub(1)) <= 1 {
                row.left.set(row.period.get());
                hit.due |= row_bit(number);
            }
        }
        Some(hit)
    }
}
