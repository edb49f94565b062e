//! BERI's statistics counters, which run freely and can only be read.

use crate::Ring;
use crate::bits::{initial_value, low};

const CYCLE: u64 = 0x200;
const INST: u64 = 0x400;
const INST_USER: u64 = 0x401;
const INST_KERNEL: u64 = 0x402;
const ITLB_MISS: u64 = 0x500;
const DTLB_MISS: u64 = 0x600;

/// Write and read hits and misses, and evictions.
const CACHE: &[u8] = &[0, 1, 2, 3, 6];
/// The same, and writes and reads that set a tag.
const TAGGED_CACHE: &[u8] = &[0, 1, 2, 3, 6, 8, 9];
/// Requests and responses on a cache's master port.
const MASTER: &[u8] = &[0, 1, 2, 3, 4, 5];

/// Each hardware register, with its selectors.
const REGISTERS: [(u8, &[u8]); 11] = [
    (2, &[0]),
    (4, &[0, 1, 2, 3, 4]),
    (5, &[0]),
    (6, &[0]),
    (8, CACHE),
    (9, TAGGED_CACHE),
    (10, TAGGED_CACHE),
    (11, &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]),
    (12, CACHE),
    (13, MASTER),
    (14, MASTER),
];

/// Every event, as `register << 8 | selector`, in the order of [`Beri::values`].
fn events() -> impl Iterator<Item = u64> {
    REGISTERS.iter().flat_map(|&(register, selectors)| {
        selectors.iter().map(move |&selector| u64::from(register) << 8 | u64::from(selector))
    })
}

fn value_mask(event: u64) -> u64 {
    low(if matches!(event, CYCLE | INST | ITLB_MISS | DTLB_MISS) { 48 } else { 64 })
}

#[derive(Clone, Debug)]
pub(crate) struct Beri {
    pub(crate) values: [u64; 56],
}

impl Beri {
    pub(crate) fn new(cpu: u32) -> Beri {
        Beri { values: core::array::from_fn(|index| initial_value(cpu, index as u32)) }
    }

    pub(crate) fn read(&self, register: u32, selector: u32) -> Option<u64> {
        let wanted = u64::from(register) << 8 | u64::from(u8::try_from(selector).ok()?);
        events().zip(&self.values).find(|&(event, _)| event == wanted).map(|(_, &value)| value)
    }

    pub(crate) fn cause(&mut self, event: u64, ring: Ring, n: u64) {
        self.add(event, n);
        if event == INST {
            self.add(if ring == Ring::User { INST_USER } else { INST_KERNEL }, n);
        }
    }

    pub(crate) fn run(&mut self, cycles: u64) {
        self.add(CYCLE, cycles);
    }

    pub(crate) fn set_near_wrap(&mut self, headroom: u64) {
        for (event, value) in events().zip(&mut self.values) {
            *value = headroom.wrapping_neg() & value_mask(event);
        }
    }

    fn add(&mut self, event: u64, n: u64) {
        if let Some((_, value)) = events().zip(&mut self.values).find(|&(e, _)| e == event) {
            *value = value.wrapping_add(n) & value_mask(event);
        }
    }
}
