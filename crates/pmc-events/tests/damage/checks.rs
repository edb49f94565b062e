//! What must hold for any specifier, and of any table. The fuzzer's targets use this too.

#![allow(dead_code, reason = "each of the fuzzer's targets uses a part")]

use std::fs;
use std::path::Path;

use pmc_abi::Class;
use pmc_events::{Catalog, Cpu, Event, split_list};

/// Makes no event any different.
const PADDING: &str = " , ";

/// A catalog for each way of encoding: Intel's with a table and without, AMD's, Arm's and BERI's.
pub fn catalogs() -> Vec<Catalog> {
    let catalog = |cpu: &str| {
        let mut catalog = Catalog::for_cpu(cpu.parse().unwrap()).with_table_dirs(Vec::new());
        catalog.set_soft_events(vec![("PAGE_FAULT.ALL".into(), 0x2_0003)]);
        catalog
    };
    [
        "GenuineIntel-6-37",
        "GenuineIntel-6-17",
        "AuthenticAMD-25-11",
        "0x410fd0c0+0x410fd050",
        "beri",
    ]
    .map(catalog)
    .into()
}

/// Reads `text` as a CPU id, as a list, and as a specifier. Returns whether it names an event.
pub fn specifier(catalog: &Catalog, text: &str) -> bool {
    if let Ok(cpu) = text.parse::<Cpu>() {
        assert_eq!(cpu.to_string().parse(), Ok(cpu));
    }
    if let Some((_, specifier)) = split_list(text).iter().flatten().next() {
        resolve(catalog, specifier);
    }
    let Some(event) = resolve(catalog, text) else { return false };
    let retyped = text.to_ascii_uppercase() + PADDING;
    if retyped.len() <= 512 {
        assert_eq!(catalog.resolve(&retyped), Ok(event));
    }
    true
}

/// Reads `map` and `table` as a directory's files. Returns how many events they give, unless they
/// are refused.
pub fn tables(directory: &Path, cpu: &str, map: &[u8], table: &[u8]) -> Option<usize> {
    fs::write(directory.join("mapfile.csv"), map).unwrap();
    fs::write(directory.join("core.json"), table).unwrap();
    let cpu: Cpu = cpu.parse().unwrap();
    let catalog = Catalog::for_cpu(cpu).with_table_dirs(vec![directory.to_owned()]);
    let listed: Vec<_> = cpu.classes().into_iter().flat_map(|class| catalog.list(class)).collect();
    for event in &listed {
        resolve(&catalog, &event.name);
    }
    catalog.table_problems().is_empty().then_some(listed.len())
}

fn resolve(catalog: &Catalog, specifier: &str) -> Option<Event> {
    let event = catalog.resolve(specifier).map_err(|error| error.to_string()).ok()?;
    // The interrupt and enable bits are the driver's, and so are those above the event's fields.
    let allowed = if event.class == Class::K8 { 0xF_FF8F_FFFF } else { 0xFF00_FFAF_FFFF };
    assert!(event.selector().is_none() || event.md.config & !allowed == 0, "{event:x?}");
    let name = catalog.name_of(event.class, event.code).filter(|_| event.class != Class::TSC);
    assert!(name.is_none_or(|name| name == event.name), "{event:x?}");
    Some(event)
}
