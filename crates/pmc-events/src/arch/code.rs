//! The code in a request for a hardware event. The driver ignores it, and hands it back in listings
//! and logs, where it gives the event's name.

use crate::spec::key;

/// The top two bits say what the rest is: a hash of the name, or a raw event's numbers. FreeBSD's
/// own library sends a small index, which has neither.
const KIND: u32 = 0xC000_0000;
const OF_KERNEL: u32 = 0x4000_0000;
const NAMED: u32 = 0x8000_0000;
pub(super) const RAW: u32 = 0xC000_0000;

/// The code of the event called `name`: its FNV-1a hash. Logs keep codes, so this must not change.
pub(super) fn of(name: &str) -> u32 {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    NAMED | key(name).bytes().fold(0x811C_9DC5, step) & !KIND
}

/// The code of an event that Linux names, and no table.
pub(crate) fn of_kernel(name: &str) -> u32 {
    OF_KERNEL | of(name) & !KIND
}

pub(crate) fn is_of_kernel(code: u32) -> bool {
    code & KIND == OF_KERNEL
}

/// Whether [`of`] may have made `code`.
pub(super) fn is_named(code: u32) -> bool {
    code & KIND == NAMED
}

/// The one of `names` that has `code`. Should two share a hash, no name is better than the wrong one.
pub(super) fn find<'a>(code: u32, names: impl Iterator<Item = &'a String>) -> Option<String> {
    let mut names = names.filter(|name| of(name) == code);
    names.next().filter(|_| names.next().is_none()).cloned()
}
