//! Where `pmcstat`'s logs go, what happens when that fails, and reading them back.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Child;

use nix::sys::signal::SIGINT;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use pmc_tests::harness::eventually;
use pmc_tests::module::Setting;
use pmc_tests::tool::{Ran, command, run, spawn};
use pmc_tests::world::Outcome;

use crate::records::{closing_line, printed, records};
use crate::running::{send, spawn_paced};

pmc_tests::tests![
    a_stalled_reader_loses_samples_and_each_is_counted,
    an_interrupt_gives_up_on_a_stalled_reader,
    a_full_disk_ends_the_run,
    a_closed_pipe_ends_the_run,
    a_killed_run_leaves_a_log_that_is_cut_short,
    a_run_that_fails_to_start_leaves_the_log_alone,
    a_log_goes_to_a_socket,
    a_log_goes_through_standard_streams,
    a_damaged_log_gives_its_whole_records,
    a_version_1_log_prints_as_it_did,
    stocks_allocations_get_their_names,
];

const SAMPLE: &str = "pmcstat -n 1000 -P page-faults";
const VERSION_1: &[u8] = include_bytes!("../../../crates/pmclog/tests/data/version-1.pmclog");
const VERSION_1_TEXT: &str = include_str!("../../../crates/pmclog/tests/data/version-1.txt");

/// Tiny buffers and periods down to 1, until the result is dropped.
fn cramped() -> Outcome<Vec<Setting>> {
    if cfg!(target_os = "linux") {
        // SAFETY: a test's process has one thread.
        unsafe { std::env::set_var("PMC_LOG_BUFFER_KB", "4") };
        return Ok(Vec::new());
    }
    let set = |(name, value)| Setting::or_skip(&format!("kern.hwpmc.{name}"), value);
    [("logbuffersize", 16), ("nbuffers_pcpu", 2), ("mincount", 1)].into_iter().map(set).collect()
}

