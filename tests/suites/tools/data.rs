//! Counts for programs, and the options that shape the table.

use std::fs;

use pmc_tests::harness::on_stock;
use pmc_tests::tool::{Ran, assert_scales, command, path, run, run_as_nobody};
use pmc_tests::world::{Outcome, skip};
use serde_json::Value;

use crate::need_root;

pmc_tests::tests![
    a_list_counts_descendants_and_takes_perfs_qualifiers,
    intervals_add_up_to_the_last_object,
    timestamps_rise,
    total_sums_the_cpus,
    a_hostile_name_stays_text_and_output_stays_apart,
    each_thread_has_its_own_count,
];

pub fn objects(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

/// The last object of a run with `--json`.
pub fn last(ran: &Ran) -> Value {
    objects(&ran.err).pop().expect("an object")
}

#[track_caller]
pub fn counter<'a>(object: &'a Value, event: &str) -> &'a Value {
    let found = object["counters"].as_array().unwrap().iter().find(|it| it["event"] == event);
    found.unwrap_or_else(|| panic!("no {event} in {object}"))
}

#[track_caller]
pub fn value(object: &Value, event: &str) -> u64 {
    counter(object, event)["value"].as_u64().unwrap()
}

fn a_list_counts_descendants_and_takes_perfs_qualifiers() {
    assert_scales(2, |n| {
        let ran =
            run(&format!("pmcstat --events faults,page-faults:u workload faults {n} child {n}"))
                .ok();
        assert_eq!(ran.headings(), ["p/faults", "p/page-faults:u"]);
        assert!(ran.total(0) >= ran.total(1), "{ran:?}");
        ran.total(1)
    });
}

fn intervals_add_up_to_the_last_object() {
    let ran =
        run("pmcstat --json -w 0.01 -p page-faults workload faults 700 naps 300 faults 700 exit 3");
    let mut all = objects(&ran.err);
    let total = all.pop().unwrap();
    assert!(
        ran.status == Some(3) && total["exit_status"] == 3 && total["kind"] == "total",
        "{total}"
    );
    assert!(!all.is_empty() && all.iter().all(|object| object["kind"] == "interval"));
    let sum: u64 = all.iter().map(|object| value(object, "page-faults")).sum();
    assert!(sum == value(&total, "page-faults") && sum >= 1400, "{ran:?}");
    let faults = counter(&total, "page-faults");
    assert!(
        faults["scope"] == "process" && faults["cpu"].is_null() && faults["source"].is_string()
    );
    assert!(faults["time_enabled_ns"].as_u64().unwrap() >= 300_000_000, "{faults}");
    assert_eq!(faults["time_enabled_ns"], faults["time_running_ns"]);
}

fn timestamps_rise() {
    let ran = run("pmcstat --timestamps -w 0.02 -p page-faults workload naps 300").ok();
    assert_eq!(ran.headings(), ["time-ms", "p/page-faults"]);
    let times: Vec<u64> = ran.counts().iter().map(|line| line[0]).collect();
    assert!(times.is_sorted() && times[0] >= 20 && times[times.len() - 1] >= 300, "{ran:?}");
}

fn total_sums_the_cpus() -> Outcome {
    need_root()?;
    let cpus = libpmc::Pmc::open().unwrap().machine().active_cpus.len();
    let each = last(&run("pmcstat --json --system --events faults workload").ok());
    assert!(
        each["counters"].as_array().unwrap().len() == cpus
            && counter(&each, "faults")["cpu"].is_u64()
    );
    let ran = run("pmcstat --total -s faults -s faults workload threads 2000").ok();
    assert_eq!(ran.headings(), ["s/all/faults"; 2]);
    assert!(ran.total(0) >= 8000 && ran.total(1) >= 8000, "{ran:?}");
    Ok(())
}

fn a_hostile_name_stays_text_and_output_stays_apart() {
    let name = "=cmd|\"a,b\"\n\x1b[2J";
    fs::copy(path("workload"), name).unwrap();
    let measure = |options: &str| {
        let mut pmcstat = command(&format!("pmcstat -o counts {options}"));
        fs::write("input", "own output\n").unwrap();
        pmcstat.env("PATH", ".").args([name, "paced", "1"]).stdin(fs::File::open("input").unwrap());
        let ran = Ran::of(&mut pmcstat).ok();
        assert!(ran.out.starts_with("own output\n") && ran.err.is_empty(), "{ran:?}");
        let text = fs::read_to_string("counts").unwrap();
        assert!(!text.contains(['\x1b']) && !text.contains("own output"), "{text}");
        text
    };
    assert_eq!(objects(&measure("--json"))[0]["command"], format!("'{name}' paced 1"));
    for options in ["", "--repeat 2"] {
        assert!(measure(options).contains("\"\\n\\u{1b}[2J"));
        let text = measure(&format!("--csv {options}"));
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let place = reader.headers().unwrap().iter().position(|name| name == "command").unwrap();
        let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
        assert!(
            rows.iter().any(|row| &row[0] == "page-faults" && row[3].parse::<u64>().unwrap() > 0)
        );
        assert!(
            rows.iter().all(|row| &row[place] == "'=cmd|\"a,b\"\\n\\u{1b}[2J' paced 1"),
            "{text}"
        );
    }
    fs::copy(path("workload"), "@SUM").unwrap();
    Ran::of(command("pmcstat --csv @SUM").env("PATH", ".")).ok().says(",'@SUM,");
}

fn each_thread_has_its_own_count() -> Outcome {
    if on_stock() {
        run("pmcstat --per-thread workload").fails(69, "FreeBSD's own");
        return skip("stock's module cannot count threads, which pmcstat has said");
    }
    let steps = "./workload faults 3000 threads 1000 child 2000";
    for options in ["", "-d -p page-faults"] {
        let line = format!("./pmcstat --json --per-thread {options} {steps}");
        let mut all = objects(&run_as_nobody(&line).ok().err);
        let total = value(&all.pop().unwrap(), "page-faults");
        let mut counts: Vec<u64> = all.iter().map(|thread| value(thread, "page-faults")).collect();
        assert_eq!(counts.iter().sum::<u64>(), total, "{all:?}");
        counts.sort_unstable();
        assert_eq!(counts.iter().map(|count| count / 1000).collect::<Vec<_>>(), [1, 1, 1, 1, 2, 3]);
        // The first thread also sets up what the others use again.
        assert!(counts[2] < 1010, "{counts:?}");
        assert!(all.iter().all(|thread| thread["command"] == "workload" && thread["tid"].is_u64()));
    }
    let ran = run("pmcstat --per-thread -p page-faults workload threads 1000 child 2000").ok();
    assert!(
        ran.headings() == ["pid", "tid", "p/page-faults"] && ran.counts().len() == 5,
        "{ran:?}"
    );
    Ok(())
}
