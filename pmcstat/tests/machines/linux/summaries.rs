//! What a user does first on each machine: a summary, the whole system, a flame graph and a listing.

use std::collections::BTreeSet;

use super::machines::*;
use super::{Presented, Ran, Test};

/// The summary's hardware events, and each vendor's encodings for them.
const NAMES: [&str; 6] =
    ["instructions", "cpu-cycles", "branches", "branch-misses", "cache-references", "cache-misses"];
const INTEL: &[u64] = &[0xC0, 0x3C, 0xC4, 0xC5, 0x4F2E, 0x412E];
const AMD: &[u64] = &[0xC0, 0x76, 0xC2, 0xC3, 0xFF60, 0x0964];
/// Its table leaves a bit out of the unit mask for all requests to the L2 cache.
const AMD_ZEN_5: &[u64] = &[0xC0, 0x76, 0xC2, 0xC3, 0xF760, 0x0964];
const ARM: &[u64] = &[0x08, 0x11, 0x21, 0x22, 0x04, 0x03];

#[derive(Clone, Copy)]
struct Case {
    machine: &'static Machine,
    configs: &'static [u64],
    /// The classes between SOFT and PMU.
    classes: &'static str,
}

#[rustfmt::skip]
const CASES: [Case; 9] = [
    Case { machine: &RAPTOR_LAKE, configs: INTEL, classes: "TSC IAP IAF ENERGY" },
    Case { machine: &P_CORES_ONLY, configs: INTEL, classes: "TSC IAP IAF ENERGY" },
    Case { machine: &ARROW_LAKE, configs: INTEL, classes: "TSC IAP IAF ENERGY" },
    Case { machine: &SAPPHIRE_RAPIDS, configs: INTEL, classes: "TSC IAP IAF ENERGY" },
    Case { machine: &ZEN_4, configs: AMD, classes: "TSC K8 ENERGY" },
    Case { machine: &ZEN_5, configs: AMD_ZEN_5, classes: "TSC K8 ENERGY" },
    Case { machine: &VIRTUAL, configs: INTEL.split_at(4).0, classes: "TSC IAP IAF" },
    Case { machine: &NEOVERSE, configs: ARM, classes: "ARMV8" },
    Case { machine: &BIG_LITTLE, configs: ARM, classes: "ARMV8" },
];

pub fn tests() -> Vec<Test> {
    type Check = fn(Case);
    let kinds: [(&str, Check); 4] =
        [("program", program), ("system", system), ("flame graph", flame_graph), ("list", list)];
    let of = |case: Case| {
        kinds.map(|(name, test)| -> Test {
            (format!("{}: {name}", case.machine.name), Box::new(move || test(case)))
        })
    };
    CASES.into_iter().flat_map(of).collect()
}

/// The value on a summary's line for `event`.
fn value<'a>(ran: &'a Ran, event: &str) -> Option<&'a str> {
    let mut lines = ran.err.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    lines.find(|words| words.get(1) == Some(&event) && words[0] != "#").map(|words| words[0])
}

/// Checks that a summary has the case's events, and no mark but the one for those that it lacks.
fn check_summary(case: Case, ran: &Ran) {
    let shown = Vec::from_iter(NAMES.into_iter().filter(|name| value(ran, name).is_some()));
    assert_eq!(shown, NAMES[..case.configs.len()], "{}", ran.err);
    let marks = Vec::from_iter(ran.err.lines().filter(|line| line.starts_with('#')));
    let lacks = "# cannot count cache-references, cache-misses (the PMU of this virtual machine \
                 lacks the event); see `pmccontrol --check`";
    assert_eq!(marks, [lacks][..usize::from(shown.len() < NAMES.len())]);
    assert_eq!(ran.out, "12\n", "the command has its own limit on open files");
}

/// The calls without their groups, which [`perf_names`](super::perf_names) looks at.
fn ungrouped(ran: &Ran) -> BTreeSet<String> {
    ran.calls.iter().map(|call| call.replace(" leader", "").replace(" member", "")).collect()
}

