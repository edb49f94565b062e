//! Reads JSON tables, in the form of Intel's repository or of `pmu-events`.

use std::collections::BTreeSet;
use std::path::Path;

use pmc_abi::pmu::Outside;
use serde_json::Value;

use super::{Encoding, Entries, Entry, Kinds, amd, hybrid};
use crate::Error;
use crate::arch::x86::Model;
use crate::arch::x86::selector::{self, ANY_THREAD, COUNTER_MASK, EDGE, FIXED_MAX, INVERT};
use crate::tables::fields::{self, Fields};
use crate::tables::files::{Search, TABLES_MAX, parse_file};
use crate::tables::map::Content;
use crate::tables::outside;

/// The most kinds of core that one table may name. Each gets a copy of the events that name none.
const KINDS_MAX: usize = 8;
const OFFCORE_RESPONSE: u64 = 0x1A6;
const LOAD_LATENCY: u64 = 0x3F6;
const FRONT_END: u64 = 0x3F7;

/// In a list of counters, the number of the first fixed one.
const FIRST_FIXED: u64 = 32;
/// Zen's cache misses in flight, which can grow by more than one counter takes in a cycle. Not
/// every table says so.
const ZEN_MISSES_IN_FLIGHT: u64 = 0x05F;

const NEEDS_PAIR: &str =
    "it counts correctly only on a merged pair of counters, which only event 0x03 is given";
const NEEDS_RESPONSE: &str =
    "it needs a request and a response type, so choose one of the offcore events that name them";
const NEEDS_MSR: &str = "it needs an extra register that the driver does not program";
const NEEDS_FIELD: &str = "it needs a field of the selector that the driver does not program";
const NEEDS_COUNTER: &str = "its table gives it no counter that can be programmed";

/// An event of a table, and the kind of core that it is for if the table has several.
pub(super) struct TableEvent {
    pub entry: Entry,
    pub core: Option<String>,
}

/// The events in the first directory that has tables for `cpu`, or a message for each damaged
/// file. Nothing is taken from a damaged set: the missing part may be what shows that an event
/// differs between the kinds of core.
pub(super) fn load(cpu: Model, search: &Search, content: Content) -> Result<Entries, Vec<String>> {
    for found in search.tables("x86", cpu.spellings(), content) {
        let (mut tables, mut problems) = (Vec::new(), Vec::new());
        for (kind, files) in found.map_err(|problem| vec![problem])?.tables {
            let (mut rows, mut kinds) = (Vec::new(), BTreeSet::new());
            let mut add = |file: &Path, text: &str| {
                let more = parse(cpu, file, text)?;
                kinds.extend(more.iter().filter_map(|row| row.core.clone()));
                rows.extend(more);
                (kinds.len() <= KINDS_MAX).then_some(()).ok_or_else(|| {
                    format!("field Unit: past the limit of {KINDS_MAX} kinds of core")
                })
            };
            let mut read = |file: &Path| parse_file(file, TABLES_MAX, |text| add(file, text));
            problems.extend(files.iter().filter_map(|file| read(file).err()));
            tables.push((kind, rows));
        }
        if !problems.is_empty() {
            return Err(problems);
        }
        let entries = hybrid::merge(cpu, tables);
        if !entries.is_empty() {
            return Ok(entries);
        }
    }
    Ok(Entries::new())
}

/// Reads the events in `text`, which is from `file`. An event whose entry is faulty is kept with its
/// fault, so that it costs no other event. An entry with no name, such as a metric, is passed over.
pub(super) fn parse(cpu: Model, file: &Path, text: &str) -> Result<Vec<TableEvent>, String> {
    let entries = fields::entries(text)?;
    let objects = entries.iter().filter_map(Value::as_object);
    Ok(objects.filter_map(|object| event(cpu, file, &Fields(object))).collect())
}

fn event(cpu: Model, file: &Path, fields: &Fields) -> Option<TableEvent> {
    let is_metric = fields.text("EventCode").is_none() && fields.text("MetricExpr").is_some();
    let name = fields.name("EventName").filter(|_| !is_metric)?;
    let unit = fields.text("Unit").map(|unit| unit.to_ascii_lowercase());
    let core = unit.clone().filter(|unit| unit.starts_with("cpu_"));
    let unusable = |fault: String| Error::unusable(file, &name, &fault);
    let countable = || {
        match unit.as_deref().filter(|&unit| core.is_none() && unit != "cpu") {
            Some("l3pmc") => return amd::outside(cpu, Outside::Cache, fields).map_err(unusable),
            Some("dfpmc") => return amd::outside(cpu, Outside::Fabric, fields).map_err(unusable),
            Some(_) => return Err(outside::error(fields)),
            None => {}
        }
        let encoding = encoding(cpu, &name, fields).map_err(unusable)?;
        let obstacle = obstacle(cpu, &name, fields, encoding).map_err(unusable)?;
        obstacle.map_or(Ok(encoding), |reason| Err(Error::Unsupported { reason }))
    };
    let entry = Entry {
        encoding: countable(),
        description: fields.description().unwrap_or_else(|| name.clone()),
        period: fields.number("SampleAfterValue", u64::MAX).ok().filter(|&period| period != 0),
        kinds: Kinds::Alike,
        knows_ht_off: fields.text("CounterHTOff").is_some(),
        name,
    };
    Some(TableEvent { entry, core })
}

