//! Arm's events: those that are built in, and vendors' tables by MIDR.

mod common;

use common::*;
use pmc_abi::arm::{Core, Midr, Pmceid};
use pmc_abi::{Caps, Class, CpuType, Flags};
use pmc_events::{Catalog, Cpu, Error, split_list};

const CORTEX_A55: &str = "0x410fd050";

const MAP: &str = "# MIDR,Version,Path,Type
0x00000000410fd050,v1,arm/little,core
0x00000000410fd0c0,v1,arm/big,core
";
const SHARED: &str = r#"[
  {"EventName": "L1D_CACHE_RD", "EventCode": "0x40", "BriefDescription": "Reads"},
  {"EventName": "L1D_CACHE_WR", "EventCode": "0x41", "BriefDescription": "Writes"},
  {"EventName": "SVE_INST_SPEC", "EventCode": "0x8006"}
]"#;
const BIG: &str = r#"[
  {"ArchStdEvent": "L1D_CACHE_RD"},
  {"ArchStdEvent": "sve_inst_spec", "PublicDescription": "Vector  work"},
  {"ArchStdEvent": "INST_RETIRED"},
  {"ArchStdEvent": "NOWHERE"},
  {"EventName": "PREFETCH", "EventCode": "0xC2"},
  {"EventName": "WIDE", "EventCode": "0x10000"},
  {"EventName": "DDR_READ", "EventCode": "1", "Unit": "ddrc"},
  {"MetricName": "ipc", "MetricExpr": "a / b"}
]"#;
const LITTLE: &str = r#"[
  {"ArchStdEvent": "L1D_CACHE_RD"},
  {"ArchStdEvent": "L1D_CACHE_WR"},
  {"EventName": "PREFETCH", "EventCode": "0xC3"}
]"#;

fn tables() -> tempfile::TempDir {
    directory(&[
        ("arch/arm64/mapfile.csv", MAP),
        ("arch/arm64/recommended.json", SHARED),
        ("arch/arm64/arm/big/all.json", BIG),
        ("arch/arm64/arm/little/all.json", LITTLE),
    ])
}

fn number(catalog: &Catalog, specifier: &str) -> u64 {
    md(catalog, specifier)[0]
}

#[test]
fn a_midr_is_read_with_any_revision_and_shown_as_stock_does() {
    for text in ["0x410fd0c0", " 0X413FD0C1\n", "0x00000000410fd0c0"] {
        let cpu: Cpu = text.parse().unwrap();
        assert_eq!((&*cpu.to_string(), cpu.classes()), ("0x00000000410fd0c0", vec![Class(0x11)]));
    }
    for text in ["410fd0c0", "0x", "0x+1", "0x1410fd0c0", "0x1+0x2+0x3"] {
        assert_eq!(text.parse::<Cpu>(), Err(Error::CpuId(text.into())));
    }
    let types = [0x410F_D034, 0x410F_D083, 0x413F_D0C1, 0x500F_D0C0].map(|it| Midr(it).cpu_type());
    assert_eq!(types, [0x600, 0x601, 0x602, 0x600].map(CpuType));
    assert_eq!(format!("{} {}", Class::ARMV8, types[2]), "ARMV8 ARMV8_CORTEX_A76");
}

#[test]
fn arms_names_stocks_aliases_and_ours_need_no_table() {
    let catalog = built_in(NEOVERSE_N1);
    for (names, expected) in [
        ("INST_RETIRED armv8-inst_retired instructions", 0x08),
        ("CPU_CYCLES cycles cpu-cycles unhalted-cycles UNHALTED_CORE_CYCLES", 0x11),
        ("branches BRANCH_INSTRUCTION_RETIRED", 0x21),
        ("branch-mispredicts branch-misses BRANCH-MISSES-RETIRED", 0x22),
        ("LLC_REFERENCE", 0x36),
        ("LLC_MISSES", 0x37),
        ("cache-references", 0x04),
        ("cache-misses dc-misses", 0x03),
        ("ic-misses", 0x01),
        ("interrupts", 0x86),
        ("ref-cycles", 0x4004),
        ("stall_backend_mem event=0x4005", 0x4005),
    ] {
        for name in names.split(' ') {
            let event = catalog.resolve(name).expect(name);
            assert_eq!((event.class, event.flags), (Class::ARMV8, Flags::EV_PMU), "{name}");
            assert_eq!((words(event.md), event.efficient), ([expected, 0, 0, 0], None), "{name}");
            assert_eq!(catalog.name_of(Class::ARMV8, event.code), Some(event.name));
        }
    }
    assert_eq!(number(&catalog, &split_list("r4005").unwrap()[0].1), 0x4005);
    assert_eq!(catalog.resolve("tsc").unwrap().class, Class::TSC);
    assert!(matches!(catalog.resolve("L1D_CACHE_RD"), Err(Error::NoTable { .. })));
    assert!(built_in("0x410fd090").resolve("interrupts").is_err());
    assert!(refusal(&catalog, "event=0x1E").contains("counts nothing by itself"));
    // FreeBSD's own library numbers the events from 0x14100.
    let stocks = [0x14108, 0x141C2, 0x14500].map(|code| catalog.name_of(Class::ARMV8, code));
    assert_eq!(stocks, [Some("INST_RETIRED".into()), Some("event=0xc2".into()), None]);
}

