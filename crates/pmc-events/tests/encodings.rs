//! What a hardware event and its qualifiers ask of the driver.

mod common;

use common::*;
use pmc_abi::{Caps, Class, Flags};
use pmc_events::{Catalog, Error};

#[test]
fn a_programmable_event_has_its_selector_msr_and_counters() {
    let catalog = built_in(SKYLAKE);
    for (name, md) in [
        ("L1D.REPLACEMENT", [0x3_0151, 0, 0, 0]),
        ("MEM_LOAD_RETIRED.L3_MISS", [0x3_20D1, 0, 0xF, 0]),
        ("UOPS_ISSUED.STALL_CYCLES", [0x183_010E, 0, 0, 0]),
        ("FRONTEND_RETIRED.DSB_MISS", [0x3_01C6, 0x11, 0xF, 0x3F7]),
        ("OFFCORE_RESPONSE.DEMAND_DATA_RD.ANY_RESPONSE", [0x3_01B7, 0x1_0001, 0xF, 0x1A6]),
    ] {
        let event = catalog.resolve(name).unwrap();
        assert_eq!((event.class, event.flags), (Class::IAP, Flags::EV_PMU), "{name}");
        assert_eq!(words(event.md), md, "{name}");
        assert_eq!(event.alternative, None);
    }
    assert_eq!(catalog.resolve("MEM_LOAD_RETIRED.L3_MISS").unwrap().period, Some(100_007));
    let counters = |cpu, name| built_in(cpu).resolve(name).unwrap().md.counters;
    assert_eq!(counters(NEHALEM, "L1D.REPL"), 0b11);
    assert_eq!(counters(NEHALEM, "L1I.MISSES"), 0);
    assert_eq!(counters(CORE_2, "MEM_LOAD_RETIRED.L2_MISS"), 1);
    assert_eq!(counters(CORE_2, "ITLB.MISSES"), 0);
}

#[test]
fn each_qualifier_sets_its_field_and_capability() {
    let catalog = built_in(SKYLAKE);
    for (qualifiers, selector, caps) in [
        ("", 0x43_00C4, Caps::empty()),
        ("usr", 0x41_00C4, Caps::USER),
        ("os", 0x42_00C4, Caps::SYSTEM),
        ("usr,os", 0x43_00C4, Caps::USER | Caps::SYSTEM),
        ("edge", 0x47_00C4, Caps::EDGE),
        ("inv,cmask=16", 0x10C3_00C4, Caps::INVERT | Caps::THRESHOLD),
        ("umask=0x20", 0x43_20C4, Caps::QUALIFIER),
        ("anythread", 0x63_00C4, Caps::empty()),
        ("pc", 0x4B_00C4, Caps::empty()),
    ] {
        let event = catalog.resolve(&format!("branches,{qualifiers}")).unwrap();
        assert_eq!((event.selector(), event.caps), (Some(selector), caps), "{qualifiers}");
    }
    assert_eq!(bits(&catalog, "UOPS_ISSUED.STALL_CYCLES,cmask=2,umask=2"), 0x280_020E);
}

#[test]
fn a_qualifier_that_the_cpu_cannot_honour_is_refused() {
    for (cpu, name, class, qualifier) in [
        (ZEN_3, "branches", Class::K8, "precise"),
        (SKYLAKE, "energy-pkg", Class::ENERGY, "usr"),
        (SKYLAKE, "ref-cycles", Class::IAF, "edge"),
        (SKYLAKE, "iaf-instructions", Class::IAF, "inv"),
        (CORE_2, "branches", Class::IAP, "anythread"),
        (ICE_LAKE_SERVER, "branches", Class::IAP, "anythread"),
        (ZEN_3, "instructions", Class::K8, "anythread"),
        (ZEN_3, "instructions", Class::K8, "pc"),
        ("beri", "instructions", Class::BERI, "edge"),
    ] {
        let result = built_in(cpu).resolve(&format!("{name},{qualifier}"));
        assert_eq!(result, Err(Error::Qualifier { class, qualifier }), "{name} on {cpu}");
    }
}

