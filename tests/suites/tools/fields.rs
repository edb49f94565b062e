//! The fields that scripts depend on. More may come, but none may go or change its type or column.

use std::collections::BTreeSet;

use libpmc::{Pmc, Request};
use pmc_tests::harness::on_stock;
use pmc_tests::tool::{Ran, command, run};
use pmc_tests::world::{Outcome, skip};
use serde_json::Value;

use crate::data::{last, objects};

pmc_tests::tests![of_counts, of_threads, of_statistics, of_listings, of_csv];

const COUNTER: &str = "event:text scope:text cpu:null value:integer unit:text source:text \
                       incomplete:bool time_enabled_ns:integer time_running_ns:integer";
const EVERY_OBJECT: &str = "kind:text elapsed_ns:integer counters:list";

/// Checks that `object` has just these fields, each given as `name:type`.
#[track_caller]
fn assert_fields(object: &Value, fields: &[&str]) {
    let type_of = |value: &Value| match value {
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Number(number) if number.is_f64() => "real",
        Value::Number(_) => "integer",
        Value::String(_) => "text",
        Value::Array(_) => "list",
        Value::Object(_) => "object",
    };
    let found = object.as_object().expect("an object").iter();
    let found: BTreeSet<_> =
        found.map(|(name, value)| format!("{name}:{}", type_of(value))).collect();
    assert_eq!(found, fields.join(" ").split(' ').map(str::to_owned).collect(), "{object}");
}

fn of_counts() {
    let all =
        objects(&run("pmcstat --json --timestamps -w 0.01 -p faults workload naps 200").ok().err);
    let (interval, total) = (&all[0], all.last().unwrap());
    assert_eq!([&interval["kind"], &total["kind"]], ["interval", "total"]);
    assert_fields(interval, &[EVERY_OBJECT, "timestamp:real"]);
    assert_fields(
        total,
        &[EVERY_OBJECT, "timestamp:real command:text exit_status:integer not_counted:list"],
    );
    let faults = &total["counters"][0];
    assert_fields(faults, &[COUNTER]);
    assert_eq!(
        ["event", "scope", "unit"].map(|name| &faults[name]),
        ["faults", "process", "events"]
    );

    let summary = last(&run("pmcstat --json workload").ok());
    let counters = summary["counters"].as_array().unwrap();
    counters.iter().for_each(|counter| assert_fields(counter, &[COUNTER]));
    let mut units: BTreeSet<_> = counters.iter().map(|it| it["unit"].as_str().unwrap()).collect();
    // Only Linux has the peak memory.
    assert_eq!(units.remove("bytes"), cfg!(target_os = "linux"));
    assert_eq!(Vec::from_iter(units), ["events", "ns"]);
    for missing in summary["not_counted"].as_array().unwrap() {
        assert_fields(missing, &["event:text reason:text"]);
    }
    if crate::need_root().is_ok() {
        let total = last(&run("pmcstat --json -c 0 -s faults -l 0.01").ok());
        assert_fields(&total, &[EVERY_OBJECT, "command:null exit_status:null not_counted:list"]);
        assert_fields(&total["counters"][0], &[&COUNTER.replace("cpu:null", "cpu:integer")]);
        assert_eq!(total["counters"][0]["scope"], "system");
    }
}

fn of_threads() -> Outcome {
    let ran = run("pmcstat --json --per-thread -p faults workload threads 1");
    if on_stock() || ran.status == Some(77) {
        return skip("this driver or this user has no counts by thread");
    }
    let thread = &objects(&ran.ok().err)[0];
    assert_eq!(thread["kind"], "thread");
    assert_fields(thread, &[EVERY_OBJECT, "pid:integer tid:integer command:text thread:text"]);
    assert_fields(&thread["counters"][0], &[COUNTER]);
    Ok(())
}

fn of_statistics() {
    const COMMAND: &str = "command:text command_index:integer runs:integer failed_runs:integer";
    const CHANGE: &str = "change:real change_low:real change_high:real change_percent:real";
    let mut pmcstat = command("pmcstat --json -p faults --repeat 2 --compare true true false");
    let all = last(&Ran::of(&mut pmcstat));
    assert_eq!(all["kind"], "statistics");
    assert_fields(
        &all,
        &[
            "kind:text commands:list counters:list confidence:real exit_status:integer not_counted:list",
        ],
    );
    assert_fields(&all["commands"][2], &[COMMAND, "failures:list"]);
    assert_fields(&all["commands"][2]["failures"][0], &["ending:text runs:integer"]);
    let first = format!("{} significant:null verdict:null", CHANGE.replace("real", "null"));
    for (index, change) in
        [first, format!("{CHANGE} significant:bool verdict:text")].iter().enumerate()
    {
        let mut counters = all["counters"].as_array().unwrap().iter();
        let counter = counters.find(|it| it["command_index"] == index).unwrap();
        assert_fields(
            counter,
            &[
                COUNTER,
                COMMAND,
                change,
                "mean:real stddev:real min:integer max:integer median:real values:list",
            ],
        );
    }
}

fn of_listings() -> Outcome {
    const EVENT: &str = "name:text class:text description:text selector:text";
    let listing = |line: &str| objects(&run(line).ok().out).remove(0);
    assert_fields(&listing("pmcstat --json --cpuid GenuineIntel-6-5E -u llc-misses"), &[EVENT]);
    for tool in ["pmcstat", "pmccontrol"] {
        let all = listing(&format!("{tool} --json -L"));
        assert_fields(&all, &["classes:list"]);
        assert_fields(&all["classes"][0], &["class:text events:list"]);
        assert_fields(
            &all["classes"][0]["events"][0],
            &[&EVENT.replace("selector:text", "selector:null")],
        );
    }
    assert_fields(
        &listing("pmccontrol --json -s"),
        &[
            "interrupts_processed:integer interrupts_ignored:integer sampling_stalls:integer",
            "syscalls:integer syscall_errors:integer log_sweeps:integer",
            "buffer_requests:integer buffer_requests_failed:integer",
        ],
    );

    let counter = Pmc::open().unwrap().allocate(&Request::process("faults")).unwrap();
    let all = listing("pmccontrol --json -l");
    assert_fields(&all, &["cpu_type:text cpus:list"]);
    assert_fields(&all["cpus"][0], &["cpu:integer rows:list"]);
    let row = &all["cpus"][0]["rows"][counter.id().row() as usize];
    if on_stock() {
        return skip("stock's module does not name a row's owner");
    }
    let user = &row["user"];
    assert_fields(
        row,
        &["row:integer name:text class:text enabled:bool disposition:text user:object"],
    );
    assert_fields(user, &["pid:integer event:text mode:text period:null"]);
    assert_eq!([&row["disposition"], &user["mode"]], ["THREAD", "TC"]);
    Ok(())
}

fn of_csv() {
    let counter = "event,scope,cpu,value,time_enabled_ns,time_running_ns,source,incomplete,unit";
    for (options, rest) in [
        ("", "kind,elapsed_ns,timestamp,pid,tid,command,exit_status,thread,domain,reason"),
        (
            "--repeat 2",
            "command,command_index,runs,failed_runs,mean,stddev,min,max,change,change_percent,\
             change_low,change_high,significant,exit_status,median,verdict,domain,reason",
        ),
    ] {
        let ran = run(&format!("pmcstat --csv {options} -p faults workload")).ok();
        assert_eq!(ran.err.lines().next().unwrap(), format!("{counter},{rest}"));
    }
}
