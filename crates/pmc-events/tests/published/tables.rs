//! The run-time loader, on the vendors' own tables in `PMC_TEST_TABLES`.

use std::fs;
use std::path::{Path, PathBuf};

use pmc_abi::{Caps, Class};
use pmc_events::{Cpu, Error};

use crate::common::*;
use crate::{Outcome, published};

pub fn every_listed_event_resolves_and_is_found_by_its_code() -> Outcome {
    for (layout, cpu, at_least) in [
        ("intel-perfmon", SKYLAKE, 540),
        ("intel-perfmon", ICE_LAKE_SERVER, 340),
        ("intel-perfmon", SAPPHIRE_RAPIDS, 390),
        ("intel-perfmon", ALDER_LAKE, 450),
        ("intel-perfmon", ARROW_LAKE, 500),
        ("pmu-events", ZEN_3, 210),
        ("pmu-events", ZEN_4, 320),
        ("pmu-events-arm64", NEOVERSE_N1, 150),
        ("pmu-events-arm64", "0x410fd490+0x410fd030", 190),
    ] {
        let catalog = with_tables(cpu, published(layout)?);
        let mut count = 0;
        for class in cpu.parse::<Cpu>().unwrap().classes() {
            for listed in catalog.list(class) {
                let event = catalog.resolve(&listed.name).unwrap();
                assert_eq!((event.class, &event.name), (class, &listed.name));
                assert_eq!(catalog.name_of(class, event.code), Some(listed.name));
                count += 1;
            }
        }
        assert!(count >= at_least, "{cpu}: {count} events");
        assert_eq!(catalog.table_problems(), [""; 0]);
    }
    Ok(())
}

pub fn intel_tables_give_constraints_and_extra_msrs() -> Outcome {
    let tables = published("intel-perfmon")?;
    let catalog = with_tables(SAPPHIRE_RAPIDS, &tables);
    for (name, expected) in [
        ("BR_INST_RETIRED.NEAR_CALL", [0x3_02C4, 0, 0, 0]),
        ("dc-misses", [0x3_0151, 0, 0xF, 0]),
        ("ic-misses", [0x3_01C6, 0x12, 0, 0x3F7]),
        ("OCR.DEMAND_DATA_RD.ANY_RESPONSE", [0x3_012A, 0x1_0001, 0xF, 0x1A6]),
        ("TOPDOWN.SLOTS", [0x3_0400, 0, 0, 0]),
    ] {
        assert_eq!(md(&catalog, name), expected, "{name}");
    }
    for name in ["MEM_TRANS_RETIRED.LOAD_LATENCY_GT_4", "MEM_TRANS_RETIRED.STORE_SAMPLE"] {
        assert!(catalog.resolve(name).unwrap().caps.contains(Caps::PRECISE), "{name}");
    }

    let hybrid = with_tables(ALDER_LAKE, &tables);
    assert_eq!(hybrid.resolve("instructions").unwrap().class, Class::IAF);
    assert_eq!(md(&hybrid, "llc-misses"), [0x3_412E, 0, 0, 0]);
    for (name, selectors) in [
        ("BR_INST_RETIRED.NEAR_CALL", [0x3_02C4, 0x3_F9C4]),
        ("dc-misses", [0x3_0151, 0]),
        ("TOPDOWN_RETIRING.ALL", [0, 0x3_00C2]),
    ] {
        let event = hybrid.resolve(name).unwrap();
        assert_eq!([event.md.config, event.efficient.unwrap().config], selectors, "{name}");
    }
    assert!(refusal(&hybrid, "TOPDOWN.SLOTS").contains("TOPDOWN.SLOTS_P"));
    assert_eq!(
        md(&with_tables(ARROW_LAKE, &tables), "DTLB_LOAD_MISSES.STLB_HIT")[0],
        0x0300_0003_2012
    );
    Ok(())
}

