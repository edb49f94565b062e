//! No output destroys a program, a log or another output, and no name commands a terminal.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use pmc_tests::tool::{Ran, command, path, run};

pmc_tests::tests![
    no_output_replaces_an_executable,
    a_log_is_for_its_owner_alone,
    a_dash_is_standard_output,
    the_commands_output_stays_out_of_a_log_or_a_picture,
    two_outputs_never_share_a_file,
    a_log_that_is_read_is_never_written,
    names_reach_a_terminal_as_text,
];

const SAMPLE: &str = "pmcstat -q -P page-faults";

fn no_output_replaces_an_executable() {
    let elf = fs::read(path("workload")).unwrap();
    for (bytes, mode) in
        [(&elf[..], 0o755), (&elf, 0o644), (b"#!/bin/sh\n", 0o777), (b"true\n", 0o700)]
    {
        fs::write("prog", bytes).unwrap();
        fs::set_permissions("prog", Permissions::from_mode(mode)).unwrap();
        for option in "--flamegraph --folded --pprof -G -F -m -a -o -O".split(' ') {
            run(&format!("{SAMPLE} {option} ./prog true")).fails(64, "it is an executable");
        }
        assert!(fs::read("prog").unwrap() == bytes);
    }
}

fn a_log_is_for_its_owner_alone() {
    nix::sys::stat::umask(nix::sys::stat::Mode::empty());
    fs::write("old", "text").unwrap();
    for log in ["new", "old"] {
        run(&format!("{SAMPLE} -O {log} true")).ok();
        assert_eq!(fs::metadata(log).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

fn a_dash_is_standard_output() {
    let ran = run("pmcstat -o - -p page-faults true").ok();
    assert!(ran.out.contains("p/page-faults") && !fs::exists("-").unwrap(), "{ran:?}");
}

fn the_commands_output_stays_out_of_a_log_or_a_picture() {
    for option in ["-O -", "-O /dev/stdout", "--flamegraph -", "--pprof -"] {
        let mut pmcstat = command(&format!("{SAMPLE} {option} echo 123456"));
        let ran = Ran::of(pmcstat.stdout(File::create("out").unwrap())).ok();
        let out = String::from_utf8_lossy(&fs::read("out").unwrap()).into_owned();
        assert!(ran.err.starts_with("123456\n") && !out.contains("123456\n"), "{option}: {ran:?}");
        if option.starts_with("-O") {
            run("pmcstat -R out").ok();
        }
    }
    assert_eq!(run(&format!("{SAMPLE} -O log echo kept")).ok().out, "kept\n");
}

fn two_outputs_never_share_a_file() {
    for options in [
        "--folded - --flamegraph -",
        "-G - -F -",
        "-G - --folded /dev/stdout",
        "-o text -G - -a -",
        "-T --pprof -",
        "-o - --flamegraph -",
        "-O - -o -",
        "-O - -T",
        "-O /dev/stdout -G -",
        "-O /dev/stderr",
    ] {
        run(&format!("{SAMPLE} {options} mkdir ran")).fails(64, "cannot write");
    }
    assert!(!fs::exists("ran").unwrap());
    for options in ["-o text -G - --folded -", "-T -G -", "-O /dev/null -G /dev/null -F /dev/null"]
    {
        run(&format!("{SAMPLE} {options} true")).ok();
    }
}

fn a_log_that_is_read_is_never_written() {
    run(&format!("{SAMPLE} -O log true")).ok();
    let (before, append) =
        (fs::read("log").unwrap(), || File::options().append(true).open("log").unwrap());
    for options in
        ["-R log", "-R -", "-R log -G -", "-R log --folded -", "-R log -T", "-R log -o /dev/stdout"]
    {
        let mut pmcstat = command(&format!("pmcstat {options}"));
        Ran::of(pmcstat.stdin(File::open("log").unwrap()).stdout(append()))
            .fails(64, "it is the log");
    }
    assert_eq!(
        Ran::of(command("pmcstat -R log").stdout(append()).stderr(append())).status,
        Some(64)
    );
    assert!(fs::read("log").unwrap() == before);
}

fn names_reach_a_terminal_as_text() {
    let name = "./a\u{9b}\u{202e}\u{7f}b";
    fs::copy(path("workload"), name).unwrap();
    for options in ["", "--json", "--csv", "--repeat 1", "--repeat 1 --json", "-p"] {
        let ran = Ran::of(command(&format!("pmcstat {options}")).arg(name));
        assert!(!ran.err.contains(['\u{9b}', '\u{202e}', '\u{7f}']), "{options}: {ran:?}");
        if options == "--json" {
            let total: serde_json::Value = serde_json::from_str(&ran.err).unwrap();
            assert!(total["command"].as_str().unwrap().contains(name), "{ran:?}");
        }
    }
}
