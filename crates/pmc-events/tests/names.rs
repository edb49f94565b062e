//! Specifiers of software events and the TSC.

use pmc_abi::{Caps, Class};
use pmc_events::{Catalog, Error, parse_number};

fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.set_soft_events(vec![
        ("PAGE_FAULT.ALL".into(), 0x20003),
        ("PAGE_FAULT.READ".into(), 0x20004),
        ("MY_DRIVER.KICK".into(), 0x2000D),
    ]);
    catalog
}

#[test]
fn case_separators_prefix_and_aliases_name_the_same_event() {
    for spec in [
        "PAGE_FAULT.ALL",
        "page_fault.all",
        "page-fault-all",
        "Page Fault All",
        " PAGE_FAULT.ALL\r\n",
        "PAGE_FAULT.ALL,",
        "SOFT-PAGE_FAULT.ALL",
        "page-faults",
        "PAGE_FAULTS",
    ] {
        let event = catalog().resolve(spec).expect(spec);
        assert_eq!((event.class, event.code, event.caps), (Class::SOFT, 0x20003, Caps::empty()));
        assert_eq!(event.name, "PAGE_FAULT.ALL");
    }
    assert_eq!(catalog().resolve("my-driver-kick").unwrap().code, 0x2000D);
}

#[test]
fn the_tsc_has_four_names() {
    for spec in ["tsc", "tsc-tsc", "tsc-cycles", "cycles", "TSC"] {
        let event = catalog().resolve(spec).expect(spec);
        assert_eq!((event.class, event.code), (Class::TSC, 0x1000));
    }
}

#[test]
fn a_qualifier_is_honoured_or_refused_by_name() {
    assert_eq!(catalog().resolve("page-faults, USR").unwrap().caps, Caps::USER);
    assert_eq!(catalog().resolve("page-faults,os").unwrap().caps, Caps::SYSTEM);
    for (spec, class, qualifier) in
        [("page-faults,cmask=1", Class::SOFT, "cmask"), ("tsc,usr", Class::TSC, "usr")]
    {
        assert_eq!(catalog().resolve(spec), Err(Error::Qualifier { class, qualifier }));
    }
}

#[test]
fn a_malformed_specifier_says_what_is_wrong() {
    let long = "x".repeat(513);
    for (spec, words) in [
        ("", "name is missing"),
        ("page-faults,cycles", "\"cycles\" is not a qualifier"),
        ("page-faults,usr=1", "takes no value"),
        ("page-faults,cmask=256", "from 0 to 255"),
        ("page-faults,cmask=1,cmask=2", "two values"),
        (&long, "at most 512"),
    ] {
        let message = catalog().resolve(spec).unwrap_err().to_string();
        assert!(message.contains(words), "{spec}: {message}");
    }
}

#[test]
fn an_unknown_name_suggests_the_nearest() {
    let nearest = |spec| match catalog().resolve(spec) {
        Err(Error::Unknown { nearest }) => nearest,
        other => panic!("{spec}: {other:?}"),
    };
    assert_eq!(nearest("PAGE_FAULT.AL").as_deref(), Some("PAGE_FAULT.ALL"));
    assert_eq!(nearest("page-fualts").as_deref(), Some("page-faults"));
    assert_eq!(nearest("instrucions").as_deref(), Some("instructions"));
    assert_eq!(nearest("zzzzzzzzqq"), None);
}

#[test]
fn a_known_name_that_the_machine_lacks_is_not_unknown() {
    assert_eq!(catalog().resolve("context-switches"), Err(Error::NotInThisKernel));
    assert_eq!(catalog().resolve("instructions"), Err(Error::NotOnThisCpu));
}

#[test]
fn numbers_are_read_as_c_reads_them() {
    for (text, value) in [("0", 0), ("12", 12), ("0x1F", 31), ("0X1f", 31), ("010", 8), (" 7 ", 7)]
    {
        assert_eq!(parse_number(text), Some(value), "{text}");
    }
    for text in ["", "0x", "08", "-1", "0x+1", "1.5", "3x", "99999999999999999999"] {
        assert_eq!(parse_number(text), None, "{text}");
    }
}