fn encoding(cpu: Model, name: &str, fields: &Fields) -> Result<Encoding, String> {
    // An offcore event lists a code or a unit mask for each of its MSRs.
    let first = |field, max| fields.numbers(field, max).map(|all| all.first().copied());
    let event = match first("EventCode", cpu.last_event())? {
        Some(event) => event,
        // pmu-events leaves out a fixed counter's code, and in some versions every Counter field.
        None if cpu.id.is_intel() && (is_fixed(fields) || fields.text("Counter").is_none()) => 0,
        None => return Err("field EventCode: missing".into()),
    };
    // Intel's tables give the extended unit mask a field of its own, and Linux's make one number.
    let (last, last_extended) = if cpu.id.is_intel() { (0xFFFF, 0xFF) } else { (0xFF, 0) };
    let unit_mask =
        first("UMask", last)?.unwrap_or(0) | fields.number("UMaskExt", last_extended)? << 8;

    let mut encoding = Encoding::default();
    if is_fixed(fields) {
        let unit_mask = if unit_mask == 0 { fixed_unit_mask(name) } else { unit_mask };
        encoding.selector = selector::select(0, unit_mask);
    } else {
        encoding.selector = selector::select(event, unit_mask);
        if cpu.id.is_intel() && event != 0 {
            encoding.counters = counters(fields)?;
            encoding.msr = first("MSRIndex", u32::MAX.into())?.unwrap_or(0);
        }
    }
    if encoding.msr != 0 {
        encoding.msr_value = fields.number("MSRValue", u64::MAX)?;
    }
    for (name, field) in [
        ("EdgeDetect", EDGE),
        ("AnyThread", ANY_THREAD),
        ("Invert", INVERT),
        ("CounterMask", COUNTER_MASK),
    ] {
        let value = fields.number(name, field >> field.trailing_zeros())?;
        encoding.selector = selector::with(encoding.selector, field, value);
    }
    let number = |field| fields.number(field, u64::MAX);
    // From Ice Lake on, Intel's tables have no PEBS field, so the MSR or the name has to tell.
    encoding.is_precise_only = cpu.id.is_intel()
        && (number("PEBS")? == 2 && !cpu.overstates_pebs()
            || number("CollectPEBSRecord")? == 3
            || number("PRECISE_STORE")? == 1
            || encoding.msr == LOAD_LATENCY
            || name.eq_ignore_ascii_case("MEM_TRANS_RETIRED.STORE_SAMPLE"));
    Ok(encoding)
}

/// Whether the event's `Counter` is a fixed one.
fn is_fixed(fields: &Fields) -> bool {
    fields.text("Counter").is_some_and(|counter| {
        counter.to_ascii_lowercase().starts_with("fixed")
            || fields::number(&counter).is_some_and(|number| number >= FIRST_FIXED)
    })
}

/// The unit mask of a fixed counter whose table gives none, or 0. The counter's number cannot
/// be used: some tables count from 0 and some from 1.
fn fixed_unit_mask(name: &str) -> u64 {
    match &*name.to_ascii_uppercase() {
        "INST_RETIRED.ANY" => 1,
        "CPU_CLK_UNHALTED.THREAD" | "CPU_CLK_UNHALTED.CORE" => 2,
        "CPU_CLK_UNHALTED.REF" | "CPU_CLK_UNHALTED.REF_TSC" => 3,
        _ => 0,
    }
}

/// The counters that can count the event when the core has all of its own.
fn counters(fields: &Fields) -> Result<u64, String> {
    let with_ht = fields.numbers("Counter", FIRST_FIXED - 1)?;
    let without = fields.numbers("CounterHTOff", FIRST_FIXED - 1)?;
    let listed = if without.is_empty() { with_ht } else { without };
    Ok(listed.iter().fold(0, |set, counter| set | 1 << counter))
}

/// Why counting with `encoding` would not give the number that the event's name promises.
fn obstacle(
    cpu: Model,
    name: &str,
    fields: &Fields,
    encoding: Encoding,
) -> Result<Option<&'static str>, String> {
    let event = selector::event(encoding.selector);
    if cpu.id.is_amd() {
        let says_so = |field| fields.text(field).is_some_and(|text| text.contains("MergeEvent"));
        let needs_pair = cpu.is_zen() && event == ZEN_MISSES_IN_FLIGHT
            || says_so("BriefDescription")
            || says_so("PublicDescription");
        return Ok((needs_pair && !cpu.merges(event)).then_some(NEEDS_PAIR));
    }
    let number = |field| fields.number(field, u64::MAX);
    let is_offcore = encoding.msr == OFFCORE_RESPONSE
        || name.eq_ignore_ascii_case("OFFCORE_RESPONSE")
        || fields.numbers("EventCode", 0xFF)?.len() > 1;
    let is_fixed_counter = (1..=FIXED_MAX).any(|n| encoding.selector & !ANY_THREAD == n << 8);
    let obstacles = [
        (![0, OFFCORE_RESPONSE, LOAD_LATENCY, FRONT_END].contains(&encoding.msr), NEEDS_MSR),
        (is_offcore && encoding.msr_value == 0, NEEDS_RESPONSE),
        (number("Equal")? != 0, NEEDS_FIELD),
        (event == 0 && !is_fixed_counter, NEEDS_COUNTER),
    ];
    Ok(obstacles.into_iter().find_map(|(applies, reason)| applies.then_some(reason)))
}