pub fn amd_built_in_events_agree_with_the_tables() -> Outcome {
    let tables = published("pmu-events")?;
    for (cpu, dc_misses) in
        [(ZEN_3, "l2_cache_accesses_from_dc_misses"), (ZEN_4, "l2_request_g1.all_dc")]
    {
        let (ours, theirs) = (built_in(cpu), with_tables(cpu, &tables));
        for event in ours.list(Class::K8) {
            assert_eq!(bits(&ours, &event.name), bits(&theirs, &event.name), "{}", event.name);
        }
        assert_eq!(bits(&ours, "dc-misses"), bits(&theirs, dc_misses));
        let l3 = theirs.resolve("l3_lookup_state.all_coherent_accesses_to_l3");
        assert!(
            cpu != ZEN_4 || l3.as_ref().is_ok_and(|it| it.md.config == 0x0300_C000_0000_FF04),
            "{l3:?}"
        );
    }
    Ok(())
}

pub fn arm_built_in_events_agree_with_the_tables() -> Outcome {
    let text = fs::read(published("pmu-events-arm64")?.join("common-and-microarch.json"));
    let events: Vec<serde_json::Value> = serde_json::from_slice(&text.unwrap()).unwrap();
    let (catalog, mut compared) = (built_in(NEOVERSE_N1), 0);
    for event in &events {
        let [name, code] = ["EventName", "EventCode"].map(|field| event[field].as_str().unwrap());
        let number = pmc_events::parse_number(code).unwrap();
        if number & !0x403F == 0 {
            assert_eq!(md(&catalog, name)[0], number, "{name}");
            compared += 1;
        }
    }
    assert!(compared >= 80, "{compared}");
    Ok(())
}

/// The names of the core events in a table, which is a file or a directory of them.
fn core_events(table: &Path) -> Vec<String> {
    if let Ok(files) = fs::read_dir(table) {
        return files.flat_map(|file| core_events(&file.unwrap().path())).collect();
    }
    let document: serde_json::Value = serde_json::from_slice(&fs::read(table).unwrap()).unwrap();
    let entries = document.get("Events").unwrap_or(&document).as_array().unwrap().iter();
    (entries.filter(|entry| entry.get("Unit").is_none()))
        .filter_map(|entry| entry.get("EventName").or(entry.get("ArchStdEvent"))?.as_str())
        .map(str::to_owned)
        .collect()
}

pub fn every_core_event_encodes_or_is_refused_alone_with_its_reason() -> Outcome {
    let intel = [SKYLAKE, ICE_LAKE_SERVER, SAPPHIRE_RAPIDS, GRANITE_RAPIDS, ALDER_LAKE, ARROW_LAKE];
    let arm = ["0x410fd030", "0x410fd070", NEOVERSE_N1, "0x410fd400", "0x410fd490"];
    for (layout, cpus) in [
        ("intel-perfmon", &[&intel[..], &["GenuineIntel-6-C5"]].concat()[..]),
        ("pmu-events", &[ZEN_2, ZEN_3, ZEN_4]),
        ("pmu-events-arm64", &arm),
    ] {
        let home = published(layout)?;
        let map = fs::read_to_string(home.join("mapfile.csv")).unwrap();
        for cpu in cpus {
            let tables = cpu.parse::<Cpu>().unwrap().tables_in(&map).unwrap();
            let tables: Vec<PathBuf> = tables.iter().map(|table| home.join(table)).collect();
            let names: std::collections::BTreeSet<_> =
                tables.iter().flat_map(|table| core_events(table)).collect();
            let (catalog, mut refused) = (with_tables(cpu, &home), 0);
            for name in &names {
                match catalog.resolve(name) {
                    Ok(_) => {}
                    Err(Error::Unsupported { .. }) => refused += 1,
                    Err(error) => panic!("{name} on {cpu}: {error}"),
                }
            }
            println!("{cpu}: {} events, {refused} refused", names.len());
            // Arrow Lake H has two kinds of efficiency core, which must agree on an event.
            let most = if cpu.ends_with("C5") { names.len() / 2 } else { 8 };
            assert!(names.len() > 20 && refused <= most, "{cpu}: {refused} of {}", names.len());
        }
    }
    Ok(())
}