#[test]
fn the_rings_are_in_the_capabilities_and_no_other_qualifier_is_honoured() {
    let catalog = built_in(NEOVERSE_N1);
    for (rings, caps, selector) in [
        ("", Caps::empty(), 0x08),
        ("usr", Caps::USER, 0x8000_0008),
        ("os", Caps::SYSTEM, 0x4000_0008),
        ("os,usr", Caps::USER | Caps::SYSTEM, 0x08),
    ] {
        let event = catalog.resolve(&format!("instructions,{rings}")).unwrap();
        assert_eq!((event.md.config, event.caps, event.selector()), (8, caps, Some(selector)));
    }
    for (specifier, qualifier) in [
        ("instructions,edge", "edge"),
        ("cycles,precise", "precise"),
        ("instructions,umask=1", "umask"),
        ("event=0x4005,umask=1", "umask"),
    ] {
        let refused = Error::Qualifier { class: Class::ARMV8, qualifier };
        assert_eq!(catalog.resolve(specifier), Err(refused));
    }
}

#[test]
fn only_the_common_events_that_pmceid_reports_are_offered() {
    let pmceid = Pmceid([1 << 8 | 1 << 0x11 | 1 << (32 + 5), 1 << 3 | 1 << (32 + 1)]);
    assert_eq!(Pmceid::from_iter([0x08, 0x11, 0x23, 0x40, 0x4005, 0x4021, 0x8008]), pmceid);
    let cpu = Cpu::arm(Core { midr: Midr(0x000F_0510), pmceid: Some(pmceid) }, None);
    let catalog = Catalog::for_cpu(cpu).with_table_dirs(Vec::new());
    let listed: Vec<_> = catalog.list(Class::ARMV8).into_iter().map(|event| event.name).collect();
    let expected = "CPU_CYCLES INST_RETIRED LD_ALIGN_LAT STALL_BACKEND_MEM STALL_FRONTEND";
    assert_eq!(listed.join(" "), expected);
    for absent in ["branches", "BR_RETIRED", "event=0x21", "event=0x4004"] {
        assert_eq!(catalog.resolve(absent), Err(Error::NotOnThisCpu), "{absent}");
    }
    assert_eq!(number(&catalog, "event=0xC2"), 0xC2);
}

#[test]
fn a_vendors_table_is_found_by_midr_and_each_entry_stands_alone() {
    let tables = tables();
    let catalog = with_tables("0x413fd0c1", &tables);
    for (name, expected) in
        [("prefetch", 0xC2), ("L1D_CACHE_LD", 0x40), ("SVE_INST_SPEC", 0x8006), ("inst_retired", 8)]
    {
        assert_eq!(number(&catalog, name), expected, "{name}");
    }
    let description = |name| catalog.resolve(name).unwrap().description;
    assert_eq!(["L1D_CACHE_RD", "SVE_INST_SPEC"].map(description), ["Reads", "Vector work"]);
    assert!(refusal(&catalog, "wide").contains("all.json: event WIDE, field EventCode"));
    assert!(refusal(&catalog, "nowhere").contains("no file beside mapfile.csv defines it"));
    let on_linux = Some("uncore_ddrc/event=0x1/".into());
    assert_eq!(catalog.resolve("ddr_read"), Err(Error::Outside { on_linux }));
    // The shared file defines it, but this core's table does not name it.
    assert!(matches!(catalog.resolve("L1D_CACHE_WR"), Err(Error::Unknown { .. })));
    assert_eq!(catalog.table_problems(), [""; 0]);

    std::fs::write(tables.path().join("arch/arm64/recommended.json"), "[").unwrap();
    let damaged = with_tables(NEOVERSE_N1, &tables);
    assert_eq!(number(&damaged, "instructions"), 8);
    assert!(refusal(&damaged, "prefetch").contains("recommended.json: EOF"));
}

#[test]
fn two_kinds_of_core_each_have_their_own_numbers() {
    let tables = tables();
    let catalog = with_tables(&format!("{NEOVERSE_N1}+{CORTEX_A55}"), &tables);
    for (name, expected) in [
        ("instructions", (0x08, None)),
        ("L1D_CACHE_RD", (0x40, None)),
        ("PREFETCH", (0xC2, Some(0xC3))),
        ("SVE_INST_SPEC", (0x8006, Some(0))),
        ("L1D_CACHE_WR", (0, Some(0x41))),
    ] {
        let event = catalog.resolve(name).unwrap();
        assert_eq!((event.md.config, event.efficient.map(|md| md.config)), expected, "{name}");
        assert_eq!(catalog.name_of(Class::ARMV8, event.code), Some(event.name));
    }
}
