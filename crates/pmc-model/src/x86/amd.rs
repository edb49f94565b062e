//! AMD's register map.

use super::access::{Msr, Role, index_in};
use super::design::{Design, Generation};
use super::fields::selector;
use crate::Counter;
use crate::bits::low;

const PERF_CNTR_GLOBAL_STATUS: u32 = 0xC000_0300;
const PERF_CNTR_GLOBAL_CTL: u32 = 0xC000_0301;
const PERF_CNTR_GLOBAL_STATUS_CLR: u32 = 0xC000_0302;
/// Four selectors. Where the pairs exist, these are other names for the first four.
const PERF_LEGACY_CTL0: u32 = 0xC001_0000;
/// Their four counters.
const PERF_LEGACY_CTR0: u32 = 0xC001_0004;
/// Six pairs of a selector and its counter.
const PERF_CTL0: u32 = 0xC001_0200;

pub(super) fn look_up(design: &Design, msr: u32) -> Option<Msr> {
    let has_pairs = design.generation != Generation::Family10;
    let selector = |index| {
        let fields = low(32) | selector::HIGH_CODE | selector::HOST_AND_GUEST;
        let reserved = selector::ANY_THREAD | if has_pairs { selector::PIN_CONTROL } else { 0 };
        Msr::writable(Role::Selector(index), fields & !reserved)
    };
    let value = |index| Msr::writable(Role::Value(Counter::Programmable(index)), low(design.width));

    if let Some(index) = index_in(msr, PERF_LEGACY_CTL0, 4) {
        return Some(selector(index));
    }
    if let Some(index) = index_in(msr, PERF_LEGACY_CTR0, 4) {
        return Some(value(index));
    }
    if let Some(offset) = index_in(msr, PERF_CTL0, design.programmable << 1).filter(|_| has_pairs) {
        return Some(if offset & 1 == 0 { selector(offset >> 1) } else { value(offset >> 1) });
    }
    match msr {
        _ if !design.has_global_control() => None,
        PERF_CNTR_GLOBAL_STATUS => Some(Msr::read_only(Role::GlobalStatus)),
        PERF_CNTR_GLOBAL_CTL => Some(Msr::writable(Role::GlobalControl, design.global_bits())),
        PERF_CNTR_GLOBAL_STATUS_CLR => Some(Msr::writable(Role::StatusReset, design.global_bits())),
        _ => None,
    }
}
