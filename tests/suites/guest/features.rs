//! Precise samples, branches, counts, energy, overflows and hybrid CPUs, in the module's test build.

use std::fs::File;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use libpmc::{Counter, Flags, Mode, Pmc, Request};
use pmc_tests::log::each_record;
use pmc_tests::model::{cause, cause_deferred, send_deferred, use_energy};
use pmc_tests::module::{Loaded, Setting};
use pmc_tests::os::pin;
use pmc_tests::pages::touch;
use pmc_tests::scenes::{self, QUANTUM};
use pmc_tests::tool::run;
use pmclog::Record;

pmc_tests::tests![
    a_precise_profile_names_the_function_that_caused_the_events,
    precise_samples_are_lost_once_the_kernel_can_run_guests,
    samples_carry_branches_counts_and_energy_and_stock_reads_the_log,
    the_release_module_adds_software_counts_and_refuses_the_rest,
    energy_is_counted_across_the_wrap,
    an_overflow_ends_the_turn_at_once_in_either_mode,
    a_process_is_counted_on_both_kinds_of_core,
];

fn started(pmc: &Pmc, request: &Request) -> Counter {
    pmc.allocate(request).inspect(|counter| counter.start().unwrap()).unwrap()
}

fn sampling(event: &str, flags: Flags) -> Request {
    Request::new(event, Mode::ProcessSampling).count(1000).flags(flags)
}

