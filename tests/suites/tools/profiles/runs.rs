//! From a program to a report, on either system.

use std::fs;
use std::net::{TcpListener, TcpStream};

use pmc_tests::harness::eventually;
use pmc_tests::split::{self, callgraph, samples_in, shares};
use pmc_tests::tool::{Ran, run, run_as_nobody, spawn};
use pmc_tests::world::Outcome;

use super::{assert_split, read, sample};
use crate::records::closing_line;

pmc_tests::tests![
    faults_split_three_two_one_in_a_run_and_in_its_log,
    cpu_time_splits_three_two_one_with_no_event_named,
    an_ordinary_user_gets_a_flame_graph,
    a_child_keeps_its_parents_files_and_a_plugin_replaces_another,
    a_missing_binary_gives_one_warning_and_offsets,
    a_rebuilt_binary_gives_one_warning_and_offsets,
    a_system_call_is_named_under_its_caller,
    a_log_that_is_cut_short_still_gives_a_report,
    a_log_can_come_over_tcp,
    a_report_that_cannot_be_made_is_refused_before_the_run,
];

fn faults_split_three_two_one_in_a_run_and_in_its_log() {
    split::fetch();
    let ran = sample("-O log --folded - -G graph", "faults 1000");
    assert_split(&ran.out);
    assert_eq!(samples_in(&ran.out, ""), closing_line(&ran)[1]);
    assert!(!ran.err.contains("stacks") && !ran.err.contains("offsets"), "{ran:?}");
    let graph = callgraph(&read("graph"));
    assert_eq!(
        ["three", "two", "one"].map(|f| graph[&format!("{f}<step<split<main")]),
        shares(&ran.out)
    );

    let again = run("pmcstat -R log --folded folded -G -").ok();
    assert_eq!((again.out, read("folded"), &*again.err), (read("graph"), ran.out, ""));
}

fn cpu_time_splits_three_two_one_with_no_event_named() {
    split::fetch();
    // One run is enough, except for an emulated guest on a busy host, which misses most ticks.
    let mut folded = String::new();
    for _ in 0..20 {
        if samples_in(&folded, "") < 1200 {
            folded += &run("pmcstat --folded - ./split fork spin 2000").ok().out;
        }
    }
    let counts = shares(&folded);
    let total: u64 = counts.iter().sum();
    assert!(total >= 700, "{folded}");
    for (count, sixths) in counts.into_iter().zip([3.0, 2.0, 1.0]) {
        assert!((count as f64 / total as f64 - sixths / 6.0).abs() < 0.08, "{counts:?}");
    }
}

fn an_ordinary_user_gets_a_flame_graph() {
    split::fetch();
    run_as_nobody("./pmcstat --flamegraph out.svg ./split spin 300").ok();
    let picture = read("out.svg");
    for name in ["main", "split", "three"] {
        assert_eq!(picture.matches(&format!("<title>{name} (")).count(), 1, "{name}: {picture}");
    }
}

fn a_child_keeps_its_parents_files_and_a_plugin_replaces_another() {
    split::fetch();
    let plugins = "open ./libfirst.so first open ./libsecond.so second open ./libfirst.so first";
    let folded = sample("--folded -", &format!("fork faults 1000 {plugins}")).out;
    assert_split(&folded);
    let thousands =
        ["first", "second"].map(|name| samples_in(&folded, &format!("main;step;{name};work")) / 10);
    assert_eq!(thousands, [200, 100], "{folded}");
}

fn one_warning_after(change: impl Fn(), words: &str) {
    split::fetch();
    sample("-O log", "faults 1000");
    super::leave_out(|record| matches!(record, pmclog::Record::Names { .. }));
    change();
    let ran = run("pmcstat -R log --folded - -G graph --pprof pprof").ok();
    assert!(ran.err.lines().count() == 1 && ran.err.contains("libsplit.so"), "{ran:?}");
    assert!(ran.err.contains(words) && shares(&ran.out)[0] >= 3000, "{ran:?}");
    let offsets = ran.out.lines().filter(|line| line.contains(";main;split;step;libsplit.so+0x"));
    assert!(samples_in(&offsets.collect::<Vec<_>>().join("\n"), "") >= 2000, "{ran:?}");
    assert_eq!(run("pmcstat -q -R log -G -").ok().err, "");
}

