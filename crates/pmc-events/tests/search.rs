//! Where tables are looked for when the caller does not say.

mod common;

use std::process::Command;
use std::{env, fs};

use common::*;
use pmc_events::Catalog;

/// No publisher has a table for it, so none can have been fetched to this machine.
const CPU: &str = "AuthenticAMD-99-01";
/// Tells an installed copy of this program which event code it should find.
const EXPECTED: &str = "PMC_TEST_EXPECTED_CODE";

/// The search depends on the environment and the program's place, so it runs in a copy.
#[test]
fn pmc_events_dir_comes_first_and_then_fetched_tables() {
    if let Ok(code) = env::var(EXPECTED) {
        let catalog = Catalog::for_cpu(CPU.parse().unwrap());
        return assert_eq!(bits(&catalog, "mine").to_string(), code);
    }
    let map = "AuthenticAMD-99-01,v1,zen.json,core";
    let prefix = directory(&[
        ("share/pmc/events/mapfile.csv", map),
        ("share/pmc/events/zen.json", r#"[{"EventName": "mine", "EventCode": "41"}]"#),
        ("chosen/mapfile.csv", map),
        ("chosen/zen.json", r#"[{"EventName": "mine", "EventCode": "42"}]"#),
        ("home/.local/share/pmc/events/mapfile.csv", map),
        ("home/.local/share/pmc/events/zen.json", r#"[{"EventName": "mine", "EventCode": "43"}]"#),
    ]);
    let program = prefix.path().join("bin/search");
    fs::create_dir(prefix.path().join("bin")).unwrap();
    fs::copy(env::current_exe().unwrap(), &program).unwrap();
    for (chosen, home, code) in [("", "none", "41"), ("", "home", "43"), ("chosen", "home", "42")] {
        let mut copy = Command::new(&program);
        copy.current_dir(&prefix).env_remove("XDG_DATA_HOME").env("HOME", prefix.path().join(home));
        let output = copy.env("PMC_EVENTS_DIR", chosen).env(EXPECTED, code).output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        assert!(report.contains("ok. 1 passed"), "{report}");
    }
}
