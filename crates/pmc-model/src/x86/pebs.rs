//! Precise samples: a counter that overflows arms an assist, and its next event writes a record to
//! the debug store, sets the counter to the store's reset value and may ask for an interrupt.

use super::X86;
use super::design::Generation;
use super::fields::{fixed, selector, status};
use crate::bits::{bit, low};
use crate::{Counter, Instruction, Memory, Ring, Violation};

/// Offsets in the debug store's management area.
const INDEX: u64 = 0x28;
const MAXIMUM: u64 = 0x30;
const THRESHOLD: u64 = 0x38;
const RESET_VALUES: u64 = 0x40;

/// The groups of an adaptive record that are modelled: memory information, and registers.
pub(super) const MEMORY_GROUP: u64 = 1 << 0;
pub(super) const REGISTER_GROUP: u64 = 1 << 1;

/// What every field holds that a profile has no use for.
const NOISE: u64 = 0x0BAD_0BAD_0BAD_0BAD;

/// The fields of a record that are not noise, each with its offset, and the record's size.
struct Layout([Option<(u64, u64)>; 6], u64);

impl X86 {
    pub(super) fn is_precise(&self, counter: Counter) -> bool {
        self.control.pebs_enable & self.design.precise_counters() & counter.global_bit() != 0
    }

    /// Whether the counter has overflowed, so that its next event is recorded.
    pub(super) fn is_armed(&self, counter: Counter) -> bool {
        self.armed & counter.global_bit() != 0
    }

    /// Counts `n` events on a precise counter. Returns whether the store asks for an interrupt.
    pub(super) fn add_precisely(
        &mut self,
        counter: Counter,
        mut n: u64,
        ring: Ring,
        at: &Instruction,
        memory: &mut dyn Memory,
    ) -> bool {
        let mut interrupt = false;
        while n > 0 {
            if self.is_armed(counter) {
                self.armed &= !counter.global_bit();
                interrupt |= self.assist(counter, ring, at, memory).unwrap_or_else(|| {
                    self.violation.get_or_insert(Violation::DebugStoreUnreachable(ring));
                    false
                });
                n = n.saturating_sub(1);
            } else {
                let step = n.min((!self.value(counter) & low(self.design.width)).saturating_add(1));
                if self.add(counter, step) {
                    self.armed |= counter.global_bit();
                    interrupt |= self.control.interrupts(counter);
                }
                n = n.saturating_sub(step);
            }
        }
        interrupt
    }

    /// Returns whether the threshold has been reached, or `None` if the store is out of reach.
    fn assist(
        &mut self,
        counter: Counter,
        ring: Ring,
        at: &Instruction,
        memory: &mut dyn Memory,
    ) -> Option<bool> {
        let area = self.control.debug_store;
        let mut field = |offset| memory.read(area.wrapping_add(offset), ring);
        let reset_index = match counter {
            Counter::Programmable(index) => index,
            Counter::Fixed(index) => {
                index.saturating_add(if self.design.has_version_6 { 32 } else { 8 })
            }
        };
        let reset = field(RESET_VALUES.wrapping_add(u64::from(reset_index) << 3))?;
        let (index, maximum, threshold) = (field(INDEX)?, field(MAXIMUM)?, field(THRESHOLD)?);

        let Layout(fields, size) = self.layout(counter, at);
        let end = index.wrapping_add(size);
        if end > maximum {
            self.violation.get_or_insert(Violation::DebugStoreFull);
            return Some(false);
        }
        for offset in (0..size >> 3).map(|word| word << 3) {
            let known = fields.iter().flatten().find(|field| field.0 == offset);
            memory.write(index.wrapping_add(offset), known.map_or(NOISE, |field| field.1), ring)?;
        }
        memory.write(area.wrapping_add(INDEX), end, ring)?;

        self.set_value(counter, reset);
        self.control.global_status &= !counter.global_bit();
        if end >= threshold {
            self.control.global_status |= status::BUFFER_OVERFLOW;
        }
        Some(end >= threshold)
    }

    fn layout(&self, counter: Counter, at: &Instruction) -> Layout {
        let generation = self.design.generation;
        let own = counter.global_bit();
        if !self.design.has_version_5() {
            // Before Skylake, a record has the whole status, and so names any counter that has overflowed.
            let (counters, size) = match generation {
                Generation::Nehalem => (self.control.global_status | own, 0xB0),
                Generation::Haswell => (self.control.global_status | own, 0xC0),
                _ => (own, 0xC8),
            };
            let fields = [
                (0x08, at.next),
                (0x40, at.fp),
                (0x48, at.sp),
                (0x90, counters),
                (0xB0, at.address),
            ];
            let [a, b, c, d, e] = fields.map(Some);
            return Layout([a, b, c, d, e, None], size);
        }
        let is_adaptive = match counter {
            Counter::Programmable(_) => self.control.local(counter) & selector::ADAPTIVE != 0,
            Counter::Fixed(index) => {
                self.control.fixed_control & fixed::place(index, fixed::ADAPTIVE) != 0
            }
        };
        let groups = if is_adaptive { self.control.pebs_groups } else { 0 };
        let registers: u64 = if groups & MEMORY_GROUP != 0 { 0x40 } else { 0x20 };
        let has_registers = groups & REGISTER_GROUP != 0;
        let size = registers.wrapping_add(if has_registers { 0x90 } else { 0 });
        let register =
            |offset, value| has_registers.then(|| (registers.wrapping_add(offset), value));
        let fields = [
            Some((0x00, size << 48 | groups)),
            Some((0x08, at.address)),
            Some((0x10, own)),
            register(0x08, at.next),
            register(0x30, at.sp),
            register(0x38, at.fp),
        ];
        Layout(fields, size)
    }

    /// Whether `counter`, as it is programmed, would ever write a record.
    pub(super) fn can_be_precise(&self, counter: Counter) -> bool {
        let Counter::Programmable(index) = counter else { return true };
        let local = self.control.local(counter);
        let [code, unit_mask, ..] = local.to_le_bytes();
        let is_plain =
            local & (selector::EVENT | selector::ANY_THREAD) & !selector::CODE_AND_UNIT_MASK == 0;
        let is_cycles =
            super::intel::meaning(self.design.generation, local) == 0x3C && code != 0x3C;
        // Before Ice Lake, load latency has an enable bit of its own.
        let has_latency = self.control.pebs_enable & bit(index) << 32 != 0;
        match (self.design.generation, code, unit_mask) {
            (Generation::GoldenCove, 0xC0, _) => index != 0,
            (Generation::GoldenCove, 0x2A | 0x2B, 0x01) if self.design.has_version_6 => index == 0,
            (Generation::IceLake, 0xC0, 0x01) => false,
            _ if self.design.has_version_5() => true,
            _ if !is_plain => is_cycles,
            (Generation::Nehalem, 0x0B, 0x10) | (_, 0xCD, 0x01) => has_latency,
            (_, 0xC0 | 0xC4 | 0xC5, 0x00) => false,
            (Generation::Nehalem, 0xC5, _) => unit_mask == 0x02,
            (Generation::Nehalem, ..) => {
                matches!(
                    code,
                    0x0B | 0x0C | 0x0F | 0xC0 | 0xC2 | 0xC4 | 0xC5 | 0xC7 | 0xC8 | 0xCB | 0xF7
                )
            }
            _ => matches!(code, 0xC0..=0xC2 | 0xC4..=0xC6 | 0xC8 | 0xC9 | 0xD0..=0xD4),
        }
    }
}
