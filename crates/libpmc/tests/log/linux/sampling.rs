//! How many samples there are, and what is in them.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use libpmc::{ErrorKind, Flags, Mode, Pmc, Request, Source};

use super::parsed::{Parsed, assert_within};
use super::work::{command, fault, sampler, spin};

fn cpus(pmc: &Pmc) -> u64 {
    pmc.machine().active_cpus.len() as u64
}

pub fn one_sample_per_period(pmc: &Pmc) {
    for (period, faults) in [(1, 20_000), (7, 20_000), (1000, 20_000)] {
        let counter = pmc.allocate(&sampler(period)).unwrap();
        let totals =
            Parsed::of_command(pmc, command("threads", faults), &[&counter]).totals(counter.id());
        assert_eq!(totals.events, counter.read().unwrap().value);
        assert_within(totals.events, faults as u64..=faults as u64 + 1000);
        let (most, slack) = (totals.events / period, (period - 1).min(3 * cpus(pmc)));
        assert_within(totals.samples_taken, most.saturating_sub(slack)..=most);
    }
}

pub fn start_stop_and_period(pmc: &Pmc) {
    let counter = pmc.allocate(&sampler(10)).unwrap();
    let (log, ()) = Parsed::of(pmc, || {
        for period in [None, None, Some(100)] {
            period.inspect(|&period| counter.set_count(period).unwrap());
            counter.start().unwrap();
            fault(5000);
            counter.stop().unwrap();
            fault(5000);
        }
    });
    assert_within(log.samples.len() as u64, 1050 - 2 * cpus(pmc)..=1055);
    assert_within(log.totals(counter.id()).events, 15_000..=15_050);
    assert_eq!(log.summary.counter(counter.id()).unwrap().period, 100);
}

pub fn log_opened_late(pmc: &Pmc) {
    let counter = pmc.allocate(&sampler(10)).unwrap();
    counter.start().unwrap();
    fault(3000);
    let (log, ()) = Parsed::of(pmc, || fault(2000));
    assert_within(log.samples.len() as u64, 200 - cpus(pmc)..=210);
    assert_eq!(log.attached, [std::process::id().cast_signed()]);
    assert!(counter.read().unwrap().value >= 5000);
}

pub fn clock_keeps_its_rate(pmc: &Pmc) {
    for (event, period) in [("CLOCK.PROF", 8), ("CPU_TIME", 1_000_000)] {
        let counter = pmc.allocate(&Request::new(event, Mode::ProcessSampling)).unwrap();
        let log = Parsed::of_counter(pmc, &counter, || spin(Duration::from_millis(300)));
        assert_eq!(log.summary.counter(counter.id()).unwrap().period, period);
        assert_within(log.samples.len() as u64, 240..=log.totals(counter.id()).events / period + 1);
    }
}

/// Returns whether the kernel throttled it. That is likeliest on an idle CPU, whose ticks have stopped.
pub fn throttling_is_marked(pmc: &Pmc) -> bool {
    (0..cpus(pmc) as u32).take(4).any(|cpu| {
        let request = Request::new("CPU_TIME", Mode::SystemSampling).cpu(cpu).count(10_000);
        let counter = pmc.allocate(&request).unwrap();
        let log =
            Parsed::of_counter(pmc, &counter, || std::thread::sleep(Duration::from_millis(300)));
        // A clock's value comes from an event that takes no samples, so it is whole all the same.
        let reading = counter.read().unwrap();
        assert!(!reading.throttled && reading.value >= 299_000_000, "{reading:?}");
        log.summary.counter(counter.id()).unwrap().throttled > 0
    })
}

pub fn tracepoints(pmc: &Pmc) {
    let request = Request::new("PAGE_FAULT.WRITE", Mode::ProcessSampling).count(10);
    let counter = pmc.allocate(&request).unwrap();
    let totals =
        Parsed::of_command(pmc, command("threads", 5000), &[&counter]).totals(counter.id());
    assert_within(totals.events, 5000..=5500);
    assert_within(totals.samples_taken, totals.events / 10 - 6 * cpus(pmc)..=totals.events / 10);
}

pub fn logs_thread_is_not_counted(pmc: &Pmc) {
    let counter = pmc.allocate(&sampler(1).flags(Flags::CALLCHAIN)).unwrap();
    let log = Parsed::of_counter(pmc, &counter, || fault(100_000));
    assert_within(log.totals(counter.id()).events, 100_000..=100_020);
}

