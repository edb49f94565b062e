//! What Linux keeps from an ordinary user, and how they are told. Each test runs only after
//! [`need_confined_user`].

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::{Command, Stdio};

use libpmc::{ErrorKind, Pmc, Request};
use pmc_tests::log::each_record;
use pmc_tests::os;
use pmc_tests::tool::{Ran, command, command_as_nobody, path, run_as_nobody};
use pmc_tests::world::{Outcome, skip};
use pmclog::Record;

use crate::data::{counter, last};
use crate::need_root;

pmc_tests::tests![
    each_exec_that_ends_the_count_is_marked,
    root_is_told_too,
    a_set_id_bit_without_effect_is_not_marked,
    one_among_many_descendants_is_noticed,
    a_running_targets_exec_is_noticed,
    missing_samples_are_pointed_out,
    another_users_process_is_refused,
    another_users_descendant_is_marked,
    whole_cpus_are_refused,
    a_log_has_no_kernel_address,
];

/// Needs root, to become a user who may count their own processes in user mode and no more.
pub fn need_confined_user() -> Outcome {
    need_root()?;
    if fs::read_to_string("/proc/sys/fs/suid_dumpable").unwrap().trim() == "1" {
        return skip("with fs.suid_dumpable at 1, no exec ends a count");
    }
    match fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim() {
        "2" => os::need_set_id(),
        _ => skip("kernel.perf_event_paranoid is not 2"),
    }
}

fn install(name: &str, mode: u32) {
    install_copy(&path("workload"), name, mode);
}

/// Copies a program, for a user and a group that have no privilege and are not the test's.
pub fn install_copy(program: &str, name: &str, mode: u32) {
    fs::copy(program, name).unwrap();
    chown(name, Some(os::NOBODY - 1), Some(os::NOBODY - 1)).unwrap();
    fs::set_permissions(name, Permissions::from_mode(mode)).unwrap();
}

/// Whether the faults of `script` are marked, after checking that they are if `work` is missing.
#[track_caller]
fn is_marked(mut pmcstat: Command, script: &str, work: u64) -> bool {
    let total = last(&Ran::of(pmcstat.args(["--json", "sh", "-c", script])).ok());
    let faults = counter(&total, "page-faults");
    let is_short = faults["value"].as_u64().unwrap() < work;
    assert_eq!(faults["incomplete"], is_short, "{script}: {faults}");
    is_short
}

fn each_exec_that_ends_the_count_is_marked() {
    for (mode, ends) in [(0o755, false), (0o4755, true), (0o2755, true), (0o711, true)] {
        install("program", mode);
        let ran = run_as_nobody("./pmcstat -p faults ./program faults 3000").ok();
        assert_eq!([ran.total(0) < 3000, ran.err.contains("p/faults: incomplete")], [ends; 2]);
        for (options, script) in [
            ("-p page-faults", "exec ./program faults 3000"),
            ("-d -p page-faults", "exec ./program faults 3000"),
            ("-d -p page-faults", "(./program faults 3000; :); ./workload"),
            ("", "./program faults 3000; :"),
        ] {
            let pmcstat = command_as_nobody(&format!("./pmcstat {options}"));
            assert_eq!(is_marked(pmcstat, script, 3000), ends, "{mode:o} {options} {script}");
        }
        // This child was not to be counted.
        let pmcstat = command_as_nobody("./pmcstat -p page-faults");
        assert!(!is_marked(pmcstat, "./program; exec ./workload faults 3000", 3000));
    }
}

fn root_is_told_too() {
    install("program", 0o4755);
    assert!(is_marked(command("pmcstat -d -p page-faults"), "./program faults 3000; :", 3000));
}

fn a_set_id_bit_without_effect_is_not_marked() {
    install("program", 0o4755);
    nix::sys::prctl::set_no_new_privs().unwrap();
    let ran = run_as_nobody("./pmcstat -p faults ./program faults 3000").ok();
    assert!(ran.total(0) > 3000 && !ran.err.contains("incomplete"), "{ran:?}");
}

/// Their records would fill the rings several times over.
fn one_among_many_descendants_is_noticed() {
    let many = "for i in $(seq 200); do /bin/true & /bin/true; wait; done";
    for (mode, ends) in [(0o755, false), (0o4755, true)] {
        install("program", mode);
        let script = format!("{many}; ./program faults 150000; {many}");
        let pmcstat = command_as_nobody("./pmcstat -d -p page-faults");
        assert_eq!(is_marked(pmcstat, &script, 150_000), ends);
    }
}

/// Starts a shell whose `script` stops at `WAIT` until its input is closed.
fn waiting_shell(script: &str) -> std::process::Child {
    let mut shell = command("sh -c");
    shell.arg(script.replace("WAIT", "echo; read line"));
    crate::gaps::waiting(shell)
}

