//! Packs the `x86` crate's core events into one compressed table per CPU generation.
//!
//! Linked in as they are, those tables are megabytes of pointers that every start-up would have
//! to relocate. Here each becomes deflated JSON in Intel's own form, so that one reader serves
//! the built-in tables and those found at run time.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Value, json};
use x86::perfcnt::intel::events::COUNTER_MAP;
use x86::perfcnt::intel::{Counter, EventDescription, MSRIndex, PebsType, Tuple};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);

    let mut models_by_table = BTreeMap::<String, Vec<u32>>::new();
    for (id, table) in COUNTER_MAP.entries() {
        let model = id.strip_prefix("GenuineIntel-6-").ok_or("a CPU outside family 6")?;
        let mut events: Vec<_> = table.values().filter(|event| !event.uncore).collect();
        events.sort_by_key(|event| event.event_name);
        let text = Value::from_iter(events.into_iter().map(as_json)).to_string();
        models_by_table.entry(text).or_default().push(u32::from_str_radix(model, 16)?);
    }

    let mut source = String::from("match model {\n");
    for (text, mut models) in models_by_table {
        models.sort_unstable();
        let file = format!("{:02X}.deflate", models[0]);
        fs::write(out.join(&file), miniz_oxide::deflate::compress_to_vec(text.as_bytes(), 9))?;
        let models: Vec<_> = models.iter().map(|model| format!("{model:#X}")).collect();
        writeln!(source, "{} => Some(include_bytes!({file:?})),", models.join(" | "))?;
    }
    fs::write(out.join("tables.rs"), source + "_ => None,\n}\n")?;
    Ok(())
}

fn as_json(event: &EventDescription) -> Value {
    let mut fields = json!({
        "EventName": event.event_name,
        "BriefDescription": event.brief_description,
        "EventCode": codes(&event.event_code),
        "UMask": codes(&event.umask),
        "Counter": counters(event.counter),
        "CounterHTOff": event.counter_ht_off.map(counters),
        "SampleAfterValue": event.sample_after_value,
        "MSRIndex": match event.msr_index {
            MSRIndex::None => 0,
            MSRIndex::One(first) | MSRIndex::Two(first, _) => first,
        },
        "MSRValue": event.msr_value,
        "CounterMask": event.counter_mask,
        "Invert": u8::from(event.invert),
        "AnyThread": u8::from(event.any_thread),
        "EdgeDetect": u8::from(event.edge_detect),
        "PEBS": if event.pebs == PebsType::PebsOnly { 2 } else { 0 },
        "PRECISE_STORE": u8::from(event.precise_store),
    });
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != 0);
    }
    fields
}

fn codes(codes: &Tuple) -> String {
    match codes {
        Tuple::One(code) => format!("{code:#x}"),
        Tuple::Two(first, second) => format!("{first:#x},{second:#x}"),
    }
}

fn counters(counters: Counter) -> String {
    match counters {
        Counter::Fixed(set) => format!("Fixed counter {}", set.trailing_zeros()),
        Counter::Programmable(set) => {
            let members = (0..8).filter(|index| set >> index & 1 != 0);
            members.map(|index| index.to_string()).collect::<Vec<_>>().join(",")
        }
    }
}
