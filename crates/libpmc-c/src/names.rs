//! The names of numbers. A log can come from any machine, so they include those that we do not drive.

use std::ffi::{CStr, c_char, c_int};

use libpmc::{Caps, Class, Disposition, Raw};
use pmc_abi::{CpuType, EVENT_SOFT_COUNT, EVENT_SOFT_FIRST, EVENT_TSC};

use crate::call::{self, Failure, Out, Result, for_caller, given, status};
use crate::state::names;

/// What FreeBSD's library calls the TSC's event.
const TSC_EVENT: &CStr = c"cycles";

/// Runs of numbers that the other crates cannot name: the first of each, and its names.
type Runs = &'static [(u32, &'static str)];

const CPU_TYPES: Runs = &[
    (0, "AMD_K7"),
    (0x100, "INTEL_XSCALE"),
    (0x300, "PPC_7450"),
    (0x340, "PPC_E500"),
    (0x380, "PPC_970"),
    (0x390, "PPC_POWER8"),
    (0x400, "GENERIC"),
    (0x500, "ARMV7_CORTEX_A5 ARMV7_CORTEX_A7 ARMV7_CORTEX_A8 ARMV7_CORTEX_A9"),
    (0x504, "ARMV7_CORTEX_A15 ARMV7_CORTEX_A17"),
];
const CLASSES: Runs = &[
    (0x01, "K7"),
    (0x0A, "XSCALE"),
    (0x0D, "PPC7450 PPC970"),
    (0x10, "ARMV7"),
    (0x13, "E500"),
    (0x15, "POWER8 DMC620_PMU_CD2 DMC620_PMU_C CMN600_PMU"),
];
/// By the bit's position.
const CAPS: Runs = &[(10, "TAGGING CASCADE SYSWIDE DOMWIDE")];
const MODES: Runs = &[(0, "SS SC TS TC")];
const STATES: Runs = &[(0, "DISABLED FREE ALLOCATED STOPPED RUNNING DELETED")];

fn find(runs: Runs, number: u32) -> Option<String> {
    let name = |&(first, names): &(u32, &'static str)| {
        names.split(' ').nth(number.checked_sub(first)? as usize)
    };
    runs.iter().find_map(name).map(String::from)
}

fn lasting(name: impl FnOnce() -> Option<String>) -> *const c_char {
    call::name(|| name().map(|name| Ok(names()?.keep(name))).transpose())
}

fn class_name(class: u32) -> Option<String> {
    find(CLASSES, class).or(Some(Class(class).to_string()).filter(|name| !name.starts_with("0x")))
}

fn cpu_type_name(number: u32) -> Option<String> {
    find(CPU_TYPES, number).or(Some(CpuType(number).to_string()).filter(|name| name != "GENERIC"))
}

pub fn cpu_type_called(name: &str) -> CpuType {
    let is_it = |&number: &u32| cpu_type_name(number).is_some_and(|its| its == name);
    (0..=CpuType::ARMV8_CORTEX_A76.0).find(is_it).map_or(CpuType::GENERIC, CpuType)
}

#[unsafe(no_mangle)]
extern "C" fn pmc_name_of_capability(cap: u32) -> *const c_char {
    lasting(|| {
        let bit = cap.is_power_of_two().then(|| cap.ilog2())?;
        find(CAPS, bit).or_else(|| Some(Caps::from_bits(cap)?.iter_names().next()?.0.into()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn pmc_name_of_class(class: u32) -> *const c_char {
    lasting(|| class_name(class))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_name_of_cputype(cpu_type: u32) -> *const c_char {
    lasting(|| cpu_type_name(cpu_type))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_name_of_disposition(disposition: u32) -> *const c_char {
    lasting(|| Some(Disposition::from_raw(disposition)?.to_string()))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_name_of_mode(mode: u32) -> *const c_char {
    lasting(|| find(MODES, mode))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_name_of_state(state: u32) -> *const c_char {
    lasting(|| find(STATES, state))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_name_of_event(code: u32) -> *const c_char {
    call::name(|| {
        if code == EVENT_TSC {
            return Ok(Some(TSC_EVENT));
        }
        let is_soft = (EVENT_SOFT_FIRST..EVENT_SOFT_FIRST + EVENT_SOFT_COUNT).contains(&code);
        let classes: &[Class] = if is_soft {
            &[Class::SOFT]
        } else {
            &[Class::IAP, Class::K8, Class::ARMV8, Class::BERI]
        };
        let mut names = names()?;
        let pmc = Raw(names.pmc()?);
        let name = classes.iter().find_map(|&class| pmc.event_name(class, code).transpose());
        Ok(name.transpose()?.map(|name| names.keep(name)))
    })
}

fn events_of(class: u32) -> Result<Vec<*const c_char>> {
    class_name(class).ok_or_else(|| Failure::invalid("there is no such class"))?;
    let mut names = names()?;
    let events = names.pmc()?.events(Class(class))?.into_iter();
    let is_tsc = Class(class) == Class::TSC;
    Ok(events
        .map(|event| if is_tsc { TSC_EVENT } else { names.keep(event.name) }.as_ptr())
        .collect())
}

#[unsafe(no_mangle)]
extern "C" fn pmc_event_names_of_class(
    class: u32,
    list: Out<*mut *const c_char>,
    count: Out<c_int>,
) -> c_int {
    status(|| {
        let (list, count, events) = (given(list)?, given(count)?, events_of(class)?);
        list.write(for_caller(&events)?);
        Ok(count.write(events.len() as c_int))
    })
}
