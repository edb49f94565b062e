//! The `pmc_pmu_` functions, which look into the vendors' event tables.

use std::ffi::{CString, c_char, c_int};

use libpmc::{Caps, Class, Flags, Raw};
use pmc_abi::op::Allocate;
use pmc_events::{Catalog, Cpu, Event};

use crate::call::{self, Failure, Result, Text, given, or};
use crate::state::names;

const DEFAULT_PERIOD: u64 = 65536;
/// In an x86's event-select register: interrupt on overflow.
const INTERRUPT: u64 = 1 << 20;
const SIGN: u32 = 1 << 31;

/// Calls `look` on the tables of the CPU that is named, or else of this machine's.
fn with_tables<T>(cpu_id: Option<String>, look: impl FnOnce(&Catalog, Cpu) -> T) -> Result<T> {
    let mut names = names()?;
    let cpu = match cpu_id {
        Some(id) => id.parse().map_err(Failure::invalid)?,
        None => Raw(names.pmc()?).cpu().ok_or_else(|| no_event("this CPU has no table"))?,
    };
    Ok(look(names.catalogs.entry(cpu.to_string()).or_insert_with(|| Catalog::for_cpu(cpu)), cpu))
}

fn no_event(reason: impl ToString) -> Failure {
    Failure::new(libc::ENOENT, reason)
}

fn resolve(cpu_id: Option<String>, specifier: &str) -> Result<Event> {
    let event = with_tables(cpu_id, |tables, _| tables.resolve(specifier))?.map_err(no_event)?;
    Some(event).filter(|event| event.class != Class::TSC).ok_or_else(|| no_event("not in a table"))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_pmu_enabled() -> c_int {
    or(0, || {
        let mut names = names()?;
        let mut classes = names.pmc()?.machine().classes.iter();
        Ok(classes.any(|info| info.class.is_hardware()).into())
    })
}

/// Prints each event whose name contains `part`, through C's buffer for standard output.
fn print(part: &Text, form: fn(&Event) -> String) {
    or((), || {
        let part = part.get().unwrap_or_default();
        let text: String = with_tables(None, |tables, cpu| {
            let listed = cpu.classes().into_iter().flat_map(|class| tables.list(class));
            let wanted = listed.filter(|event| Catalog::name_contains(&event.name, &part));
            wanted.filter_map(|event| Some(form(&tables.resolve(&event.name).ok()?))).collect()
        })?;
        let text = CString::new(text).map_err(Failure::invalid)?;
        // SAFETY: the format takes one string.
        unsafe { libc::printf(c"%s".as_ptr(), text.as_ptr()) };
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn pmc_pmu_print_counters(part: Text) {
    print(&part, |event| format!("\t{}\n", event.name));
}

#[unsafe(no_mangle)]
extern "C" fn pmc_pmu_print_counter_desc(part: Text) {
    print(&part, |event| format!("{}:\t{}\n", event.name, event.description));
}

#[unsafe(no_mangle)]
extern "C" fn pmc_pmu_print_counter_desc_long(part: Text) {
    print(&part, |event| format!("{}:\n{}\n", event.name, event.description));
}

#[unsafe(no_mangle)]
extern "C" fn pmc_pmu_print_counter_full(part: Text) {
    print(&part, |event| {
        let selector = event.selector().map(|bits| format!("event: config={bits:#x}\n"));
        let Event { name, description, .. } = event;
        format!("name: {name}\ndesc: {description}\n{}", selector.unwrap_or_default())
    });
}

#[unsafe(no_mangle)]
extern "C" fn pmc_pmu_sample_rate_get(name: Text) -> u64 {
    or(DEFAULT_PERIOD, || {
        let event = resolve(None, &given(name.get())?).ok();
        Ok(event.and_then(|event| event.period).unwrap_or(DEFAULT_PERIOD))
    })
}

/// An event's index is its code without the sign. So an index into FreeBSD's own tables gives no
/// name at all, where a position would give a wrong one.
#[unsafe(no_mangle)]
extern "C" fn pmc_pmu_idx_get_by_event(cpu_id: Text, name: Text) -> c_int {
    or(-1, || Ok((resolve(cpu_id.get(), &given(name.get())?)?.code & !SIGN).cast_signed()))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_pmu_event_get_by_idx(cpu_id: Text, index: c_int) -> *const c_char {
    call::name(|| {
        let name = with_tables(cpu_id.get(), |tables, cpu| {
            let codes = [index.cast_unsigned() | SIGN, index.cast_unsigned()];
            let name = |class| codes.iter().find_map(|&code| tables.name_of(class, code));
            cpu.classes().into_iter().find_map(name)
        })?;
        name.map(|name| Ok(names()?.keep(name))).transpose()
    })
}

/// Fills in the event of a request, in the rings and with the interrupt that its capabilities ask for.
fn encode(cpu_id: Option<String>, name: &str, request: &mut Allocate) -> Result<()> {
    let wanted = Caps::from_bits_retain(request.caps);
    let ring = match wanted.rings() {
        Caps::USER => ",usr",
        Caps::SYSTEM => ",os",
        _ => "",
    };
    let event = resolve(cpu_id, &format!("{name}{ring}"))?;
    (request.class, request.event, request.md) = (event.class.0, event.code, event.md);
    request.caps |= (event.caps | Caps::READ | Caps::WRITE).bits();
    request.flags |= Flags::EV_PMU.bits();
    if wanted.contains(Caps::INTERRUPT) && event.class != Class::ARMV8 {
        request.md.config |= INTERRUPT;
    }
    Ok(())
}

/// Unlike the other functions, it returns its error number.
#[unsafe(no_mangle)]
extern "C" fn pmc_pmu_pmcallocate(name: Text, request: Option<&mut Allocate>) -> c_int {
    let outcome = call::status(|| {
        let request = given(request)?;
        encode(None, &given(name.get())?, request)
            .inspect_err(|_| (request.class, request.event, request.caps) = (0, 0, 0))
    });
    if outcome == 0 { 0 } else { nix::errno::Errno::last_raw() }
}

#[test]
fn a_request_gets_its_ring_and_its_interrupt() {
    let skylake = || Some("GenuineIntel-6-5E".to_owned());
    for (caps, selector) in [
        (Caps::empty(), 0x03_412E),
        (Caps::USER, 0x01_412E),
        (Caps::SYSTEM | Caps::INTERRUPT, 0x12_412E),
    ] {
        let mut request = Allocate { caps: caps.bits(), ..Allocate::default() };
        encode(skylake(), "llc-misses", &mut request).unwrap();
        assert_eq!((request.class, request.flags, request.md.config), (7, 0x200, selector));
    }
}
