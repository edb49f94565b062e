//! CPU ids, and the hardware events that need no table on disk.

mod common;

use std::collections::HashSet;

use common::*;
use pmc_abi::{Caps, Class, CpuId, Flags, MdFields};
use pmc_events::{Catalog, Cpu, Error};

#[test]
fn a_cpu_id_is_read_in_any_case_and_shown_in_one() {
    for (text, shown, classes) in [
        ("genuineintel-6-5e", "GenuineIntel-6-5E", &[Class::IAP, Class::IAF][..]),
        ("GenuineIntel-6-55-b", "GenuineIntel-6-55-B", &[Class::IAP, Class::IAF]),
        ("GenuineIntel-18-1", "GenuineIntel-18-01", &[Class::IAP, Class::IAF]),
        ("GenuineIntel-15-04", "GenuineIntel-15-04", &[]),
        ("AUTHENTICAMD-25-11", "AuthenticAMD-25-11", &[Class::K8]),
        ("HygonGenuine-24-0", "HygonGenuine-24-00", &[Class::K8]),
        ("BERI", "beri", &[Class::BERI]),
    ] {
        let cpu: Cpu = text.parse().unwrap();
        assert_eq!((&*cpu.to_string(), &*cpu.classes()), (shown, classes));
    }
    let other = Cpu::from(CpuId { vendor: *b"CentaurHauls", family: 6, model: 15, stepping: 2 });
    assert_eq!((&*other.to_string(), other.classes()), ("CentaurHauls-6-0F-2", vec![]));
    for text in ["", "skylake", "GenuineIntel-6", "AuthenticAMD-1A-2", "GenuineIntel-6-5E-3-1"] {
        assert_eq!(text.parse::<Cpu>(), Err(Error::CpuId(text.into())));
    }
}

#[test]
fn intel_aliases_are_the_architectural_events_on_every_model() {
    for cpu in [CORE_2, NEHALEM, "GenuineIntel-6-2C", "GenuineIntel-6-5C", SKYLAKE, ALDER_LAKE] {
        let catalog = built_in(cpu);
        for (names, expected) in [
            ("instructions INST_RETIRED.ANY", 0x0100),
            ("unhalted-cycles cpu-cycles UNHALTED_CORE_CYCLES", 0x0200),
            ("ref-cycles", 0x0300),
            ("bus-cycles", 0x013C),
            ("branches branch-instructions BRANCH_INSTRUCTION_RETIRED", 0x00C4),
            ("branch-mispredicts branch-misses BRANCH-MISSES-RETIRED", 0x00C5),
            ("llc-reference cache-references", 0x4F2E),
            ("LLC_MISSES cache-misses", 0x412E),
        ] {
            for name in names.split(' ') {
                assert_eq!(bits(&catalog, name), expected, "{name} on {cpu}");
            }
        }
        assert_eq!(catalog.resolve("cycles").unwrap().selector(), None);
    }
    assert_eq!(bits(&built_in(NEHALEM), "BR_INST_RETIRED.ALL_BRANCHES"), 0x04C4);
    assert_eq!(bits(&built_in(NEHALEM), "CPU_CLK_UNHALTED.REF"), 0x0300);
}

#[test]
fn an_alias_follows_the_model_or_fails() {
    for (cpu, expected) in [
        (CORE_2, [Some(0x0F45), Some(0x0081), Some(0x00C8)]),
        (NEHALEM, [Some(0x0151), Some(0x0280), None]),
        (SKYLAKE, [Some(0x0151), Some(0x0283), Some(0x01CB)]),
        ("AuthenticAMD-16-04", [Some(0x0041), Some(0x0081), Some(0x00CF)]),
        ("AuthenticAMD-21-02", [Some(0x0141), Some(0x0081), Some(0x00CF)]),
        ("AuthenticAMD-23-01", [Some(0xC860), Some(0x1060), None]),
        ("AuthenticAMD-23-31", [Some(0xC860), Some(0x1060), Some(0x002C)]),
        (ZEN_4, [Some(0xE860), Some(0x1_0000_188E), Some(0x002C)]),
        (ZEN_5, [Some(0xE060), Some(0x1_0000_188E), Some(0x002C)]),
        ("AuthenticAMD-26-50", [None; 3]),
    ] {
        let catalog = built_in(cpu);
        for (name, expected) in ["dc-misses", "ic-misses", "interrupts"].into_iter().zip(expected) {
            match expected {
                Some(expected) => assert_eq!(bits(&catalog, name), expected, "{name} on {cpu}"),
                None => assert_eq!(catalog.resolve(name), Err(Error::NotOnThisCpu), "{cpu}"),
            }
        }
    }
    assert!(refusal(&built_in(SAPPHIRE_RAPIDS), "dc-misses").contains("--fetch-events"));
    assert_eq!(built_in(ZEN_4).resolve("ref-cycles"), Err(Error::NotOnThisCpu));
    assert_eq!(built_in("beri").resolve("branches"), Err(Error::NotOnThisCpu));
}