fn a_running_targets_exec_is_noticed() {
    install("plain", 0o755);
    install("set-id", 0o4755);
    os::become_nobody();
    // Its forks take a single process's ring around first.
    let forks = "for i in $(seq 200); do (:); done";
    let scripts = [
        ("WAIT; FORKS; exec WORK", false),
        ("WAIT; FORKS; WORK; :", true),
        ("(WAIT; WORK; :); :", true),
    ];
    let cases = [("plain", false), ("set-id", true)].map(|program| scripts.map(|it| (program, it)));
    for &((program, ends), (script, descendants)) in cases.as_flattened() {
        let script = script.replace("FORKS", forks);
        let mut shell =
            waiting_shell(&script.replace("WORK", &format!("./{program} faults 30000")));
        let requests =
            ["faults", "minor-faults"].map(|it| Request::process(it).descendants(descendants));
        let counters = Pmc::open().unwrap().allocate_together(&requests).unwrap();
        for counter in &counters {
            counter.attach(shell.id().cast_signed()).and_then(|()| counter.start()).unwrap();
            assert!(!counter.read().unwrap().incomplete);
        }
        assert!(shell.wait().unwrap().success());
        for reading in counters.iter().map(|counter| counter.read().unwrap()) {
            assert_eq!([reading.value < 30000, reading.incomplete], [ends; 2], "{reading:?}");
        }
    }
}

fn missing_samples_are_pointed_out() {
    for (mode, ends) in [(0o755, false), (0o4755, true)] {
        install("program", mode);
        for options in ["-q -d -P page-faults -O log", "--folded out"] {
            let mut pmcstat = command_as_nobody(&format!("./pmcstat {options} sh -c"));
            let ran = Ran::of(pmcstat.arg("./workload spin 20; ./program spin 20; :")).ok();
            assert_eq!(ran.err.contains("the samples are incomplete"), ends, "{ran:?}");
        }
    }
}

fn another_users_process_is_refused() {
    let mut theirs = waiting_shell("WAIT");
    for options in ["-p page-faults", "-d -p task-clock", "-P page-faults -O log"] {
        let line = format!("./pmcstat {options} -l 0.1 -t {}", theirs.id());
        run_as_nobody(&line).fails(77, "root");
    }
    // A summary has what `/proc` shows to anyone.
    let line = format!("./pmcstat --json -l 0.1 -t {}", theirs.id());
    let summary = last(&run_as_nobody(&line).ok());
    let faults = counter(&summary, "page-faults");
    assert!(faults["source"] == "resource-usage" && faults["incomplete"] == true, "{faults}");
    os::become_nobody();
    let counter = Pmc::open().unwrap().allocate(&Request::process("page-faults")).unwrap();
    let error = counter.attach(theirs.id().cast_signed()).unwrap_err();
    assert!(error.kind() == ErrorKind::Denied && error.to_string().contains("run as its user"));
    theirs.wait().unwrap();
}

fn another_users_descendant_is_marked() {
    for (mode, is_theirs) in [(0o755, false), (0o4755, true)] {
        install("program", mode);
        let mut shell = command_as_nobody("sh");
        let shell = shell.args(["-c", "./program paced 1; :"]).stdin(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        writeln!(shell.stdin.as_ref().unwrap()).unwrap();
        BufReader::new(shell.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        let line = format!("./pmcstat -d -p page-faults -l 0.05 -t {}", shell.id());
        let ran = run_as_nobody(&line).ok();
        assert_eq!(ran.err.contains("incomplete"), is_theirs, "{ran:?}");
        shell.wait().unwrap();
    }
}

fn whole_cpus_are_refused() {
    for options in ["-s page-faults,usr", "-s cpu-clock", "-S page-faults -O log"] {
        run_as_nobody(&format!("./pmcstat {options} ./workload"))
            .fails(77, "kernel.perf_event_paranoid from 2 to 0");
    }
}

fn a_log_has_no_kernel_address() {
    // Nearly all of its time is the kernel's.
    let line = "./pmcstat -U -n 1 -P page-faults -n 1 -P CLOCK.PROF -O log ./workload faults 30000";
    // The upper half, with up to five levels of page tables. The sign would not do: in a function
    // with no frame pointer, the walk takes any of the program's own data for an address. The fixed
    // page of `vsyscall` gives nothing away.
    let is_kernels = |address: &&u64| **address >> 56 == 0xFF && **address != 0xFFFF_FFFF_FF60_0000;
    let kernel_addresses = |mut pmcstat: Command| {
        Ran::of(&mut pmcstat).ok();
        let mut all = Vec::new();
        each_record("log", |record| match record {
            Record::CallChain { addresses, .. } => all.extend(addresses),
            Record::MapIn { start, .. } | Record::MappingDetail { start, .. } => all.push(start),
            _ => {}
        });
        assert!(all.len() > 1000);
        all.iter().filter(is_kernels).count()
    };
    assert_eq!(kernel_addresses(command_as_nobody(line)), 0);
    assert!(kernel_addresses(command(line)) > 0);
    run_as_nobody("./pmcstat -P page-faults,os -O log2 ./workload").fails(77, "from 2 to 1");
}
