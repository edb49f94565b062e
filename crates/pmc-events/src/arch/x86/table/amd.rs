//! AMD's built-in events: those behind the portable aliases, as each family encodes them.

use pmc_abi::Class;
use pmc_abi::pmu::Outside;

use super::{Encoding, Entry};
use crate::arch::x86::Model;
use crate::arch::x86::selector::select;
use crate::tables::fields::Fields;

/// A name, the event, the unit mask, and what it counts.
type BuiltIn = (&'static str, u64, u64, &'static str);

const EVERY_FAMILY: [BuiltIn; 4] = [
    ("ex_ret_instr", 0xC0, 0, "Instructions retired"),
    ("ls_not_halted_cyc", 0x76, 0, "Core cycles while not halted"),
    ("ex_ret_brn", 0xC2, 0, "Branches retired"),
    ("ex_ret_brn_misp", 0xC3, 0, "Mispredicted branches retired"),
];

/// Those of the first level of top-down.
const SLOTS: [BuiltIn; 5] = [
    (
        "de_no_dispatch_per_slot.no_ops_from_frontend",
        0x1A0,
        0x01,
        "Slots for which the front end had no operation",
    ),
    (
        "de_no_dispatch_per_slot.backend_stalls",
        0x1A0,
        0x1E,
        "Slots in which the back end took no operation",
    ),
    (
        "de_no_dispatch_per_slot.smt_contention",
        0x1A0,
        0x60,
        "Slots that went to the core's other thread",
    ),
    ("de_src_op_disp.all", 0xAA, 0x07, "Operations dispatched"),
    ("ex_ret_ops", 0xC1, 0, "Operations retired"),
];

const INTERRUPTS: &str = "Hardware interrupts taken";
const DATA_MISSES: &str = "Requests to the L2 cache after a miss in the L1 data cache";
const FETCH_MISSES: &str = "Instruction fetches that missed the L1 cache";
const L2_REQUESTS: &str = "Requests to the L2 cache";
const L2_MISSES: &str =
    "Requests for instructions or data that missed the L2 cache, without prefetches";

/// The events of `cpu` that need no table.
pub(super) fn portable(cpu: Model) -> Vec<Entry> {
    let (family, model, is_zen_5) = (cpu.id.family, cpu.id.model, cpu.is_zen_5());
    let interrupts = ("ls_int_taken", 0x2C, 0, INTERRUPTS);
    let fetch_misses = ("ic_tag_hit_miss.instruction_cache_miss", 0x18E, 0x18, FETCH_MISSES);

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
    if cpu.is_zen_4() || is_zen_5 {
        rows.extend(SLOTS);
    }
    let entry = |(name, event, unit_mask, what)| Entry::new(name, what, select(event, unit_mask));
    rows.into_iter().map(entry).collect()
}

/// The encoding of a table's event of the L3 cache or the data fabric.
pub(super) fn outside(cpu: Model, unit: Outside, fields: &Fields) -> Result<Encoding, String> {
    let (event, mask) = (fields.number("EventCode", 0x3FFF)?, fields.number("UMask", 0xFFF)?);
    let more = match unit {
        Outside::Cache => Outside::whole_cache(cpu.id.family) | fields.number("SliceId", 7)? << 48,
        Outside::Fabric if cpu.is_zen_4() || cpu.id.family > 0x19 => {
            event >> 8 << 32 | mask >> 8 << 24
        }
        Outside::Fabric => (event >> 8 & 0xF) << 32 | event >> 12 << 59,
    };
    let selector = event & 0xFF | (mask & 0xFF) << 8 | more;
    Ok(Encoding {
        selector,
        msr_value: unit as u64,
        outside: Some(Class::K8),
        ..Encoding::default()
    })
}
