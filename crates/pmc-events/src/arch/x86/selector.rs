//! The fields of an event-select register, which Intel and AMD lay out alike.

pub(crate) const UNIT_MASK: u64 = 0xFF << 8;
pub(crate) const USER: u64 = 1 << 16;
pub(crate) const OS: u64 = 1 << 17;
pub(crate) const EDGE: u64 = 1 << 18;
pub(crate) const PIN_CONTROL: u64 = 1 << 19;
pub(crate) const ANY_THREAD: u64 = 1 << 21;
pub(crate) const ENABLE: u64 = 1 << 22;
pub(crate) const INVERT: u64 = 1 << 23;
pub(crate) const COUNTER_MASK: u64 = 0xFF << 24;
/// Bits 15:8 of a unit mask, which Intel added with Lion Cove.
pub(crate) const EXTENDED_UNIT_MASK: u64 = 0xFF << 40;

/// The most fixed counters that Intel's control register has room for.
pub(crate) const FIXED_MAX: u64 = 16;

/// Selects `event` with `unit_mask`. Only AMD's events have bits 11:8, and only Intel's unit masks
/// have bits 15:8.
pub(crate) const fn select(event: u64, unit_mask: u64) -> u64 {
    with_unit_mask(event & 0xFF | (event & 0xF00) << 24, unit_mask)
}

/// `selector` with both halves of `unit_mask`.
pub(crate) const fn with_unit_mask(selector: u64, unit_mask: u64) -> u64 {
    with(with(selector, UNIT_MASK, unit_mask), EXTENDED_UNIT_MASK, unit_mask >> 8)
}

/// The event that `selector` selects.
pub(crate) const fn event(selector: u64) -> u64 {
    selector & 0xFF | selector >> 24 & 0xF00
}

/// `selector` with `value` in `field`.
pub(crate) const fn with(selector: u64, field: u64, value: u64) -> u64 {
    selector & !field | value << field.trailing_zeros() & field
}