/// Each of `configs` on each CPU, on the PMU of its kind of core.
fn on_each_cpu(machine: &Machine, configs: &[u64], rest: &str) -> BTreeSet<String> {
    let cpus = machine.cores.iter().flat_map(|it| machine.cpus_of(it).map(|cpu| (it.number, cpu)));
    let calls =
        |(pmu, cpu)| configs.iter().map(move |it| format!("{pmu}:{it:#x} all cpu={cpu}{rest}"));
    cpus.flat_map(calls).collect()
}

fn program(case: Case) {
    let ran = Presented::new(case.machine).run("pmcstat ./work");
    check_summary(case, &ran);
    let on = |kind: &Pmu| {
        Vec::from_iter(
            case.configs.iter().map(|it| format!("{}:{it:#x} task inherit on_exec", kind.number)),
        )
    };
    assert_eq!(ungrouped(&ran), case.machine.cores.iter().flat_map(on).collect());
    // The kinds' counts add up to the whole, and none is scaled for the time on another.
    for name in &NAMES[..case.configs.len()] {
        assert_eq!(value(&ran, name), value(&ran, "page-faults"), "{}", ran.err);
    }
    assert!(ran.err.contains("1.00 per cycle (IPC)"), "{}", ran.err);
}

fn system(case: Case) {
    let ran = Presented::new(case.machine).run("pmcstat --system ./work");
    check_summary(case, &ran);
    assert_eq!(ungrouped(&ran), on_each_cpu(case.machine, case.configs, ""));
}

fn flame_graph(case: Case) {
    let ran = Presented::new(case.machine).run("pmcstat --flamegraph - ./work");
    let counts = |call: &&String| !call.contains("period");
    let samplers = BTreeSet::from_iter(ran.calls.iter().filter(|call| !counts(call)).map(|call| {
        // A user who may not sample whole CPUs samples the threads, four times as often.
        let call = call.replace("period=750000", "period=2999999");
        call.replace(" task ", " all ").replace(" inherit", "").replace(" on_exec", "")
    }));
    assert_eq!(samplers, on_each_cpu(case.machine, &case.configs[1..2], " period=2999999"));
    assert!(ran.out.contains("<svg") && ran.out.contains("unhalted-cycles"), "{}", ran.err);
    // The work takes 60 ms. Those that are lost can be other processes' samples.
    let logged = ran.err.rsplit_once(" logged, ").and_then(|it| it.0.rsplit_once(' '));
    let logged: u32 = logged.expect(&ran.err).1.parse().unwrap();
    assert!(logged >= 45 && !ran.err.contains("no samples"), "{}", ran.err);
    assert!(!ran.err.contains("of the time"), "{}", ran.err);
}

fn list(case: Case) {
    let Ran { out, .. } = Presented::new(case.machine).run("pmccontrol -L");
    let classes = Vec::from_iter(out.lines().filter(|line| !line.starts_with('\t'))).join(" ");
    assert_eq!(classes, format!("SOFT {} PMU", case.classes));
    let has = |name: &str| out.contains(&format!("\t{name}\n"));
    assert!(has("L1-dcache-load-misses") && !has("LLC-loads"), "{out}");
    let (is_arm, name) = (case.configs == ARM, case.machine.name);
    for kind in case.machine.cores {
        let event = if is_arm { "inst_retired" } else { "instructions" };
        assert!(has(&format!("{}/{event}/", kind.name)), "{out}");
    }
    assert_eq!([has("msr/tsc/"), has("msr/cpu_thermal_margin/")], [!is_arm, false]);
    assert_eq!(has("uncore_imc/cas_count_read/"), name == SAPPHIRE_RAPIDS.name);
    assert_eq!(has("LLC_MISSES") || has("LONGEST_LAT_CACHE.MISS"), case.configs == INTEL, "{out}");
}
