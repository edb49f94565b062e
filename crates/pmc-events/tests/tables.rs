//! The run-time loader, on small tables in both published layouts.

mod common;

use std::fs;

use common::*;
use pmc_abi::Class;
use pmc_events::{Cpu, Error};

const MAP: &str = "Family-model,Version,Filename,EventType,Core Type
GenuineIntel-6-AD,V1,/GONE/core.json,core,
GenuineIntel-6-8F,V1,/X/uncore.json,uncore,
GenuineIntel-6-(8F|5E),V1,/X/core.json,core,
GenuineIntel-6-55-[56789ABCDEF],V1,/X/core.json,core,
";

const CORE: &str = r#"{"Header": {}, "Events": [
  {"EventName": "ANY.ONE", "EventCode": "0xab", "UMask": "0x0c", "Counter": "0,1,2,3,4,5,6,7",
   "BriefDescription": "Any counter", "SampleAfterValue": "1003"},
  {"EventName": "LOW.ONE", "EventCode": "0x11", "UMask": "0x01", "Counter": "0,1,2,3",
   "CounterMask": "10", "Invert": "1", "EdgeDetect": "1"},
  {"EventName": "OCR:a=b", "EventCode": "0x2a,0x2b", "UMask": "0x01", "Counter": "0,1,2,3",
   "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x3f803c0004"},
  {"EventName": "SLOTS", "EventCode": "0x00", "UMask": "0x04", "Counter": "Fixed counter 3"},
  {"EventName": "LATENCY", "EventCode": "0xcd", "MSRIndex": "0x3f6", "MSRValue": "0x4"},
  {"EventName": "NEW_MSR", "EventCode": "0x12", "MSRIndex": "0x3e0", "MSRValue": "0x4"},
  {"EventName": "EQUAL", "EventCode": "0x13", "Equal": "1"},
  {"EventName": "WIDE.INTEL", "EventCode": "0x12", "UMask": "0x20", "UMaskExt": "0x03"},
  {"EventName": "WIDE.LINUX", "EventCode": "0x12", "UMask": "0x320"},
  {"EventName": "TWICE", "EventCode": "0x14"},
  {"EventName": "twice", "EventCode": "0x15"}
]}"#;

#[test]
fn a_table_loads_alike_however_it_was_saved() {
    let ways: [fn(&str) -> String; 6] = [
        |text| text.to_owned(),
        |text| format!("\u{FEFF}{text}"),
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\n\n \n"),
        |text| text.replace("UMask", "umask").replace("EventName", "EVENTNAME"),
        |text| text.replace("0xab", "0XAB").replace("0x1a6", "0x1A6").replace("8F", "8f"),
    ];
    for save in ways {
        let map = save(&MAP.replace("Type\n", "Type\n,,,,\n# a remark\n"));
        let tables = directory(&[("mapfile.csv", &map), ("X/core.json", &save(CORE))]);
        let catalog = with_tables(SAPPHIRE_RAPIDS, &tables);
        let event = catalog.resolve("any-one").unwrap();
        assert_eq!((words(event.md), event.period), ([0x3_0CAB, 0, 0, 0], Some(1003)));
        assert_eq!(event.description, "Any counter");
        assert_eq!(md(&catalog, "low.one"), [0xA87_0111, 0, 0xF, 0]);
        assert_eq!(md(&catalog, "ocr:a=b"), [0x3_012A, 0x3F_803C_0004, 0xF, 0x1A6]);
        assert_eq!((bits(&catalog, "iaf-slots"), bits(&catalog, "branches")), (0x0400, 0xC4));
        let wide = ["wide.intel", "wide.linux", "wide.linux,umask=1"].map(|it| bits(&catalog, it));
        assert_eq!(wide, [0x0300_0000_2012, 0x0300_0000_2012, 0x0112]);
        assert_eq!(catalog.table_problems(), [""; 0]);
    }
}

