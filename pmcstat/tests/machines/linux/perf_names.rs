//! Events as perf's users name them, events that only some cores have, and shared counters.

use serde_json::Value;

use super::machines::*;
use super::{Presented, Ran, Test};

pub fn tests() -> Vec<Test> {
    macro_rules! tests {
        ($($test:ident),*) => { vec![$((stringify!($test).to_owned(), Box::new($test) as _)),*] };
    }
    tests![
        spellings_become_these_attributes,
        mistakes_are_named,
        an_event_of_one_kind_of_core_is_marked_and_not_scaled,
        a_shared_counter_is_counted_once_in_its_unit,
        a_ratios_events_are_in_one_group_that_fits,
        a_tables_metric_gives_each_packages_bandwidth,
        the_shares_of_slots_follow_the_slots_in_one_group
    ]
}

pub fn counters(ran: &Ran) -> Vec<Value> {
    let last = ran.err.lines().rfind(|line| line.starts_with('{')).expect(&ran.err);
    let last: Value = serde_json::from_str(last).unwrap();
    last["counters"].as_array().unwrap().clone()
}

#[rustfmt::skip]
const SPELLINGS: [(&Machine, &[(&str, &str)]); 6] = [
    (&SAPPHIRE_RAPIDS, &[
        ("cpu/event=0x3c,umask=0/", "4:0x3c"),
        ("CPU/Event=0xa3,umask=4,cmask=4,inv,edge=0,name=stalls/u", "4:0x48004a3 no_kernel"),
        ("cpu/mem-loads,ldlat=30/:k", "4:0x1cd config1=30 no_user"),
        ("cpu/r412e/", "4:0x412e"),
        ("cpu/llc-misses/", "4:0x412e"),
        ("r003c", "4:0x3c"),
        ("branches:u", "4:0xc4 no_kernel"),
        ("slots", "4:0x400"),
        ("L1-dcache-load-misses:u", "3:0x10000 no_kernel"),
        ("l1_dcache_load_misses,os", "3:0x10000 no_user"),
        ("stalled-cycles-frontend", "0:0x7"),
        ("msr/aperf/", "11:0x1"),
        ("cycles", "11:0x0"),
    ]),
    (&RAPTOR_LAKE, &[
        ("r003c", "10:0x3c;4:0x3c"),
        ("cpu/event=0x3c/", "10:0x3c;4:0x3c"),
        ("cpu_atom/event=0x3c/u", "10:0x3c no_kernel"),
        ("cpu_core/branch-misses/", "0:0x400000005"),
        ("cpu_atom/llc-misses/", "10:0x412e"),
        ("L1-dcache-load-misses", "3:0x400010000;3:0xa00010000"),
        ("L1-dcache-loads", "3:0x400000000"),
    ]),
    (&ARROW_LAKE, &[("cpu_core/event=0xc2,umask=0x320/", "4:0x300000020c2")]),
    (&ZEN_4, &[("cpu/event=0x1a0,umask=1/", "4:0x1000001a0"), ("r1000001a0", "4:0x1000001a0")]),
    (&NEOVERSE, &[
        ("cycles:u", "8:0x11 no_kernel"),
        ("r31", "8:0x31"),
        ("armv8_pmuv3/inst_retired,long/", "8:0x8 config1"),
    ]),
    (&BIG_LITTLE, &[("remote_access", "9:0x31"), ("armv8_cortex_a55/event=0xc0/", "8:0xc0")]),
];

fn spellings_become_these_attributes() {
    for (machine, spellings) in SPELLINGS {
        let machine = Presented::new(machine);
        for (event, expected) in spellings {
            let ran = machine.run(&format!("pmcstat -p {event} true"));
            let bare = |call: &String| {
                call.replace(" task", "").replace(" inherit threads_only on_exec", "")
            };
            assert_eq!(Vec::from_iter(ran.calls.iter().map(bare)).join(";"), *expected, "{event}");
        }
    }
    let ran = Presented::new(&ZEN_4).run("pmcstat --events cpu/event=1,umask=2/u,msr/tsc/ true");
    let heading = Vec::from_iter(ran.err.lines().next().unwrap().split_whitespace());
    assert_eq!(heading, ["#", "p/cpu/event=1,umask=2/u", "p/msr/tsc/"]);
}

