//! Every way of ending a run gives its results, and the command gets the signals that it would have had.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use nix::sys::signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, Signal};
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use pmc_tests::harness::{eventually, set_action};
use pmc_tests::split::samples_in;
use pmc_tests::tool::{Ran, command, path};

use crate::running::{round, send, spawn_paced};

pmc_tests::tests![
    a_closed_terminal_or_quit_still_gives_the_report,
    an_ignored_hangup_ends_nothing,
    a_file_size_limit_is_as_a_full_disk,
    a_reader_that_never_reads_is_given_up,
    the_command_inherits_what_pmcstat_did,
];

fn shell(script: &str) -> Ran {
    Ran::of(command("sh -c").arg(script).env("PMCSTAT", path("pmcstat")))
}

fn a_closed_terminal_or_quit_still_gives_the_report() {
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0).unwrap();
    // Once a terminal has closed, the counts cannot be printed.
    for (signal, counts, status) in
        [(SIGHUP, "counts", 129), (SIGQUIT, "counts", 131), (SIGHUP, "/dev/full", 71)]
    {
        let events = "-p page-faults -n 1000 -P page-faults";
        let mut pmcstat =
            spawn_paced(&format!("pmcstat {events} -o {counts} --folded out workload paced 20000"));
        round(&mut pmcstat);
        let input = pmcstat.stdin.take();
        send(&pmcstat, signal);
        // A command that has missed the signal must not keep the pipes open.
        pmcstat.wait().unwrap();
        drop(input);
        let ran = Ran::wait(pmcstat);
        assert_eq!(ran.status, Some(status), "{ran:?}");
        assert!(samples_in(&fs::read_to_string("out").unwrap(), "") >= 18, "{ran:?}");
        fs::remove_file("out").unwrap();
    }
}

fn an_ignored_hangup_ends_nothing() {
    set_action(SIGHUP, libc::SIG_IGN);
    let mut pmcstat = spawn_paced("pmcstat -p page-faults workload paced 1000");
    round(&mut pmcstat);
    send(&pmcstat, SIGHUP);
    round(&mut pmcstat);
    assert!(Ran::wait(pmcstat).ok().total(0) > 2000);
}

fn a_file_size_limit_is_as_a_full_disk() {
    shell("$PMCSTAT -P page-faults -O log true").ok();
    for options in
        ["-P page-faults -O new true", "-o new true", "--flamegraph new true", "-R log -o new"]
    {
        let ran = shell(&format!("ulimit -f 0; exec $PMCSTAT {options}"));
        assert!(ran.status == Some(71) && ran.err.contains("File too large"), "{options}: {ran:?}");
    }
}

fn a_reader_that_never_reads_is_given_up() {
    let runs = [
        ("-w 0.001 -p page-faults -o fifo", Some(SIGTERM)),
        ("-w 0.001 -p page-faults -o fifo", Some(SIGINT)),
        ("-w 0.001 -p page-faults -o fifo -l 0.5", None),
        ("--json -o fifo", Some(SIGINT)),
        ("-P page-faults --flamegraph fifo", Some(SIGTERM)),
        ("-n 1 -P page-faults -O fifo", Some(SIGTERM)),
    ];
    // FreeBSD can enlarge a full pipe for the driver. So each run has its own, and the log is longer
    // than any pipe.
    let runs = runs.map(|(options, signal)| {
        mkfifo("fifo", Mode::S_IRWXU).unwrap();
        let mut how = File::options();
        let mut fifo =
            how.read(true).write(true).custom_flags(libc::O_NONBLOCK).open("fifo").unwrap();
        while fifo.write(&[0; 512]).is_ok() {}
        let mut pmcstat = spawn_paced(&format!("pmcstat {options} workload paced 3000"));
        round(&mut pmcstat);
        fs::remove_file("fifo").unwrap();
        signal.into_iter().for_each(|signal| send(&pmcstat, signal));
        (options, pmcstat, fifo)
    });
    for (options, mut pmcstat, _fifo) in runs {
        eventually(options, || pmcstat.try_wait().unwrap().is_some());
        let ran = Ran::wait(pmcstat);
        assert!(ran.status == Some(71) && ran.err.contains("cut short"), "{options}: {ran:?}");
    }
}

fn the_command_inherits_what_pmcstat_did() {
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0).unwrap();
    // FreeBSD's shell catches SIGQUIT, and a Linux may have no `kill` but the shell's.
    let kill = if cfg!(target_os = "freebsd") { "exec /bin/kill" } else { "kill" };
    for signal in [Signal::SIGPIPE, SIGHUP, SIGINT, SIGQUIT, SIGTERM, Signal::SIGXFSZ] {
        set_action(signal, libc::SIG_DFL);
        for (trap, status) in [("''", 0), ("-", 128 + signal as i32)] {
            let number = signal as i32;
            let ran = shell(&format!(
                "trap {trap} {number}; exec $PMCSTAT -p page-faults sh -c '{kill} -{number} $$'"
            ));
            assert_eq!(ran.status, Some(status), "{signal}: {ran:?}");
        }
    }
    let ran = shell("$PMCSTAT -p page-faults cat <&-");
    assert!(ran.status != Some(0) && ran.err.contains("Bad file descriptor"), "{ran:?}");
}