/// A run that has taken 100,000 samples and waits for its FIFO, which nothing has read.
fn stalled_run() -> (Child, File) {
    mkfifo("fifo", Mode::S_IRWXU).unwrap();
    let work = "faults 1000 naps 2 ".repeat(100);
    let mut pmcstat = spawn(&format!("pmcstat -n 1 -P page-faults -O fifo workload {work}"));
    let fifo = File::open("fifo").unwrap();
    let mut line = String::new();
    BufReader::with_capacity(1, pmcstat.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert!(line.contains("waiting for the log's reader"), "{line}");
    (pmcstat, fifo)
}

#[track_caller]
fn assert_is_cut_short(log: &str) {
    let ran = run(&format!("pmcstat -R {log}"));
    assert!(ran.status == Some(65) && ran.err.contains("cut short"), "{}", ran.err);
    assert!(!records(&ran.out, "callchain").is_empty(), "{ran:?}");
}

fn a_stalled_reader_loses_samples_and_each_is_counted() -> Outcome {
    let _cramped = cramped()?;
    let (pmcstat, mut fifo) = stalled_run();
    io::copy(&mut fifo, &mut File::create("log").unwrap()).unwrap();
    let ran = Ran::wait(pmcstat).ok();
    let [taken, logged, lost] = closing_line(&ran);
    assert!(taken >= 100_000 && lost > 0 && logged + lost == taken, "{ran:?}");
    let read = run("pmcstat -R log").ok();
    assert_eq!(records(&read.out, "callchain").len() as u64, logged);
    assert!(read.err.contains(&format!("lacks {lost} samples")), "{}", read.err);
    Ok(())
}

fn an_interrupt_gives_up_on_a_stalled_reader() -> Outcome {
    let _cramped = cramped()?;
    let (pmcstat, mut fifo) = stalled_run();
    send(&pmcstat, SIGINT);
    Ran::wait(pmcstat).fails(71, "cut short");
    io::copy(&mut fifo, &mut File::create("log").unwrap()).unwrap();
    assert_is_cut_short("log");
    Ok(())
}

/// A run whose command does 10,000 faults for each line of input, and ends only with that input.
fn paced_run(options: &str) -> Child {
    spawn_paced(&format!("{SAMPLE} -w 0.05 {options} workload paced 10000"))
}

/// Waits for `pmcstat` to end while its command is still running.
fn ends_by_itself(mut pmcstat: Child) -> Ran {
    eventually("pmcstat ends", || pmcstat.try_wait().unwrap().is_some());
    Ran::wait(pmcstat)
}

fn a_full_disk_ends_the_run() {
    ends_by_itself(paced_run("-O /dev/full"))
        .exits(71)
        .says("No space left")
        .says("cut short")
        .says("the command goes on");
}

fn a_closed_pipe_ends_the_run() {
    mkfifo("fifo", Mode::S_IRWXU).unwrap();
    let mut pmcstat = paced_run("-O fifo");
    File::open("fifo").unwrap().read_exact(&mut [0; 16]).unwrap();
    pmcstat.stdin.as_mut().unwrap().write_all(b"go\n").unwrap();
    ends_by_itself(pmcstat).exits(71).says("Broken pipe").says("cut short");

    fs::write("log", VERSION_1).unwrap();
    let (_, closed) = io::pipe().unwrap();
    assert_eq!(Ran::of(command("pmcstat -R log").stdout(closed)).ok().err, "");
}

fn a_killed_run_leaves_a_log_that_is_cut_short() {
    let mut pmcstat = paced_run("-O log");
    pmcstat.stdin.as_mut().unwrap().write_all(b"go\n").unwrap();
    eventually("a sample is in the log", || run("pmcstat -R log").out.contains("callchain"));
    pmcstat.kill().unwrap();
    assert_eq!(Ran::wait(pmcstat).status, None);
    assert_is_cut_short("log");
}

fn a_run_that_fails_to_start_leaves_the_log_alone() {
    let old = "an earlier log\n".repeat(10_000);
    fs::write("log", &old).unwrap();
    for log in ["log", "new"] {
        run(&format!("pmcstat -P no-such-event -O {log} workload")).fails(64, "no-such-event");
        run(&format!("{SAMPLE} -O {log} no-such-program")).fails(127, "no-such-program");
    }
    run("pmcstat -R log -o log").fails(64, "it is the log");
    assert!(fs::read_to_string("log").unwrap() == old && !Path::new("new").exists());
    run(&format!("{SAMPLE} -O log workload")).ok();
    assert!(printed("log").starts_with("initlog") && fs::read("log").unwrap().len() < old.len());
}

fn a_log_goes_to_a_socket() -> Outcome {
    let Ok(listener) = TcpListener::bind("127.0.0.1:0") else {
        return pmc_tests::world::skip("it needs a loopback address");
    };
    let line = format!("{SAMPLE} -O {} workload faults 20000", listener.local_addr().unwrap());
    let pmcstat = spawn(&line);
    io::copy(&mut listener.accept().unwrap().0, &mut File::create("log").unwrap()).unwrap();
    let samples = records(&printed("log"), "callchain").len() as u64;
    assert!(samples > 0);
    assert_eq!(closing_line(&Ran::wait(pmcstat).ok())[1], samples);
    Ok(())
}

fn a_log_goes_through_standard_streams() {
    let mut writer = spawn(&format!("{SAMPLE} -O - workload faults 20000"));
    let read = Ran::of(command("pmcstat -R -").stdin(writer.stdout.take().unwrap())).ok();
    assert!(!records(&read.out, "callchain").is_empty(), "{read:?}");
    Ran::wait(writer).ok();
}

/// Where the record after the first `count` begins.
fn offset_after(count: usize) -> usize {
    (0..count)
        .fold(0, |at, _| at + usize::from(u16::from_le_bytes([VERSION_1[at], VERSION_1[at + 1]])))
}

fn a_damaged_log_gives_its_whole_records() {
    let at = offset_after(5);
    let garbled = [&VERSION_1[..at], &[0x55; 64]].concat();
    for (bytes, words) in [
        (&VERSION_1[..at], "cut short"),
        (&VERSION_1[..at + 20], "cut short"),
        (&garbled, "damaged"),
    ] {
        fs::write("log", bytes).unwrap();
        let ran = run("pmcstat -R log");
        assert!(ran.status == Some(65) && ran.err.contains(words), "{ran:?}");
        assert!(ran.out.lines().eq(VERSION_1_TEXT.lines().take(5)), "{ran:?}");
    }
    fs::write("log", "some other kind of file").unwrap();
    run("pmcstat -R log -o text").fails(65, "not a pmcstat log");
    assert!(!Path::new("text").exists());
    run("pmcstat -R .").fails(66, "directory");
}

fn a_version_1_log_prints_as_it_did() {
    fs::write("log", VERSION_1).unwrap();
    let text = printed("log");
    assert!(
        text.lines().map(str::trim_end).eq(VERSION_1_TEXT.lines().map(str::trim_end)),
        "{text}"
    );
}

fn stocks_allocations_get_their_names() {
    // As stock's kernel writes it: the period where the name belongs, and padding that is not zero.
    let words = [0xEE11_0060, 0xDEAD, 0, 0, 0xFFF2_0F00, 0x20003, 0x80, 0, 1000, 0];
    let mut allocation = words.map(u32::to_le_bytes).concat();
    allocation.extend(b"PAGE_FAULT.ALL\0");
    allocation.resize(96, 0xDE);
    let close = [0xEE01_0010, 0xDEAD, 0, 0].map(u32::to_le_bytes).concat();
    let overtaken = [&close[..], &allocation].concat();
    for (end, warning) in
        [(&close[..], None), (&[], Some("cut short")), (&overtaken, Some("after its closing"))]
    {
        fs::write("log", [&VERSION_1[..offset_after(1)], &allocation, end].concat()).unwrap();
        let ran = run("pmcstat -R log").ok();
        assert_eq!(
            records(&ran.out, "allocatedyn"),
            [["0xfff20f00", "\"PAGE_FAULT.ALL\"", "0x80"]]
        );
        assert!(warning.map_or(ran.err.is_empty(), |words| ran.err.contains(words)), "{ran:?}");
    }
}