fn mistakes_are_named() {
    for (machine, event, status, why) in [
        (&SAPPHIRE_RAPIDS, "cpu/event=0x100/", 64, "\"event\" needs a number from 0 to 0xff"),
        (
            &SAPPHIRE_RAPIDS,
            "cpu/event=1,umsak=1/",
            64,
            "no event or term \"umsak\"; its terms are cmask, edge,",
        ),
        (&SAPPHIRE_RAPIDS, "cpu/event=1", 64, "between two slashes"),
        (&SAPPHIRE_RAPIDS, "page-faults:user", 64, "\"user\" is not a qualifier"),
        (&SAPPHIRE_RAPIDS, "cpu_atom/event=1/", 69, "no PMU called \"cpu_atom\""),
        (&SAPPHIRE_RAPIDS, "msr/tsc/u", 69, "cannot honour the qualifier \"usr\""),
        (&SAPPHIRE_RAPIDS, "msr/cpu_thermal_margin/", 69, "a level, and not a count"),
        (&SAPPHIRE_RAPIDS, "imc/cas_count_read/", 69, "count it in system mode"),
        (&SAPPHIRE_RAPIDS, "LLC-loads", 69, "lacks the event"),
        (&SAPPHIRE_RAPIDS, "sched:sched_switch", 69, "tracefs is not mounted"),
        // Linux would drop the extended unit mask, and count another event.
        (&SAPPHIRE_RAPIDS, "r300000020c2", 69, "lacks the event"),
        (&VIRTUAL, "llc-misses", 69, "virtual machine lacks the event"),
        (&VIRTUAL, "cpu/event=0x2e,umask=0x41/", 69, "virtual machine lacks the event"),
        (&VIRTUAL, "ref-cycles", 69, "virtual machine lacks the event"),
        (&NEOVERSE, "armv8_pmuv3_0/event=0x23/", 69, "lacks the event"),
    ] {
        Presented::new(machine).refuses(&format!("pmcstat -p {event} true"), status, why);
    }
}

fn an_event_of_one_kind_of_core_is_marked_and_not_scaled() {
    let machine = Presented::new(&RAPTOR_LAKE);
    let events = "page-faults,cpu_core/instructions/,cpu_atom/instructions/";
    let all = counters(&machine.run(&format!("pmcstat --json --events {events} ./work")));
    let sources = Vec::from_iter(all.iter().map(|it| it["source"].as_str().unwrap()));
    assert_eq!(sources, ["counter", "partial", "partial"]);
    let value = |index: usize| all[index]["value"].as_u64().unwrap();
    assert_eq!(value(1) + value(2), value(0));

    let ran = machine.run("pmcstat --total -s cpu_atom/instructions/ true");
    assert!(ran.err.contains("some CPUs are left out") && ran.calls.len() == 8, "{ran:?}");
    // This is the period of the clock that stands in for the event.
    let ran = machine.run("pmcstat -n 1000000 -P cpu_atom/instructions/ -O log ./work");
    assert!(ran.err.contains("kind of core") && !ran.err.contains("no samples"), "{ran:?}");
}

fn a_shared_counter_is_counted_once_in_its_unit() {
    let machine = Presented::new(&SAPPHIRE_RAPIDS);
    let ran =
        machine.run("pmcstat --json -c 3-20 -s imc/cas_count_read/ -s power/energy-pkg/ ./work");
    let on_each = |event| [0, 16].map(|cpu| format!("{event} all cpu={cpu}"));
    assert_eq!(
        ran.calls,
        ["12:0x2", "20:0xcf05", "21:0xcf05"].into_iter().flat_map(on_each).collect()
    );
    let all = counters(&ran);
    assert_eq!(Vec::from_iter(all.iter().map(|it| it["cpu"].as_u64().unwrap())), [3, 16, 3, 16]);
    let bytes = all[0]["value"].as_u64().unwrap();
    assert!(bytes > 0 && bytes.is_multiple_of(64), "each event is a line of 64 bytes: {bytes}");
}

