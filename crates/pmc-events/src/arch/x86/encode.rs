//! Turns a table's entry, or a raw event, and its qualifiers into what an x86 class is asked for.

use pmc_abi::{Caps, Class, Flags, MdFields};

use super::table::{Encoding, Entry, Kinds, slots};
use crate::arch::code;
use crate::arch::x86::Model;
use crate::arch::x86::selector::{
    self, ANY_THREAD, COUNTER_MASK, EDGE, EXTENDED_UNIT_MASK, INVERT, PIN_CONTROL, UNIT_MASK,
};
use crate::spec::Spec;
use crate::{Error, Event};

/// The field of the selector that each qualifier but `umask` sets.
const FIELDS: [(&str, u64); 5] = [
    ("edge", EDGE),
    ("pc", PIN_CONTROL),
    ("anythread", ANY_THREAD),
    ("inv", INVERT),
    ("cmask", COUNTER_MASK),
];

/// What a programmable class must be able to do for a field that is not 0.
const NEEDS: [(u64, Caps); 4] = [
    (UNIT_MASK | EXTENDED_UNIT_MASK, Caps::QUALIFIER),
    (EDGE, Caps::EDGE),
    (INVERT, Caps::INVERT),
    (COUNTER_MASK, Caps::THRESHOLD),
];

/// The specifier of the raw event that has `code`, if it is a raw event's.
pub(crate) fn raw_name(code: u32) -> Option<String> {
    let (event, unit_mask) = (code >> 8 & 0xFFF, code >> 12 & 0xFF00 | code & 0xFF);
    (code & !0xFFF_FFFF == code::RAW).then(|| format!("event={event:#04x},umask={unit_mask:#04x}"))
}

/// The class that counts `encoding`.
pub(crate) fn class_of(cpu: Model, encoding: Encoding) -> Class {
    encoding.outside.unwrap_or(match selector::event(encoding.selector) {
        _ if cpu.id.is_amd() => Class::K8,
        0 => Class::IAF,
        _ => Class::IAP,
    })
}

/// The unit mask that `spec` gives, if it gives one.
fn unit_mask(cpu: Model, spec: &Spec) -> Result<Option<u64>, Error> {
    match (spec.get("umask"), cpu.last_unit_mask()) {
        (Some(given), last) if given > last => {
            Err(Error::Syntax(format!("\"umask\" needs a number from 0 to {last} on this CPU")))
        }
        (given, _) => Ok(given),
    }
}

/// The event that `spec` gives by its number, `event`.
pub(crate) fn raw(cpu: Model, event: u64, spec: &Spec) -> Result<Event, Error> {
    let unit_mask = unit_mask(cpu, spec)?.unwrap_or(0);
    if event > cpu.last_event() {
        return Err(Error::Syntax(format!(
            "\"event\" needs a number from 0 to {} on this CPU; give the unit mask as umask=N",
            cpu.last_event()
        )));
    }
    if cpu.id.is_intel() && event == 0 && !(1..=selector::FIXED_MAX).contains(&unit_mask) {
        return Err(Error::Syntax(
            "event 0 is a fixed counter; give its index plus one as umask=N".into(),
        ));
    }
    let code = code::RAW | (unit_mask >> 8 << 20 | event << 8 | unit_mask & 0xFF) as u32;
    let name = raw_name(code).unwrap_or_default();
    let mut entry = Entry::new(&name, "A raw event", selector::select(event, unit_mask));
    let outside = spec.hardware_name().0.filter(|&class| class == Class::UCP);
    entry.encoding.iter_mut().for_each(|encoding| encoding.outside = outside);
    encode(cpu, &entry, code, &spec.without(&["event", "umask"]))
}

/// The event of `entry`, as `spec` qualifies it.
pub(crate) fn named(cpu: Model, entry: &Entry, spec: &Spec) -> Result<Event, Error> {
    encode(cpu, entry, code::of(&entry.name), spec)
}

