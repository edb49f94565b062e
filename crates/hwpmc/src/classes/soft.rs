//! Software events: points in the kernel, counted in memory as a PMU would count them.

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, members, row_bit};
use pmc_abi::{Caps, Class, EVENT_SOFT_COUNT, EVENT_SOFT_FIRST, NAME_MAX, SOFT_ROWS};

use crate::class::{ClassInfo, ClassOps, Config, Exposure, Hit, RowName, Unfinished, first_row};
use crate::support::PerCpu;
use crate::{IrqOff, Kernel, Pinned, Result, Ring, Sleepable};

const CAPS: Caps =
    Caps::READ.union(Caps::WRITE).union(Caps::INTERRUPT).union(Caps::USER).union(Caps::SYSTEM);

/// A selector is the event's code, and `extra` has the rings to count in.
#[derive(Default)]
struct Row {
    selector: Cell<u64>,
    /// None while the row has no event.
    rings: Cell<u64>,
    is_clock: Cell<bool>,
    /// An NMI may read it.
    value: AtomicU64,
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
    #[inline(never)]
    pub fn probe(cx: &mut Sleepable) -> Result<Option<Self>> {
        Ok(Some(Self(PerCpu::new(cx, |_| Ok(Unit::default()))?)))
    }

    #[inline]
    fn with_row<R: Default>(&self, irq: &IrqOff, row: u32, work: impl FnOnce(&Row) -> R) -> R {
        // The engine passes no other row. The remainder only saves a check.
        let row = (row % SOFT_ROWS) as usize;
        self.0.with(irq, |unit| unit.rows.get(row).map(work).unwrap_or_default())
    }
}

impl<K: Kernel> ClassOps for Soft<K> {
    fn info(&self) -> ClassInfo {
        ClassInfo { class: Class::SOFT, caps: CAPS, width: 64, rows: SOFT_ROWS, shareable: false }
    }

    fn describe(&self) -> RowName {
        RowName::Numbered("SOFT")
    }

    // The kernel's hook for the event is turned on here rather than in `start`, because it takes a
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
            ..Config::default()
        };
        Ok((row, config))
    }

    fn release(&self, cx: &mut Sleepable, _: u32, config: &Config) {
        K::soft_event_close(cx, config.selector as u32);
    }

    fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>) {
        self.with_row(irq, row, |row| {
            row.rings.set(config.map_or(0, |config| config.extra));
            if let Some(config) = config {
                row.selector.set(config.selector);
                row.is_clock.set(config.is_clock);
            }
        });
    }

    fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config> {
        self.with_row(irq, row, |row| {
            let (selector, extra) = (row.selector.get(), row.rings.get());
            let (width, is_clock) = (64, row.is_clock.get());
            let config = Config { selector, extra, width, is_clock, ..Config::default() };
            (extra != 0).then_some(config)
        })
    }

    fn read(&self, irq: &IrqOff, row: u32) -> u64 {
        self.with_row(irq, row, |row| row.value.load(Relaxed))
    }

    fn peek(&self, cpu: &Pinned, row: u32, _: &Config) -> Option<u64> {
        // SAFETY: a row's value is atomic.
        Some(unsafe { self.0.atomics(cpu) }?.rows.get(row as usize)?.value.load(Relaxed))
    }

    fn write(&self, irq: &IrqOff, row: u32, value: u64) {
        self.with_row(irq, row, |row| row.value.store(value, Relaxed));
    }

    fn start(&self, irq: &IrqOff, rows: u64) {
        self.0.with(irq, |unit| unit.started.update(|started| started | rows));
    }

    fn stop(&self, irq: &IrqOff, rows: u64) {
        self.0.with(irq, |unit| unit.started.update(|started| started & !rows));
    }

    fn arm(&self, irq: &IrqOff, row: u32, first: u64, period: u64) {
        self.with_row(irq, row, |row| {
            row.left.set(first);
            row.period.set(period);
        });
    }

    fn disarm(&self, irq: &IrqOff, row: u32) -> Unfinished {
        self.with_row(irq, row, |row| {
            row.period.set(0);
            Unfinished { left: row.left.get(), ..Unfinished::default() }
        })
    }

    fn dynamic_events(&self) -> Option<Range<u32>> {
        Some(EVENT_SOFT_FIRST..EVENT_SOFT_FIRST + EVENT_SOFT_COUNT)
    }

    fn event_name(&self, cx: &mut Sleepable, event: u32) -> Option<[u8; NAME_MAX]> {
        K::soft_event_name(cx, event)
    }

    fn exposure(&self, _: u32) -> Exposure {
        Exposure::Software
    }

    fn software_event(&self, irq: &IrqOff, code: u32, ring: Ring) -> Option<Hit> {
        let unit = self.0.get(irq)?;
        let ring = u64::from(if ring == Ring::User { Caps::USER } else { Caps::SYSTEM }.bits());
        let selects = |row: &&Row| row.selector.get() == code.into() && row.rings.get() & ring != 0;
        let mut hit = Hit::default();
        for number in members(unit.started.get()) {
            let Some(row) = unit.rows.get(number as usize).filter(selects) else { continue };
            row.value.store(row.value.load(Relaxed).wrapping_add(1), Relaxed);
            hit.counted |= row_bit(number);
            if row.period.get() != 0 && row.left.replace(row.left.get().wrapping_sub(1)) <= 1 {
                row.left.set(row.period.get());
                hit.due |= row_bit(number);
            }
        }
        Some(hit)
    }
}