#[test]
fn a_faulty_entry_is_refused_alone() {
    for (from, to, fault) in [
        ("0xab", "0xZZ", "core.json: event ANY.ONE, field EventCode: \"0xZZ\""),
        ("0x0c", "0x10000", "core.json: event ANY.ONE, field UMask"),
        (r#""EventCode": "0xab","#, "", "event ANY.ONE, field EventCode: missing"),
        (r#""EventName": "ANY.ONE","#, "", "no event has that name"),
        (r#"{"EventName": "ANY.ONE","#, r#"7, {"#, "no event has that name"),
    ] {
        let tables = directory(&[("mapfile.csv", MAP), ("X/core.json", &CORE.replace(from, to))]);
        let catalog = with_tables(SAPPHIRE_RAPIDS, &tables);
        assert!(refusal(&catalog, "any.one").contains(fault), "{fault}");
        assert_eq!((bits(&catalog, "slots"), catalog.table_problems()), (0x0400, vec![]));
    }
    // Nor does it cost the built-in event of the same name.
    for (cpu, name, expected) in
        [(SKYLAKE, "L1D.REPLACEMENT", 0x0151), (ZEN_4, "ex_ret_instr", 0xC0)]
    {
        let table = format!(r#"[{{"EventName": "{name}", "EventCode": "?"}}]"#);
        let tables = directory(&[("mapfile.csv", ".*,v1,t.json,core"), ("t.json", &table)]);
        assert_eq!(bits(&with_tables(cpu, &tables), name), expected);
    }
}

#[test]
fn what_cannot_be_programmed_is_refused_with_the_reason() {
    let tables = directory(&[("mapfile.csv", MAP), ("X/core.json", CORE)]);
    let catalog = with_tables(SAPPHIRE_RAPIDS, &tables);
    for (name, words) in [
        ("new_msr", "extra register"),
        ("equal", "field of the selector"),
        ("twice", "two encodings"),
    ] {
        assert!(refusal(&catalog, name).contains(words), "{name}");
    }
}

#[test]
fn the_first_directory_with_the_cpus_table_is_used() {
    let lacking = directory(&[("mapfile.csv", MAP)]);
    let first = directory(&[("arch/x86/mapfile.csv", MAP), ("arch/x86/X/core.json", CORE)]);
    let second = directory(&[("mapfile.csv", MAP), ("X/core.json", &CORE.replace("0xab", "1"))]);
    let search = [&lacking.path().join("none"), lacking.path(), first.path(), second.path()];
    let catalog = |cpu| built_in(cpu).with_table_dirs(search.map(Into::into).into());
    for cpu in [SAPPHIRE_RAPIDS, SKYLAKE, "GenuineIntel-6-8F-8", "GenuineIntel-6-55-7"] {
        assert_eq!(bits(&catalog(cpu), "any.one"), 0x0CAB, "{cpu}");
    }
    assert!(catalog("GenuineIntel-6-55-4").resolve("any.one").is_err());
    let absent = catalog("GenuineIntel-6-AD");
    assert!(matches!(absent.resolve("any.one"), Err(Error::NoTable { .. })));
    assert_eq!(absent.table_problems(), [""; 0]);
}

#[test]
fn a_table_overrides_the_built_in_one_and_keeps_its_constraints() {
    let table = r#"[{"EventName": "L1D.REPLACEMENT", "EventCode": "0x51", "UMask": "0x3"},
        {"EventName": "MEM_LOAD_RETIRED.L3_MISS", "EventCode": "0xd1", "UMask": "0x20"}]"#;
    let tables = directory(&[("mapfile.csv", MAP), ("X/core.json", table)]);
    let catalog = with_tables(SKYLAKE, &tables);
    assert_eq!((bits(&catalog, "dc-misses"), bits(&catalog, "interrupts")), (0x0351, 0x01CB));
    assert_eq!(catalog.resolve("mem_load_retired.l3_miss").unwrap().md.counters, 0xF);
}

#[test]
fn pmu_events_is_a_directory_chosen_by_the_first_matching_row() {
    let tables = directory(&[
        (
            "mapfile.csv",
            "AuthenticAMD-25-([245][[:xdigit:]]|[[:xdigit:]]),v1,absent,core\n\
             AuthenticAMD-25-[[:xdigit:]]+,v1,zen,core\n",
        ),
        ("zen/a.json", r#"[{"EventName": "op.hit", "EventCode": "0x28f", "UMask": "0x03"}]"#),
        (
            "zen/b.json",
            r#"[{"EventName": "l3_miss", "EventCode": "0x04", "Unit": "L3PMC"},
                {"EventName": "flops", "EventCode": "0x03", "UMask": "0xff", "BriefDescription": "MergeEvent"},
                {"EventName": "in_flight", "EventCode": "0x5f"},
                {"MetricName": "ratio", "MetricExpr": "a / b"}]"#,
        ),
        ("zen/metricgroups.json", r#"{"Group": "Words"}"#),
    ]);
    let catalog = with_tables(ZEN_4, &tables);
    assert_eq!(md(&catalog, "op.hit"), [0x2_0003_038F, 0, 0, 0]);
    assert_eq!(md(&catalog, "l3_miss"), [0x0300_C000_0000_0004, 1, 0, 0]);
    assert!(refusal(&catalog, "in_flight").contains("pair of counters"));
    assert_eq!(bits(&catalog, "flops"), 0xFF03);
    let cpu: Cpu = ZEN_4.parse().unwrap();
    let needs_pair = |name| cpu.needs_pair(&catalog.resolve(name).unwrap());
    assert_eq!(["flops", "event=3", "event=0x103"].map(needs_pair), [true, true, false]);
    assert!(matches!(catalog.resolve("ratio"), Err(Error::Unknown { .. })));
    let listed = |name| catalog.list(Class::K8).iter().any(|event| event.name == name);
    assert_eq!(["op.hit", "l3_miss", "in_flight"].map(listed), [true, true, false]);
    // Zen 3's table is absent, and Zen 4's is no substitute.
    assert!(matches!(with_tables(ZEN_3, &tables).resolve("op.hit"), Err(Error::NoTable { .. })));
}

#[test]
fn a_hybrid_cpu_has_an_encoding_for_each_kind_of_core() {
    let big = r#"{"Unit": "cpu_core", "EventName": "SAME", "EventCode": 1, "Counter": "0,1,2,3,4,5,6,7"},
        {"Unit": "cpu_core", "EventName": "LOW", "EventCode": 2, "Counter": "0,1,2,3"},
        {"Unit": "cpu_core", "EventName": "DIFFERS", "EventCode": 3},
        {"Unit": "cpu_core", "EventName": "BIG", "EventCode": 4}"#;
    let small = r#"{"Unit": "cpu_atom", "EventName": "SAME", "EventCode": 1, "Counter": "0,1,2,3,4,5"},
        {"Unit": "cpu_atom", "EventName": "LOW", "EventCode": 2, "Counter": "0,1,2,3,4,5"},
        {"Unit": "cpu_atom", "EventName": "DIFFERS", "EventCode": 5},
        {"Unit": "cpu_atom", "EventName": "SMALL", "EventCode": 6}"#;
    let map = "GenuineIntel-6-97,V1,/s.json,hybridcore,0x20\nGenuineIntel-6-97,V1,/b.json,hybridcore,0x40";
    let alone = |rows: &str| format!("[{}]", rows.replace("Unit", "Ignored"));
    let mapped = |map| {
        directory(&[("mapfile.csv", map), ("b.json", &alone(big)), ("s.json", &alone(small))])
    };
    let (perfmon, nameless_map) = (mapped(map), map.replace(",0x", ",,0x"));
    let nameless = mapped(&nameless_map);
    for (name, words) in [("differs", "differently"), ("big", "only one"), ("small", "only one")] {
        assert!(refusal(&with_tables(ALDER_LAKE, &nameless), name).contains(words), "{name}");
    }
    let pmu_events = directory(&[
        ("mapfile.csv", "GenuineIntel-6-97,v1,adl,core"),
        ("adl/all.json", &format!("[{big},{small}]")),
    ]);
    for tables in [&perfmon, &pmu_events] {
        let catalog = with_tables(ALDER_LAKE, tables);
        assert_eq!(md(&catalog, "same"), [0x3_0001, 0, 0, 0]);
        assert_eq!(md(&catalog, "low"), [0x3_0002, 0, 0xF, 0]);
        assert_eq!(catalog.resolve("same").unwrap().efficient, None);
        for (name, selectors) in [
            ("differs,usr", [0x1_0003, 0x1_0005]),
            ("big", [0x3_0004, 0]),
            ("small", [0, 0x3_0006]),
        ] {
            let event = catalog.resolve(name).unwrap();
            assert_eq!([event.md.config, event.efficient.unwrap().config], selectors, "{name}");
        }
    }
    fs::remove_file(perfmon.path().join("s.json")).unwrap();
    assert!(matches!(with_tables(ALDER_LAKE, &perfmon).resolve("big"), Err(Error::NoTable { .. })));
}

#[test]
fn damage_is_reported_with_its_place_and_built_in_events_still_work() {
    for (map, table, place) in [
        (MAP, CORE[..60].to_owned(), "core.json: EOF while parsing a string at line 2 column 33"),
        (MAP, "{}".into(), "core.json: line 1: expected a list"),
        ("a,b,c,d\r\n\r\nIntel-6-[5,V1,x,core\r\n", CORE.into(), "mapfile.csv: line 3, column 1"),
        ("core,V1,/X/core.json,GenuineIntel-6-5E\n", CORE.into(), "mapfile.csv: column 4"),
        ("a b c d\n", CORE.into(), "mapfile.csv: line 1: expected"),
        (
            "Filename,Version,Family-model,EventType\nx,V1,y,core",
            CORE.into(),
            "line 1: the columns",
        ),
        ("((.?){99}){99},V1,x,core", CORE.into(), "line 1, column 1"),
    ] {
        let tables = directory(&[("mapfile.csv", map), ("X/core.json", &table)]);
        let catalog = with_tables(SKYLAKE, &tables);
        assert_eq!(bits(&catalog, "l1d.replacement"), 0x0151);
        let problems = catalog.table_problems();
        assert!(problems.len() == 1 && problems[0].contains(place), "{place}: {problems:?}");
        assert!(refusal(&catalog, "low.one").contains(&problems[0]));
    }
}

#[test]
fn a_spreadsheet_may_save_the_map_with_its_own_separator() {
    for separator in [";", "\t"] {
        let map = MAP.replace(',', separator);
        let tables = directory(&[("mapfile.csv", &map), ("X/core.json", CORE)]);
        assert_eq!(bits(&with_tables(SAPPHIRE_RAPIDS, &tables), "any.one"), 0x0CAB);
    }
}

#[test]
fn a_file_that_is_not_plain_text_is_refused_as_what_it_is() {
    for (bytes, words) in [(b"\xFF\xFE[\0]\0", "UTF-16"), (b"\x1F\x8B\x08\0\0\0", "compressed")] {
        let tables = directory(&[("mapfile.csv", MAP), ("X/core.json", "")]);
        fs::write(tables.path().join("X/core.json"), bytes).unwrap();
        let message = refusal(&with_tables(SAPPHIRE_RAPIDS, &tables), "any.one");
        assert!(message.contains(&format!("core.json: {words}")), "{message}");
    }
}

#[test]
fn tables_are_read_once_and_only_for_a_hardware_name() {
    let tables = directory(&[("mapfile.csv", MAP), ("X/core.json", "damaged")]);
    let mut catalog = with_tables(SAPPHIRE_RAPIDS, &tables);
    catalog.set_soft_events(vec![("PAGE_FAULT.ALL".into(), 0x20003)]);
    for spec in ["page-faults", "tsc", "event=0xC0"] {
        let event = catalog.resolve(spec).unwrap();
        // A listing of rows uses stock's name for the TSC.
        let listed = if event.class == Class::TSC { "cycles".into() } else { event.name };
        assert_eq!(catalog.name_of(event.class, event.code), Some(listed));
    }
    assert_eq!([Class::SOFT, Class::TSC, Class::K8].map(|c| catalog.list(c).len()), [1, 1, 0]);
    assert_eq!(catalog.table_problems(), [""; 0]);

    fs::write(tables.path().join("X/core.json"), CORE).unwrap();
    assert_eq!(bits(&catalog, "any.one"), 0x0CAB);
    tables.close().unwrap();
    assert_eq!(bits(&catalog, "slots"), 0x0400);
}
