//! The checks that depend on what an x86's event-select register means.

use crate::op::Allocate;
use crate::pmu::Outside;
use crate::{Class, MdFields};

/// Whether a request would count others' work too: the core's other thread on Intel, or on AMD
/// everything behind the northbridge.
#[must_use]
pub fn reveals_others(request: &Allocate) -> bool {
    const ANY_THREAD: u64 = 1 << 21;
    let selector = request.md.config;
    match Class(request.class) {
        Class::IAP | Class::IAF => selector & ANY_THREAD != 0,
        Class::K8 => selector & 0xFF >= 0xE0 && !is_shared(Class::K8, &request.md),
        _ => false,
    }
}

/// Whether an event is counted outside the cores, on a counter that several CPUs share.
#[must_use]
pub fn is_shared(class: Class, md: &MdFields) -> bool {
    class == Class::K8 && Outside::of(md).is_some() || matches!(class, Class::UCP | Class::UCF)
}