pub fn call_chains(pmc: &Pmc) {
    let counter = pmc.allocate(&sampler(1).flags(Flags::CALLCHAIN)).unwrap();
    let samples = Parsed::of_command(pmc, command("threads", 100), &[&counter]).samples;
    assert!(samples.iter().any(|sample| sample.addresses.len() > 1));
    assert!(samples.iter().all(|sample| !sample.user || sample.is_mapped));
}

pub fn kernel_chains(pmc: &Pmc) {
    for (flags, has_callers, has_user_part) in [
        (Flags::empty(), false, false),
        (Flags::CALLCHAIN, true, false),
        (Flags::CALLCHAIN | Flags::USERCALLCHAIN, true, true),
    ] {
        let request = Request::new("page-faults,os", Mode::ProcessSampling).count(1).flags(flags);
        let counter = pmc.allocate(&request).unwrap();
        let log = Parsed::of_counter(pmc, &counter, || {
            std::fs::File::open("/dev/zero").unwrap().read_exact(&mut vec![0; 40 << 20]).unwrap()
        });
        assert!(!log.samples.is_empty());
        for sample in log.samples {
            assert!(!sample.user && sample.addresses[0].cast_signed() < -4096);
            assert_eq!(sample.addresses.len() > 1, has_callers);
            assert_eq!(sample.addresses.iter().any(|a| a.cast_signed() >= 0), has_user_part);
        }
    }
}

pub fn whole_system(pmc: &Pmc) {
    let on = |&cpu| Request::new("page-faults", Mode::SystemSampling).cpu(cpu).count(1);
    let requests: Vec<_> = pmc.machine().active_cpus.iter().map(on).collect();
    let counters = pmc.allocate_together(&requests).unwrap();
    let (log, pid) = Parsed::of(pmc, || {
        let counters: Vec<_> = counters.iter().collect();
        let mut child = pmc.spawn(command("threads", 5000), &counters).unwrap();
        child.wait().unwrap();
        child.pid()
    });
    let its: Vec<_> = log.samples.iter().filter(|sample| sample.pid == pid).collect();
    assert_within(its.len() as u64, 5000..=6000);
    assert!(its.iter().all(|sample| !sample.user || sample.is_mapped));
    assert!(log.mappings.iter().any(|mapping| mapping.0 == std::process::id().cast_signed()));
    assert_eq!(log.ended.iter().filter(|&&ended| ended == pid).count(), 1);
}

pub fn ordinary_user(_: &Pmc) {
    let mut command = command("nobody", 0);
    // SAFETY: the closure makes one system call.
    unsafe {
        command.uid(65534).gid(65534).pre_exec(|| {
            let memlock = nix::sys::resource::Resource::RLIMIT_MEMLOCK;
            Ok(nix::sys::resource::setrlimit(memlock, 65536, 65536)?)
        });
    }
    assert!(command.env("TMPDIR", "/tmp").status().unwrap().success());
}

pub fn as_nobody(pmc: &Pmc) {
    for request in [
        Request::new("cs", Mode::ProcessSampling),
        Request::process("page-faults").flags(Flags::LOG_PROCCSW),
    ] {
        let error = pmc.allocate(&request).err().unwrap();
        assert!(error.kind() == ErrorKind::Denied && error.to_string().contains("from 2 to 1"));
    }
    let (switches, mut waiting) =
        (pmc.allocate(&Request::process("cs")).unwrap(), command("waiting", 0));
    waiting.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = pmc.spawn(waiting, &[&switches]).unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    assert!(switches.read().unwrap().value >= 5, "its name is not UTF-8");
    child.wait().unwrap();

    let faults = pmc.allocate(&sampler(10)).unwrap();
    let clock = pmc.allocate(&Request::new("CLOCK.PROF", Mode::ProcessSampling)).unwrap();
    let mut file = tempfile::tempfile().unwrap();
    let log = pmc.open_log(&file).unwrap();
    pmc.spawn(command("threads", 10_000), &[&faults, &clock]).unwrap().wait().unwrap();
    log.close().unwrap();
    file.rewind().unwrap();
    assert_within(Parsed::read(file).totals(faults.id()).samples_taken, 990..=1100);
    assert_eq!([&faults, &clock].map(|c| c.read().unwrap().source), [Source::UserModeOnly; 2]);
    drop((log, faults, clock));
    super::processes::exits_of_children(pmc, "page-faults");
}
