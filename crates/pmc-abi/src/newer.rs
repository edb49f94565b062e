//! What FreeBSD's main branch calls things that had another name here first.

use crate::op::{Allocate, ClassInfo};
use crate::{Class, ENERGY_DOMAINS, EVENT_ENERGY_FIRST, EVENT_RAPL_FIRST, Scope};

/// `PMC_CAP_DOMWIDE`, which tells stock's tools that one counter does for several CPUs.
const DOMAIN_WIDE: u32 = 1 << 13;

/// The same request, with our own numbers for its class and event.
#[must_use]
pub fn translate(request: Allocate) -> Allocate {
    let domain = request.event.wrapping_sub(EVENT_RAPL_FIRST);
    if request.class != Class::RAPL.0 || domain as usize >= ENERGY_DOMAINS {
        return request;
    }
    let (event, caps) = (EVENT_ENERGY_FIRST + domain, request.caps & !DOMAIN_WIDE);
    Allocate { class: Class::ENERGY.0, event, caps, ..request }
}

/// The entry that lists `class` under stock's number, if that differs. Stock's library offers only
/// the classes that are listed. The entry has no rows, so that the classes' rows still add up.
#[must_use]
pub fn alias(class: &ClassInfo) -> Option<ClassInfo> {
    let caps = reported_caps(Class(class.class), class.caps);
    let rapl = ClassInfo { class: Class::RAPL.0, caps, width: 64, rows: 0 };
    (Class(class.class) == Class::ENERGY).then_some(rapl)
}

/// What [`GETCAPS`](crate::op::GETCAPS) says of a counter of a class with these `caps`.
#[must_use]
pub fn reported_caps(class: Class, caps: u32) -> u32 {
    if class.scope() == Scope::Cpu { caps } else { caps | DOMAIN_WIDE }
}
