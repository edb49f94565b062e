//! Hardware counters that write to a log, and that the kernel keeps from counting all the time.

use std::process::ExitCode;
use std::time::Duration;

use libpmc::{Mode, Pmc, Request};

use super::machines::VIRTUAL;
use super::perf_names::counters;
use super::{Presented, Test};

/// The kernel's clock cannot go faster than this period, at which it is usually throttled.
pub const FASTEST: u64 = 10_000;

pub fn tests() -> Vec<Test> {
    let test = |(name, options): (&str, &'static str)| -> Test {
        (format!("a crowded counter that {name} is marked"), Box::new(|| crowded(options)))
    };
    [("logs exits", "-E -p"), ("samples", "-n 1000000 -P")].map(test).into()
}

fn crowded(options: &str) {
    let machine = Presented::new(&VIRTUAL);
    let check = |is_crowded| {
        let ran = machine.run(&format!("pmcstat {options} branches -O log ./work"));
        let is_count = options.ends_with("-p");
        assert_eq!(ran.err.contains("estimate, from"), is_count && is_crowded, "{ran:?}");
        for ran in [ran, machine.run("pmcstat -R log")] {
            assert_eq!(ran.err.contains("only part of the time"), is_crowded, "{}", ran.err);
        }
        if is_count {
            let ran = machine.run(&format!("pmcstat --json {options} branches -O log ./work"));
            assert_eq!(
                counters(&ran)[0]["source"],
                if is_crowded { "estimate" } else { "counter" }
            );
        }
    };
    check(false);
    // No event is opened for the second CPU now, so there the workload waits for a counter.
    machine.write("sys/devices/system/cpu/online", "0\n");
    check(true);
}

/// Samples the CPU of its first argument into `log` at the period of its second, and prints the reading.
pub fn sample() -> ExitCode {
    let [cpu, period] = [1, 2].map(|nth| std::env::args().nth(nth).unwrap().parse().unwrap());
    let pmc = Pmc::open().unwrap();
    let log = pmc.open_log(std::fs::File::create("log").unwrap()).unwrap();
    let request = Request::new("branches", Mode::SystemSampling).cpu(cpu).count(period.into());
    let counter = pmc.allocate(&request).unwrap();
    counter.start().unwrap();
    std::thread::sleep(Duration::from_millis(300));
    counter.stop().unwrap();
    println!("{:?}", counter.read().unwrap());
    log.close().unwrap();
    ExitCode::SUCCESS
}

/// Returns whether the kernel throttled it. That is likeliest on an idle CPU, whose ticks have stopped.
pub fn a_throttled_sampler_is_marked() -> bool {
    let machine = Presented::new(&VIRTUAL);
    let is_throttled = |cpu: u32, period| {
        let reading = machine.run(&format!("sample {cpu} {period}")).out;
        let log = machine.run("pmcstat -R log");
        let is_logged = log.out.lines().any(|line| line.starts_with("throttled"));
        assert_eq!(reading.contains("throttled: true"), is_logged, "{reading}");
        assert_eq!(log.err.contains("the kernel throttled it"), is_logged, "{}", log.err);
        is_logged
    };
    is_throttled(0, 1_000_000);
    (0..30).any(|attempt| is_throttled(attempt % 2, FASTEST))
}
