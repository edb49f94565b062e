//! The checks that depend on what an x86's event-select register means.

use crate::Class;
use crate::op::Allocate;

/// Whether a request would count others' work too: the core's other thread on Intel, or on AMD
/// everything behind the northbridge.
#[must_use]
pub fn reveals_others(request: &Allocate) -> bool {
    const ANY_THREAD: u64 = 1 << 21;
    let selector = request.md.config;
    match Class(request.class) {
        Class::IAP | Class::IAF => selector & ANY_THREAD != 0,
        Class::K8 => selector & 0xFF >= 0xE0,
        _ => false,
    }
}