fn a_ratios_events_are_in_one_group_that_fits() {
    let leaders = |machine: &Presented| {
        let calls = machine.run("pmcstat true").calls;
        let with = |word| calls.iter().filter(move |call| call.ends_with(word));
        let events = Vec::from_iter(with("leader").map(|call| call.split(' ').next().unwrap()));
        (events.join(" "), with("member").count())
    };
    assert_eq!(leaders(&Presented::new(&SAPPHIRE_RAPIDS)), ("4:0xc0".into(), 5));
    assert_eq!(
        leaders(&Presented::new(&RAPTOR_LAKE)),
        ("10:0x4f2e 10:0xc0 4:0x4f2e 4:0xc0".into(), 8)
    );
    // The watchdog has one of the six counters.
    let zen = Presented::new(&ZEN_4);
    assert_eq!(leaders(&zen), ("4:0xc0 4:0xff60".into(), 4));
    zen.write("proc/sys/kernel/nmi_watchdog", "0\n");
    assert_eq!(leaders(&zen), ("4:0xc0".into(), 5));
}

fn a_tables_metric_gives_each_packages_bandwidth() {
    let machine = Presented::new(&SAPPHIRE_RAPIDS);
    machine.write("none/mapfile.csv", "GenuineIntel-6-8F,v1,/u.json,uncore\nGenuineIntel-6-8F,v1,/m.json,metrics\nGenuineIntel-6-8F,v1,/c.json,core");
    machine.write("none/u.json", r#"{"Events": [{"Unit": "iMC", "EventName": "UNC_M_CAS_COUNT.RD", "EventCode": "0x05", "UMask": "0xcf"}]}"#);
    machine.write("none/m.json", r#"{"Metrics": [{"MetricName": "read", "Formula": "a * 64", "Events": [{"Name": "UNC_M_CAS_COUNT.RD", "Alias": "a"}]}]}"#);
    let ran = machine.run("pmcstat --json --system --metrics read ./work");
    assert_eq!(
        ran.calls,
        ["20:0xcf05", "21:0xcf05"]
            .iter()
            .flat_map(|it| [0, 16].map(|cpu| format!("{it} all cpu={cpu}")))
            .collect()
    );
    let (total, counts): (Value, _) = (serde_json::from_str(&ran.err).unwrap(), counters(&ran));
    let [first, second] = [0, 1].map(|nth| 64.0 * counts[nth]["value"].as_f64().unwrap());
    let metrics = total["metrics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["domain"].as_str(), it["value"].as_f64().unwrap()));
    assert_eq!(
        Vec::from_iter(metrics),
        [(Some("package 0"), first), (Some("package 1"), second), (None, first + second)]
    );
    assert!(
        machine
            .run("pmcstat -s unc_m_cas_count.rd true")
            .err
            .contains("s/16/unc_m_cas_count.rd: counted once for package 1")
    );
    assert!(machine.run("pmccontrol -L").out.contains("\tUNC_M_CAS_COUNT.RD\n"));
    machine.refuses("pmcstat --metrics read true", 69, "count it in system mode");
}

fn the_shares_of_slots_follow_the_slots_in_one_group() {
    let ran = Presented::new(&SAPPHIRE_RAPIDS).run("pmcstat --topdown ./work");
    let with = |word| {
        Vec::from_iter(
            ran.calls
                .iter()
                .filter(|it| it.ends_with(word))
                .map(|it| it.split(' ').next().unwrap()),
        )
    };
    assert_eq!(
        (with("leader"), with("member")),
        (vec!["4:0x400"], vec!["4:0x8000", "4:0x8100", "4:0x8200", "4:0x8300"])
    );
    assert!(
        ran.err.contains("Backend_Bound") && ran.err.contains("To see where: pmcstat -P "),
        "{ran:?}"
    );
    for machine in [&RAPTOR_LAKE, &ARROW_LAKE, &ZEN_4, &ZEN_5, &VIRTUAL] {
        assert!(Presented::new(machine).run("pmcstat --topdown ./work").err.contains("<=="));
    }
    Presented::new(&NEOVERSE).refuses("pmcstat --topdown true", 69, "is missing");
}