/// Logs `work` under these counters, and hands over each record. Stock must find the same samples.
fn record(requests: &[Request], work: impl FnOnce(), mut take: impl FnMut(&Record<'_>)) {
    let pmc = Pmc::open().unwrap();
    let log = pmc.open_log(File::create("log").unwrap()).unwrap();
    let counters: Vec<_> = requests.iter().map(|request| started(&pmc, request)).collect();
    work();
    drop((counters, log));
    let mut samples = 0;
    each_record("log", |record| {
        samples += usize::from(matches!(record, Record::CallChain { .. }));
        take(&record);
    });
    assert_eq!(run("/usr/sbin/pmcstat -R log").ok().out.matches("callchain").count(), samples);
}

fn a_precise_profile_names_the_function_that_caused_the_events() {
    for model in ["nehalem", "haswell", "skylake", "icelake", "alderlake"] {
        let _driver = Loaded::model(model);
        for (event, function) in
            [("instructions,precise", "scene_brisk"), ("instructions", "scene_sluggish")]
        {
            run(&format!("pmcstat -n 1000 -P {event} -O log workload skid 50500")).ok();
            let folded = run("pmcstat -R log --folded -").ok().out;
            assert!(
                folded.lines().count() == 1 && folded.ends_with(&format!("{function} 50\n")),
                "{model}: {folded}"
            );
        }
    }
}

fn precise_samples_are_lost_once_the_kernel_can_run_guests() {
    let _modules = [Loaded::model("skylake"), Loaded::new("pmctest")];
    let (requests, mut totals) = ([sampling("instructions,precise", Flags::empty())], None);
    let work = || {
        scenes::skid(2500);
        let _guests = Setting::new("debug.pmctest.guests", 1);
        scenes::skid(3000);
        let refusal = Pmc::open().unwrap().allocate(&requests[0]).unwrap_err();
        assert!(refusal.to_string().contains("vmm"), "{refusal}");
    };
    record(&requests, work, |record| {
        if let Record::Totals { events, samples_taken, samples_lost, .. } = *record {
            totals = Some([events, samples_taken, samples_lost]);
        }
    });
    assert_eq!(totals, Some([5500, 5, 3]));
}

fn samples_carry_branches_counts_and_energy_and_stock_reads_the_log() {
    let [brisk, sluggish] = scenes::places();
    for (model, dram) in [("skylake", Some(QUANTUM)), ("alderlake", None)] {
        let _driver = Loaded::model(model);
        let requests = [
            Request::process("instructions").flags(Flags::SAMPLE_COUNTS),
            sampling("unhalted-cycles", Flags::BRANCHES | Flags::SAMPLE_COUNTS | Flags::ENERGY),
        ];
        let (mut place, mut seen, mut full_stacks) = (0, [0; 3], 0);
        record(
            &requests,
            || scenes::phases(20),
            |record| match *record {
                Record::CallChain { addresses, .. } => place = addresses[0],
                // A switch empties the stack.
                Record::Branches { branches, .. } => {
                    let run = if place == brisk { 24 } else { 8 };
                    for (age, branch) in branches.iter().enumerate() {
                        let is_brisk = (age < run) == (place == brisk);
                        let expected = (if is_brisk { brisk } else { sluggish }, !is_brisk);
                        assert_eq!((branch.from, branch.is_mispredicted()), expected);
                    }
                    full_stacks += usize::from(branches.len() == 32);
                    seen[0] += 1;
                }
                Record::Counts { counts, .. } => {
                    assert_eq!(counts[0].events, if place == brisk { 3000 } else { 500 });
                    seen[1] += 1;
                }
                Record::Energy { microjoules, .. } => {
                    let [package, cores] = if place == brisk { [6, 4] } else { [2, 1] };
                    assert_eq!(microjoules, [Some(package * QUANTUM), Some(cores * QUANTUM), dram]);
                    seen[2] += 1;
                }
                _ => {}
            },
        );
        assert!(seen == [40; 3] && full_stacks > 0, "{model}: {seen:?}, {full_stacks}");
    }
}

fn the_release_module_adds_software_counts_and_refuses_the_rest() {
    let _driver = Loaded::new("hwpmc");
    let requests = [
        sampling("page-faults", Flags::SAMPLE_COUNTS),
        Request::process("page-faults").flags(Flags::SAMPLE_COUNTS),
    ];
    let mut faults = Vec::new();
    record(
        &requests,
        || touch(5500),
        |record| {
            if let Record::Counts { counts, .. } = record {
                faults.push(counts[0].events);
            }
        },
    );
    // The first period began before the other counter did.
    assert_eq!(faults[1..], [1000; 4]);
    for (flags, words) in [(Flags::BRANCHES, "LBR"), (Flags::ENERGY, "RAPL")] {
        let refusal =
            Pmc::open().unwrap().allocate(&sampling("page-faults", flags)).map(drop).unwrap_err();
        assert!(refusal.to_string().contains(words), "{refusal}");
    }
}

fn energy_is_counted_across_the_wrap() {
    let _driver = Loaded::model("skylake");
    let ran =
        run("pmcstat -c 1 -s energy-pkg -s energy-cores -s energy-ram workload phases 100").ok();
    assert_eq!(ran.counts(), [[800, 500, 200].map(|quanta| quanta * QUANTUM)]);

    // An idle CPU must have ticks too. Each step is three quarters of what the register holds.
    const STEP: u64 = 196_608_000_000;
    pin(0);
    let counter = started(&Pmc::open().unwrap(), &Request::system("energy-pkg", 1));
    for _ in 0..3 {
        use_energy([STEP, 0, 0]);
        std::thread::sleep(std::time::Duration::from_secs(2));
    }
    assert_eq!(counter.read().unwrap().value, 3 * STEP);
}

fn an_overflow_ends_the_turn_at_once_in_either_mode() {
    const ROUNDS: u32 = 30;
    static ASKED: AtomicU32 = AtomicU32::new(0);
    static SENT: AtomicU32 = AtomicU32::new(0);
    let _driver = Loaded::model("skylake");
    pin(0);
    let pmc = Pmc::open().unwrap();
    let on_cpu_0 = |event, mode| Request::new(event, mode).cpu(0);
    let flags = Flags::ROTATES | Flags::OVERFLOWS_ONLY;
    let _trigger =
        started(&pmc, &on_cpu_0("instructions", Mode::SystemSampling).count(1000).flags(flags));
    let counters = [(); 12]
        .map(|()| started(&pmc, &on_cpu_0("branches", Mode::SystemCounting).multiplex(true)));
    let sender = std::thread::spawn(|| {
        pin(1);
        for round in 1..=ROUNDS {
            while ASKED.load(SeqCst) < round {}
            send_deferred();
            SENT.store(round, SeqCst);
        }
    });
    for round in 1..=ROUNDS {
        cause(0xC4, 1);
        cause(0xC0, 1000);
        cause(0xC4, 100);
        cause(0xC0, 1000);
        cause(0xC4, 10_000);
        cause_deferred(0xC0, 1000);
        ASKED.store(round, SeqCst);
        while SENT.load(SeqCst) < round {}
    }
    sender.join().unwrap();
    let counted = [0, 4, 8].map(|index| counters[index].read().unwrap().turns.unwrap().counted);
    assert_eq!(counted, [1, 100, 10_000].map(|each| each * u64::from(ROUNDS)));
}

/// Writes a table for Alder Lake, and returns the start of a command that uses it.
pub fn with_hybrid_table() -> &'static str {
    let event = |unit, name, mask| {
        format!(
            r#"{{"Unit": "{unit}", "EventName": "{name}", "EventCode": "0xC4", "UMask": "{mask}"}}"#
        )
    };
    let events = [
        event("cpu_core", "CALLS", "0x02"),
        event("cpu_atom", "CALLS", "0xF9"),
        event("cpu_core", "BIG_CALLS", "0x02"),
    ];
    std::fs::create_dir_all("tables").unwrap();
    std::fs::write("tables/mapfile.csv", "GenuineIntel-6-97,v1,events.json,core").unwrap();
    std::fs::write("tables/events.json", format!("[{}]", events.join(","))).unwrap();
    "/usr/bin/env PMC_EVENTS_DIR=tables"
}

fn a_process_is_counted_on_both_kinds_of_core() {
    let _driver = Loaded::model("alderlake");
    let (env, pmcstat) = (with_hybrid_table(), pmc_tests::tool::path("pmcstat"));
    let ran = run(&format!(
        "{env} {pmcstat} -p calls -p big_calls workload cpu 0 calls 1000 cpu 1 calls 30"
    ))
    .ok();
    assert_eq!(ran.counts(), [[1060, 1000]]);
    assert!(
        ran.err.lines().any(|line| line.starts_with("# p/big_calls") && line.contains('%')),
        "{ran:?}"
    );
}