#[test]
fn a_fixed_counter_has_a_programmable_alternative_except_for_reference_cycles() {
    let catalog = built_in(SKYLAKE);
    for (name, fixed, programmable) in [
        ("instructions,usr", 0x1_0100, Some(0x1_00C0)),
        ("unhalted-cycles", 0x3_0200, Some(0x3_003C)),
        ("CPU_CLK_UNHALTED.THREAD_ANY", 0x23_0200, Some(0x23_003C)),
        ("ref-cycles", 0x3_0300, None),
    ] {
        let event = catalog.resolve(name).unwrap();
        assert_eq!((event.class, words(event.md)), (Class::IAF, [fixed, 0, 0, 0]), "{name}");
        // FreeBSD's own fixed class refuses any other capability.
        assert!((Caps::USER | Caps::SYSTEM).contains(event.caps));
        let other = event.alternative.map(|other| (other.class, other.md.config));
        assert_eq!(other, programmable.map(|selector| (Class::IAP, selector)), "{name}");
    }
    for (name, selector) in [("instructions,edge", 0x7_00C0), ("iap-instructions", 0x3_00C0)] {
        let event = catalog.resolve(name).unwrap();
        assert_eq!((event.class, event.md.config, event.alternative), (Class::IAP, selector, None));
        assert_eq!(catalog.name_of(Class::IAP, event.code).unwrap(), "INST_RETIRED.ANY");
    }
    assert_eq!(catalog.resolve("iaf-instructions").unwrap().alternative, None);
    assert!(refusal(&catalog, "iap-ref-cycles").contains("class IAF, not IAP"));
    assert_eq!(catalog.resolve("k8-instructions"), Err(Error::NotOnThisCpu));
}

#[test]
fn a_raw_event_needs_no_table() {
    let intel = built_in(SAPPHIRE_RAPIDS);
    for spec in ["event=0xD1,umask=0x20", "IAP-Event=209, umask=32", "umask=0x20,event=0xd1"] {
        let event = intel.resolve(spec).unwrap();
        assert_eq!((event.class, words(event.md)), (Class::IAP, [0x3_20D1, 0, 0, 0]), "{spec}");
        assert_eq!(intel.name_of(Class::IAP, event.code).unwrap(), "event=0xd1,umask=0x20");
    }
    assert_eq!(intel.resolve("event=0,umask=3").unwrap().class, Class::IAF);
    let event = built_in(ZEN_4).resolve("k8-event=0x28F,umask=7,usr").unwrap();
    assert_eq!((event.class, words(event.md)), (Class::K8, [0x2_0001_078F, 0, 0, 0]));
    assert_eq!((event.flags, event.caps), (Flags::EV_PMU, Caps::USER | Caps::QUALIFIER));

    for (spec, words) in [
        ("event=0x20D1", "needs a number"),
        ("event=0x1D1", "from 0 to 255"),
        ("event=0", "fixed counter"),
        ("umask=1", "name is missing"),
        ("branches,event=1", "not both"),
    ] {
        assert!(refusal(&intel, spec).contains(words), "{spec}");
    }
    for catalog in [Catalog::default(), built_in("beri")] {
        assert_eq!(catalog.resolve("event=0xC0"), Err(Error::NotOnThisCpu));
    }
}

#[test]
fn a_unit_mask_has_16_bits_from_lion_cove_on() {
    let catalog = built_in(ARROW_LAKE);
    let event = catalog.resolve("event=0x12,umask=0x320").unwrap();
    assert_eq!((event.md.config, event.caps), (0x0300_0003_2012, Caps::QUALIFIER));
    assert_eq!(catalog.name_of(Class::IAP, event.code).unwrap(), "event=0x12,umask=0x320");
    let event = catalog.resolve("branches,umask=0x100").unwrap();
    assert_eq!((event.md.config, event.caps), (0x0100_0003_00C4, Caps::QUALIFIER));
    for cpu in [SAPPHIRE_RAPIDS, ZEN_5] {
        for spec in ["event=0x12,umask=0x320", "branches,umask=0x100"] {
            assert!(refusal(&built_in(cpu), spec).contains("from 0 to 255"), "{spec} on {cpu}");
        }
    }
    assert!(refusal(&built_in(ZEN_5), "event=0x1000").contains("from 0 to 4095"));
}

#[test]
fn precise_is_asked_for_by_its_qualifier_or_by_an_event_that_counts_no_other_way() {
    let catalog = built_in(SKYLAKE);
    let is_precise = |name| catalog.resolve(name).unwrap().caps.contains(Caps::PRECISE);
    assert!(
        !is_precise("branches")
            && is_precise("branches,precise")
            && is_precise("INST_RETIRED.PREC_DIST")
    );
    let twin = catalog.resolve("instructions,precise").unwrap().alternative.unwrap();
    assert!(twin.class == Class::IAP && twin.caps.contains(Caps::PRECISE));
    let latency = "MEM_TRANS_RETIRED.LOAD_LATENCY_GT_4";
    assert_eq!((md(&catalog, latency), is_precise(latency)), ([0x3_01CD, 4, 0xF, 0x3F6], true));
}

#[test]
fn energy_has_our_names_and_perfs() {
    let catalog = built_in(SKYLAKE);
    for (name, own) in [
        ("energy-pkg", "ENERGY.PKG"),
        ("Energy Cores", "ENERGY.CORES"),
        ("power/energy-ram/", "ENERGY.DRAM"),
    ] {
        let event = catalog.resolve(name).unwrap();
        assert_eq!((event.class, &*event.name), (Class::ENERGY, own));
        assert_eq!(catalog.name_of(Class::ENERGY, event.code).as_deref(), Some(own));
    }
}