fn encode(cpu: Model, entry: &Entry, code: u32, spec: &Spec) -> Result<Event, Error> {
    let own = entry.encoding.clone()?;
    let fields = |encoding: Encoding| {
        let (selector, mut caps) = match encoding.outside {
            Some(class) => qualify_outside(class, encoding.selector, spec)?,
            None => qualify(cpu, class_of(cpu, encoding), encoding.selector, spec)?,
        };
        caps.set(Caps::PRECISE, encoding.is_precise_only || spec.get("precise").is_some());
        let Encoding { msr_value: auxiliary, counters, msr: auxiliary_msr, .. } = encoding;
        Ok((MdFields { config: selector, auxiliary, counters, auxiliary_msr }, caps))
    };
    let on = |encoding| {
        let (class, (own, mut caps)) = (class_of(cpu, encoding), fields(encoding)?);
        let (md, efficient) = match entry.kinds {
            Kinds::Alike => (own, None),
            Kinds::PerformanceOnly => (own, Some(MdFields::NONE)),
            Kinds::EfficiencyOnly => (MdFields::NONE, Some(own)),
            Kinds::Differ(efficient) => {
                let (efficient, more) = fields(efficient)?;
                caps |= more;
                (own, Some(efficient))
            }
        };
        Ok(Event {
            flags: Flags::EV_PMU,
            md,
            efficient,
            period: entry.period,
            ..Event::plain(class, &entry.name, code, &entry.description, caps)
        })
    };
    let class = class_of(cpu, own);
    let other = programmable_twin(cpu, own).filter(|_| class == Class::IAF).map(on);
    match (spec.hardware_name().0, other) {
        (None, Some(other)) => match on(own) {
            Ok(event) => Ok(Event { alternative: other.ok().map(Box::new), ..event }),
            Err(_) => other,
        },
        (Some(Class::IAP), Some(other)) => other,
        (Some(wanted), _) if wanted != class => Err(Error::Syntax(format!(
            "{} is an event of class {class}, not {wanted}; leave the class out",
            entry.name
        ))),
        _ => on(own),
    }
}

/// How a programmable counter counts what a fixed one does. Reference cycles have no twin:
/// event 0x013C ticks at the bus or crystal clock.
fn programmable_twin(cpu: Model, fixed: Encoding) -> Option<Encoding> {
    let event = match fixed.selector & !ANY_THREAD {
        0x0100 => 0xC0,
        0x0200 => 0x3C,
        other => slots::twin(cpu, other)?,
    };
    Some(Encoding { selector: event | fixed.selector & ANY_THREAD, ..Encoding::default() })
}

/// Does what [`qualify`] does for a unit outside the cores, which knows no rings.
fn qualify_outside(class: Class, selector: u64, spec: &Spec) -> Result<(u64, Caps), Error> {
    spec.allow_only(class, if class == Class::UCP { &["edge", "inv", "cmask"] } else { &[] })?;
    let given =
        FIELDS.into_iter().filter_map(|(qualifier, field)| Some((field, spec.get(qualifier)?)));
    Ok((
        given.fold(selector, |selector, (field, value)| selector::with(selector, field, value)),
        Caps::empty(),
    ))
}

/// Applies the qualifiers to `selector`, and says what the class then has to be able to do.
fn qualify(cpu: Model, class: Class, mut selector: u64, spec: &Spec) -> Result<(u64, Caps), Error> {
    let programmable = class != Class::IAF;
    let mut honoured = vec!["usr", "os"];
    if programmable {
        honoured.extend(["umask", "edge", "inv", "cmask"]);
        honoured.extend(cpu.has_pin_control().then_some("pc"));
    }
    honoured.extend(cpu.id.is_intel().then_some("precise"));
    honoured.extend(cpu.has_any_thread().then_some("anythread"));
    spec.allow_only(class, &honoured)?;

    if let Some(unit_mask) = unit_mask(cpu, spec)? {
        selector = selector::with_unit_mask(selector, unit_mask);
    }
    for (qualifier, field) in FIELDS {
        if let Some(value) = spec.get(qualifier) {
            selector = selector::with(selector, field, value);
        }
    }
    let mut caps = spec.rings();
    for (ring, bit) in [(Caps::USER, selector::USER), (Caps::SYSTEM, selector::OS)] {
        selector |= if caps.rings().contains(ring) { bit } else { 0 };
    }
    for (field, need) in NEEDS {
        caps.set(need, programmable && selector & field != 0);
    }
    Ok((selector, caps))
}
