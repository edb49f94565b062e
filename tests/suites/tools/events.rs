//! Hardware events, their tables, JSON, and multiplexing.

use std::fs;

use libpmc::Pmc;
use pmc_tests::tool::{Ran, assert_total_scales, command, run};
use pmc_tests::world::{Outcome, skip};
use serde_json::{Value, json};

pmc_tests::tests![
    another_cpus_events_are_listed,
    an_event_shows_how_it_is_programmed,
    listings_come_as_json,
    a_table_is_read_only_when_needed_and_its_damage_is_reported,
    without_a_pmu_a_hardware_event_says_what_can_be_counted,
    too_many_events_need_multiplex,
];

fn json_of(line: &str) -> Value {
    serde_json::from_str(&run(line).ok().out).unwrap()
}

fn another_cpus_events_are_listed() {
    let beri = run("pmccontrol -L --cpuid beri").ok().out;
    assert!(
        beri.starts_with("BERI\n\tCYCLE\n\tINST\n") && beri.matches("\n\t").count() == 56,
        "{beri}"
    );
    let skylake = run("pmcstat -L --cpuid genuineintel-6-5e-3").ok();
    skylake.prints("\nIAF\n").prints("\tMEM_LOAD_RETIRED.L3_MISS\n");
    assert!(skylake.out.starts_with("IAP\n"));
    run("pmccontrol -L --cpuid skylake").fails(64, "GenuineIntel-6-5E");
    run("pmccontrol -L --cpuid GenuineIntel-5-02").fails(69, "not supported");
    run("pmccontrol -l --cpuid beri").fails(64, "--cpuid");
    run("pmcstat --cpuid beri -p page-faults workload").fails(64, "-L or -u");
}

fn an_event_shows_how_it_is_programmed() {
    for (specifier, cpu, class, selector) in [
        ("mem_load_retired.l3_miss", "GenuineIntel-6-5E", "IAP", json!("0x4320d1")),
        ("LLC-MISSES,usr,cmask=2,inv", "GenuineIntel-6-17", "IAP", json!("0x2c1412e")),
        ("instructions", "AuthenticAMD-25-11", "K8", json!("0x4300c0")),
        ("event=0x28F,umask=7,os", "AuthenticAMD-25-01", "K8", json!("0x20042078f")),
        ("instructions", "beri", "BERI", Value::Null),
    ] {
        let event = json_of(&format!("pmcstat -u {specifier} --cpuid {cpu} --json"));
        assert_eq!(
            (&event["class"], &event["selector"]),
            (&json!(class), &selector),
            "{specifier}"
        );
        assert!(event["description"].as_str().is_some_and(|text| !text.is_empty()));
    }
    run("pmcstat -u instructions,anythread --cpuid AuthenticAMD-25-11 --json")
        .fails(69, "anythread");
}

fn listings_come_as_json() {
    let events = json_of("pmccontrol -L --json");
    assert!(
        events["classes"][0]["events"]
            .as_array()
            .unwrap()
            .iter()
            .any(|event| event["name"] == "PAGE_FAULT.ALL")
    );
    let row = json!({ "row": 3, "name": "SOFT3", "class": "SOFT", "enabled": true, "disposition": "FREE", "user": null });
    assert_eq!(json_of("pmccontrol -l --json")["cpus"][0]["rows"][3], row);
    let statistics = json_of("pmccontrol --json -s");
    assert!(
        statistics.as_object().unwrap().values().filter(|value| value.is_u64()).count() == 8,
        "{statistics}"
    );
    run("pmccontrol --json -d 0").fails(64, "--json");
}

fn a_table_is_read_only_when_needed_and_its_damage_is_reported() {
    let with_tables = |line: &str| Ran::of(command(line).env("PMC_EVENTS_DIR", "."));
    // Opening this would block for ever.
    nix::unistd::mkfifo("mapfile.csv", nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert!(with_tables("pmcstat -v -p PAGE_FAULT.ALL workload").ok().total(0) > 0);

    fs::remove_file("mapfile.csv").unwrap();
    fs::write(
        "mapfile.csv",
        "Family-model,Version,Filename,EventType\r\nGenuineIntel-6-5E,V1,/core.json,core\r\n",
    )
    .unwrap();
    fs::write(
        "core.json",
        "[\n{\"EventName\": \"MY.EVENT\", \"EventCode\": \"0XAB\", \"UMask\": \"0x01\"}\n]",
    )
    .unwrap();
    with_tables("pmcstat -u my.event --cpuid GenuineIntel-6-5E --json").ok().prints("\"0x4301ab\"");

    fs::write("core.json", "[\n{\"EventName\": }").unwrap();
    let ran = with_tables("pmccontrol -L --cpuid GenuineIntel-6-5E").ok();
    ran.says("core.json").says("line 2").prints("\tINST_RETIRED.ANY\n");
}

fn without_a_pmu_a_hardware_event_says_what_can_be_counted() -> Outcome {
    let pmc = Pmc::open().unwrap();
    if pmc.machine().classes.iter().any(|info| info.class.is_hardware()) {
        return skip("the driver offers hardware counters here");
    }
    for event in ["instructions", "event=0xC0"] {
        let ran = run(&format!("pmcstat -p {event} workload"));
        ran.fails(69, "it can count SOFT");
        ran.says("hardware counter");
    }
    Ok(())
}

fn too_many_events_need_multiplex() {
    let seventeen = "-p page-faults ".repeat(17);
    run(&format!("pmcstat {seventeen} workload")).fails(71, "--multiplex");
    let ran = run(&format!("pmcstat --multiplex {seventeen} workload faults 30000")).ok();
    // Linux has a counter for every software event.
    assert!(
        ran.headings().len() == 17 && ran.err.contains(": estimate") != cfg!(target_os = "linux"),
        "{ran:?}"
    );
    assert_total_scales(1, |n| format!("pmcstat --multiplex -p page-faults workload faults {n}"));
}
