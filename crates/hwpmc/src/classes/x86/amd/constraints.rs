//! Which counters can count an event. Only on family 0x15 does that depend on the event's unit.

const ANY: u64 = u64::MAX;
const LOWER: u64 = 0b000_111;
const UPPER: u64 = 0b111_000;

/// The counters that are safe for an event. Where its unit mask matters, this has the stricter
/// rule.
pub fn counters(family: u32, selector: u64) -> u64 {
    let code = selector >> 24 & 0xF00 | selector & 0xFF;
    if family != 0x15 {
        // Zen's floating-point operations overrun one counter, and need two that are merged.
        return if family >= 0x17 && code == 0x003 { 0 } else { ANY };
    }
    match (code, code & 0xFF) {
        (0x000 | 0x003 | 0x004 | 0x00B | 0x00D | 0x02D, _) => 0b1000,
        (0x02E, _) => 0b1001,
        (0x08F | 0x187 | 0x188, _) => 0b0001,
        (0x0DB..=0x0DF | 0x1D6 | 0x1D8, _) => ANY,
        (0x023 | 0x031 | 0x043 | 0x045 | 0x046 | 0x054 | 0x055, _) => LOWER,
        // Floating point.
        (0x1C0, _) | (_, ..0x20) => UPPER,
        // Loads, stores, the data cache and retirement.
        (_, 0x20..0x60 | 0xC0..0xD0) => ANY,
        // The second-level cache, fetch and dispatch.
        (_, 0x60..0xA0 | 0xD0..0xE0) => LOWER,
        // The northbridge has counters of its own.
        _ => 0,
    }
}