fn a_missing_binary_gives_one_warning_and_offsets() {
    one_warning_after(|| fs::rename("libsplit.so", "moved").unwrap(), "cannot read");
    let copy = format!("root{}", std::env::current_dir().unwrap().display());
    fs::create_dir_all(&copy).unwrap();
    fs::rename("moved", format!("{copy}/libsplit.so")).unwrap();
    fs::rename("split", format!("{copy}/split")).unwrap();
    assert_split(&run("pmcstat -R log -r root --folded -").ok().out);
}

fn a_rebuilt_binary_gives_one_warning_and_offsets() {
    one_warning_after(|| fs::rename("libfirst.so", "libsplit.so").unwrap(), "build ID differs");
}

fn a_system_call_is_named_under_its_caller() -> Outcome {
    crate::need_root()?;
    split::fetch();
    let ran = run("pmcstat --folded - ./split faults 10000").ok();
    let in_kernel: Vec<_> =
        ran.out.lines().filter_map(|line| line.split_once(";three;work;")).collect();
    assert!(
        !in_kernel.is_empty() && !in_kernel.iter().any(|(_, rest)| rest.contains("[unknown]")),
        "{ran:?}"
    );
    // The kernel's file or its list of symbols may not be at hand, and then a warning names it.
    assert!(
        in_kernel.iter().any(|(_, rest)| rest.contains("fault")) || ran.err.contains("kernel"),
        "{ran:?}"
    );
    Ok(())
}

fn a_log_that_is_cut_short_still_gives_a_report() {
    split::fetch();
    sample("-O log", "faults 1000");
    let log = fs::read("log").unwrap();
    fs::write("log", &log[..log.len() / 2 + 1]).unwrap();
    run("pmcstat -R log --folded folded").fails(65, "cut short");
    assert!((1000..2000).contains(&shares(&read("folded"))[0]));
}

fn a_log_can_come_over_tcp() -> Outcome {
    split::fetch();
    sample("-O log", "faults 1000");
    let Ok(address) = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()) else {
        return pmc_tests::world::skip("there is no loopback interface");
    };
    let reader = spawn(&format!("pmcstat -R {address} --folded -"));
    eventually("pmcstat listens", || {
        let send = |mut to| std::io::copy(&mut fs::File::open("log").unwrap(), &mut to).unwrap();
        TcpStream::connect(address).map(send).is_ok()
    });
    assert_split(&Ran::wait(reader).ok().out);
    Ok(())
}

fn a_report_that_cannot_be_made_is_refused_before_the_run() {
    fs::write("kept", "old").unwrap();
    for (options, status, words) in [
        ("--folded no/file", 71, "no/file"),
        ("--folded new -G new", 64, "name another"),
        ("-O kept -G kept", 64, "name another"),
        ("-O - --folded -", 64, "standard output"),
        ("-G kept -z 0", 64, "-z"),
        ("-G kept -i main", 64, "-i"),
        ("-T -f colour=1", 64, "threshold="),
        ("-g -D nowhere", 64, "nowhere"),
        ("-G kept -e", 64, "-g"),
        ("-G kept --repeat 2", 64, "--repeat"),
        ("-G kept -P no-such-event", 64, "no-such-event"),
    ] {
        run(&format!("pmcstat {options} mkdir ran")).fails(status, words);
    }
    run("pmcstat -G kept").fails(64, "no command");
    run("pmcstat -R kept -G kept").fails(64, "name another");
    run("pmcstat -R kept -G new").fails(65, "bad log");
    assert!(read("kept") == "old" && !fs::exists("ran").unwrap() && !fs::exists("new").unwrap());
}
