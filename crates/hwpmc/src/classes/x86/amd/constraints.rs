//! Which counters can count an event.

const ANY: u64 = u64::MAX;
const LOWER: u64 = 0b000_111;
const UPPER: u64 = 0b111_000;
const EVEN: u64 = 0b010_101;

fn code(selector: u64) -> u64 {
    selector >> 24 & 0xF00 | selector & 0xFF
}

/// A counter adds at most 15 events in a cycle. Zen can retire more floating-point operations than
/// that, so they need an even counter that is merged with the next.
pub fn needs_pair(family: u32, selector: u64) -> bool {
    family >= 0x17 && code(selector) == 0x003
}

/// The counters that are safe for an event. Where its unit mask matters, this has the stricter
/// rule.
pub fn counters(family: u32, selector: u64) -> u64 {
    match (code(selector), selector & 0xFF) {
        _ if needs_pair(family, selector) => EVEN,
        // The merge event would change the counter before it, which may be another owner's.
        (0xFFF, _) => 0,
        _ if family != 0x15 => ANY,
        (0x031, _) if (selector & 0xFF00).count_ones() > 1 => 0,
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
