//! AMD's built-in events: those behind the portable aliases, as each family encodes them.

use super::Entry;
use crate::arch::x86::Model;
use crate::arch::x86::selector::select;

/// A name, the event, the unit mask, and what it counts.
type BuiltIn = (&'static str, u64, u64, &'static str);

const EVERY_FAMILY: [BuiltIn; 4] = [
    ("ex_ret_instr", 0xC0, 0, "Instructions retired"),
    ("ls_not_halted_cyc", 0x76, 0, "Core cycles while not halted"),
    ("ex_ret_brn", 0xC2, 0, "Branches retired"),
    ("ex_ret_brn_misp", 0xC3, 0, "Mispredicted branches retired"),
];

const INTERRUPTS: &str = "Hardware interrupts taken";
const DATA_MISSES: &str = "Requests to the L2 cache after a miss in the L1 data cache";
const FETCH_MISSES: &str = "Instruction fetches that missed the L1 cache";
const L2_REQUESTS: &str = "Requests to the L2 cache";
const L2_MISSES: &str =
    "Requests for instructions or data that missed the L2 cache, without prefetches";

/// The events of `cpu` that need no table.
pub(super) fn portable(cpu: Model) -> Vec<Entry> {
    let (family, model) = (cpu.id.family, cpu.id.model);
    let interrupts = ("ls_int_taken", 0x2C, 0, INTERRUPTS);
    let fetch_misses = ("ic_tag_hit_miss.instruction_cache_miss", 0x18E, 0x18, FETCH_MISSES);
    // Family 1Ah's other models are Zen 6.
    let is_zen_5 = family == 0x1A && matches!(model, 0..=0x2F | 0x40..=0x4F | 0x60..=0x7F);
    let mut rows = EVERY_FAMILY.to_vec();
    if cpu.is_zen() {
        // Linux counts these two as cache-references and cache-misses on every Zen.
        rows.extend([
            ("l2_request_g1.all", 0x60, if is_zen_5 { 0xF7 } else { 0xFF }, L2_REQUESTS),
            ("l2_cache_req_stat.ic_dc_miss_in_l2", 0x64, 0x09, L2_MISSES),
        ]);
    }
    match family {
        // Before Zen. Family 15h counts data-cache misses only with a unit mask.
        ..0x17 => rows.extend([
            ("dc_miss", 0x41, u64::from(family == 0x15), "Misses in the L1 data cache"),
            ("ic_miss", 0x81, 0, FETCH_MISSES),
            ("fr_taken_hardware_interrupts", 0xCF, 0, INTERRUPTS),
        ]),
        // Zen and Hygon's Dhyana, then Zen 2, which added the interrupt event.
        0x17 | 0x18 => {
            rows.extend([
                ("l2_cache_accesses_from_dc_misses", 0x60, 0xC8, DATA_MISSES),
                ("l2_cache_accesses_from_ic_misses", 0x60, 0x10, FETCH_MISSES),
            ]);
            rows.extend((family == 0x17 && model >= 0x30).then_some(interrupts));
        }
        // Zen 3 and Zen 4.
        0x19 => rows.extend([
            ("l2_cache_accesses_from_dc_misses", 0x60, 0xE8, DATA_MISSES),
            fetch_misses,
            interrupts,
        ]),
        _ if is_zen_5 => {
            rows.extend([
                ("l2_request_g1.all_dc", 0x60, 0xE0, DATA_MISSES),
                fetch_misses,
                interrupts,
            ]);
        }
        // Unit masks move between generations, so a later family's come from its table.
        _ => {}
    }
    let entry = |(name, event, unit_mask, what)| Entry::new(name, what, select(event, unit_mask));
    rows.into_iter().map(entry).collect()
}