#[test]
fn every_line_of_the_summary_needs_no_table() {
    let lines = "instructions cpu-cycles branches branch-misses cache-references cache-misses";
    let encodings = |cpu: &str| {
        let catalog = built_in(cpu);
        lines.split(' ').map(|name| bits(&catalog, name)).collect::<Vec<_>>()
    };
    for model in "4E 55-4 55-7 9E A5 7E 6A 8C A7 97 B7 BE 8F CF AA BD C5 C6 AD AF".split(' ') {
        let expected = [0x0100, 0x0200, 0x00C4, 0x00C5, 0x4F2E, 0x412E];
        assert_eq!(encodings(&format!("GenuineIntel-6-{model}")), expected, "{model}");
    }
    for (cpu, requests) in [
        ("AuthenticAMD-23-01", 0xFF60),
        (ZEN_2, 0xFF60),
        (ZEN_3, 0xFF60),
        (ZEN_4, 0xFF60),
        (ZEN_5, 0xF760),
    ] {
        assert_eq!(encodings(cpu), [0xC0, 0x76, 0xC2, 0xC3, requests, 0x0964], "{cpu}");
    }
}

#[test]
fn what_would_count_wrongly_is_refused_and_not_listed() {
    let catalog = built_in(SKYLAKE);
    let listed = catalog.list(Class::IAP);
    for (name, words) in [
        ("OFFCORE_RESPONSE", "a request and a response"),
        ("UNC_CBO_CACHE_LOOKUP.ANY_I", "no event has that name"),
    ] {
        assert!(refusal(&catalog, name).contains(words), "{name}");
        assert!(listed.iter().all(|event| event.name != name), "{name}");
    }
    for name in ["llc-misses", "llc-references"] {
        assert_eq!(built_in(ZEN_3).resolve(name), Err(Error::Outside { on_linux: None }));
    }
}

#[test]
fn every_listed_event_of_every_model_resolves_and_is_found_by_its_code() {
    let mut with_tables = 0;
    for model in 0x0F..=0xAF {
        let catalog = built_in(&format!("GenuineIntel-6-{model:X}"));
        let mut codes = HashSet::new();
        for class in [Class::IAP, Class::IAF] {
            for (index, listed) in catalog.list(class).into_iter().enumerate() {
                let event = catalog.resolve(&listed.name).expect(&listed.name);
                assert_eq!((event.class, &event.name), (class, &listed.name), "{model:X}");
                assert!(codes.insert(event.code), "{} on {model:X}", listed.name);
                if index % 200 == 0 {
                    assert_eq!(catalog.name_of(class, event.code), Some(listed.name));
                }
            }
        }
        with_tables += usize::from(codes.len() > 50);
        // FreeBSD's own library sends an index into its table.
        assert_eq!(catalog.name_of(Class::IAP, 7), None);
    }
    assert_eq!(with_tables, 38);
}

#[test]
fn an_unknown_name_gets_the_nearest_or_the_way_to_a_table() {
    let nearest = Some("MEM_LOAD_RETIRED.L3_MISS".into());
    let error = built_in(SKYLAKE).resolve("iap-mem_load_retired.l3_mis").unwrap_err();
    assert_eq!(error, Error::Unknown { nearest });

    let catalog = built_in(SAPPHIRE_RAPIDS);
    let message = refusal(&catalog, "mem_load_retired.l3_miss");
    assert!(message.contains(SAPPHIRE_RAPIDS) && message.contains("PMC_EVENTS_DIR"), "{message}");
    assert!(message.contains("`pmccontrol --fetch-events`"), "{message}");
    let nearest = Some("instructions".into());
    assert_eq!(catalog.resolve("instrucions"), Err(Error::Unknown { nearest }));
    // Cascade Lake shares a model number with Skylake's servers, but not a table.
    assert_eq!(bits(&built_in("GenuineIntel-6-55-4"), "L1D.REPLACEMENT"), 0x0151);
    let error = built_in("GenuineIntel-6-55-7").resolve("L1D.REPLACEMENT").unwrap_err();
    assert!(matches!(error, Error::NoTable { .. }), "{error}");
}

#[test]
fn beri_has_56_events_in_the_order_of_their_codes() {
    let catalog = built_in("beri");
    let listed = catalog.list(Class::BERI);
    assert_eq!(listed.len(), 56);
    for (code, listed) in (0x11600..).zip(&listed) {
        let event = catalog.resolve(&format!("beri-{}", listed.name)).unwrap();
        assert_eq!((event.class, event.code, event.md), (Class::BERI, code, MdFields::NONE));
        assert_eq!(
            (event.flags, event.caps, event.selector()),
            (Flags::empty(), Caps::empty(), None)
        );
        assert_eq!(catalog.name_of(Class::BERI, code).as_ref(), Some(&listed.name));
    }
    for (name, index) in [
        ("CYCLE", 0),
        ("instructions", 1),
        ("DTLB_MISS", 7),
        ("ICACHE_EVICT", 12),
        ("DCACHE_SET_TAG_READ", 19),
        ("L2CACHE_WRITE_HIT", 20),
        ("MEM_CAP_WRITE_TAG_SET", 38),
        ("TAGCACHE_READ_HIT", 41),
        ("L2CACHEMASTER_READ_REQ", 44),
        ("TAGCACHEMASTER_WRITE_RSP", 55),
    ] {
        assert_eq!(catalog.resolve(name).unwrap().code, 0x11600 + index, "{name}");
    }
    assert_eq!(catalog.name_of(Class::BERI, 0x11600 + 56), None);
    let refused = Error::Qualifier { class: Class::BERI, qualifier: "usr" };
    assert_eq!(catalog.resolve("inst,usr"), Err(refused));
}

#[test]
fn threads_can_share_a_catalog() {
    let catalog: Catalog = built_in(SKYLAKE);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(bits(&catalog, "l1d.replacement"), 0x0151));
        }
    });
}
