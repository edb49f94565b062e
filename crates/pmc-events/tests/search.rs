//! Where tables are looked for when the caller does not say.

mod common;

use std::process::Command;
use std::{env, fs};

use common::*;
use pmc_events::Catalog;

/// Tells an installed copy of this program which event code it should find.
const EXPECTED: &str = "PMC_TEST_EXPECTED_CODE";

/// The search depends on the environment and the program's place, so it runs in a copy.
#[test]
fn pmc_events_dir_comes_before_the_install_prefix() {
    if let Ok(code) = env::var(EXPECTED) {
        let catalog = Catalog::for_cpu(ZEN_4.parse().unwrap());
        return assert_eq!(bits(&catalog, "mine").to_string(), code);
    }
    let map = "AuthenticAMD-25-11,v1,zen.json,core";
    let prefix = directory(&[
        ("share/pmc/events/mapfile.csv", map),
        ("share/pmc/events/zen.json", r#"[{"EventName": "mine", "EventCode": "41"}]"#),
        ("chosen/mapfile.csv", map),
        ("chosen/zen.json", r#"[{"EventName": "mine", "EventCode": "42"}]"#),
    ]);
    let program = prefix.path().join("bin/search");
    fs::create_dir(prefix.path().join("bin")).unwrap();
    fs::copy(env::current_exe().unwrap(), &program).unwrap();
    for (chosen, code) in [("".into(), "41"), (prefix.path().join("chosen"), "42")] {
        let output =
            Command::new(&program).env("PMC_EVENTS_DIR", chosen).env(EXPECTED, code).output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(report.contains("ok. 1 passed"), "{report}");
    }
}
