//! A log's other records, and what happens when its file takes nothing.

mod common;

use common::sampled::{
    INSTRUCTIONS, PERIOD, Sampled, TINY, every_period, every_period_on, read_log, shape,
};
use hwpmc::Signal;
use libpmc::{Flags, Pmc, Request};
use pmc_abi::log::Cause;
use pmc_sim::{Credentials, Model, Segment, Shape};
use pmclog::{Ending, Record, Summary};

const EVENT: &str = "PAGE_FAULT.ALL";
const LIBRARY: Segment = Segment { path: "/lib/libc.so.7", start: 0x8_0000_0000, length: 1 << 20 };

/// The records that are about `pid`, in order.
fn story(machine: &Sampled, of: i32) -> Vec<String> {
    machine.collect(|record| {
        let (pid, what, path) = match *record {
            Record::Attach { pid, path, .. } => (pid, "attach", path),
            Record::MapIn { pid, path, .. } => (pid, "map", path),
            Record::ProcExec { pid, path, .. } => (pid, "exec", path),
            Record::MapOut { pid, .. } => (pid, "unmap", &b""[..]),
            Record::CallChain { pid, .. } => (pid, "sample", &b""[..]),
            Record::ProcFork { child, .. } => (child, "fork", &b""[..]),
            Record::SysExit { pid } => (pid, "exit", &b""[..]),
            _ => return None,
        };
        (pid == of).then(|| format!("{what} {}", String::from_utf8_lossy(path)).trim().to_owned())
    })
}

#[test]
fn a_targets_life_is_logged_in_order() {
    let machine = Sampled::boot(&Shape::quiet(3));
    let _counter = machine.start(&every_period(EVENT).descendants(true));
    let child = machine.target.fork();
    let pid = child.pid();
    child.map(LIBRARY);
    child.touch(PERIOD);
    child.unmap(LIBRARY);
    child.exec(false);
    child.touch(PERIOD);
    child.exit();
    assert_eq!(story(&machine, -1), ["map /boot/kernel/kernel"]);
    assert_eq!(story(&machine, machine.target.pid()), ["attach /bin/first", "map /bin/first"]);
    assert_eq!(
        story(&machine, pid).join(", "),
        "fork, map /lib/libc.so.7, sample, unmap, exec /bin/next, map /bin/next, sample, exit"
    );
}

#[test]
fn a_system_sampler_is_told_of_every_process() {
    let machine = Sampled::boot(&Shape::quiet(3));
    let parent = machine.sim.spawn(Credentials::user(1001));
    let orphan = parent.fork();
    parent.exit();
    let _counter = machine.start(&every_period_on(EVENT, 2));
    orphan.pin(2);
    orphan.exec(false);
    orphan.touch(PERIOD);
    assert_eq!(
        story(&machine, orphan.pid()),
        ["map /bin/first", "exec /bin/next", "map /bin/next", "sample"]
    );
}

#[test]
fn a_counter_that_is_released_while_running_leaves_its_totals() {
    let machine = Sampled::boot(&Shape::quiet(2));
    let counter = machine.start(&every_period(EVENT));
    machine.target.touch(2500);
    let id = counter.id();
    counter.release().unwrap();
    assert_eq!(machine.figures(&machine.pmc.counter(id)), [2500, 2, 0]);
}

#[test]
fn a_target_that_exits_leaves_its_samples() {
    let machine = Sampled::boot(&shape(Model::Skylake));
    let counter = machine.start(&every_period("instructions"));
    machine.target.execute(INSTRUCTIONS, 2500);
    machine.target.exit();
    assert_eq!(machine.figures(&counter), [2500, 2, 0]);
}

#[test]
fn an_owner_that_exits_leaves_its_samples_in_an_unfinished_log() {
    let machine = Sampled::boot(&shape(Model::Zen));
    let (owner, file) = (machine.target, tempfile::NamedTempFile::new().unwrap());
    let pmc = Pmc::with_syscall(owner).unwrap();
    // An exit runs no destructor.
    std::mem::forget(pmc.open_log(&file).unwrap());
    let counter = pmc.allocate(&every_period("instructions")).unwrap();
    counter.start().unwrap();
    let id = counter.into_id();
    owner.execute(INSTRUCTIONS, 2500);
    owner.exit();
    let mut summary = Summary::default();
    assert_eq!(read_log(&file, |record| summary.add(record)), Some(Ending::Unfinished));
    assert_eq!(summary.counter(id).unwrap().samples_logged, 2);
}

#[test]
fn an_unload_closes_the_log_even_if_the_owner_exits_meanwhile() {
    for exits in [false, true] {
        let machine = Sampled::boot(&shape(Model::Zen));
        let id = machine.start(&every_period("instructions")).into_id();
        machine.target.execute(INSTRUCTIONS, 2500);
        if exits {
            machine.sim.in_kernel(|driver, cx| driver.expect_unload(cx));
            machine.owner.exit();
        }
        machine.sim.unload();
        let mut summary = Summary::default();
        assert_eq!(read_log(&machine.file, |record| summary.add(record)), Some(Ending::Clean));
        let figures = summary.counter(id).unwrap();
        assert_eq!((figures.samples_logged, figures.totals.unwrap().events), (2, 2500));
    }
}

#[test]
fn a_log_that_has_the_kernel_is_told_of_modules_that_come_and_go() {
    const MODULE: Segment = Segment { path: "/new.ko", start: u64::MAX << 24, length: 1 << 16 };
    let told = ["map /boot/kernel/kernel", "map /new.ko", "unmap"];
    for (credentials, told) in [(Credentials::ROOT, &told[..]), (Credentials::user(1001), &[])] {
        let machine = Sampled::boot_as(&Shape::quiet(2), credentials);
        let _counter = machine.start(&every_period(EVENT));
        machine.sim.load_module(MODULE);
        machine.sim.unload_module(MODULE);
        assert_eq!(story(&machine, -1), told);
    }
}

#[test]
fn the_log_says_that_a_target_was_lost_to_its_privilege() {
    for request in [every_period(EVENT), Request::process(EVENT).flags(Flags::LOG_PROCEXIT)] {
        for is_set_id in [false, true] {
            let machine = Sampled::boot_as(&Shape::quiet(2), Credentials::user(1001));
            let counter = machine.start(&request);
            machine.target.exec(is_set_id);
            let gap = Record::Gap { id: counter.id(), cause: Cause::PRIVILEGED, figure: 0 };
            let mut gaps = 0;
            machine.read(|record| gaps += u32::from(*record == gap));
            assert_eq!(gaps, u32::from(is_set_id));
        }
    }
}

#[test]
fn exit_records_sum_to_the_count_while_descendants_live() {
    for (survivors, releases) in [(0, false), (1, false), (1, true), (2, false), (2, true)] {
        let machine = Sampled::boot(&Shape::quiet(3));
        let request = Request::process(EVENT).flags(Flags::LOG_PROCEXIT).descendants(true);
        let counter = machine.start(&request);
        counter.stop().and_then(|()| counter.write(7)).and_then(|_| counter.start()).unwrap();
        let children: Vec<_> = (0..survivors).map(|_| machine.target.fork()).collect();
        let mut expected = vec![(machine.target.pid(), 63)];
        machine.target.touch(63);
        machine.target.exit();
        children.iter().for_each(|child| child.touch(3000));
        let pid = if survivors == 1 { children[0].pid() } else { 0 };
        expected.extend((survivors > 0).then_some((pid, 3000 * survivors)));
        let _kept = (!releases).then_some(counter);
        let (mut exits, mut running) = (Vec::new(), 0);
        machine.read(|record| match *record {
            Record::ProcExit { pid, value, .. } => exits.push((pid, value)),
            Record::Gap { cause: Cause::STILL_RUNNING, figure, .. } => running += figure,
            _ => {}
        });
        assert_eq!((exits, running), (expected, survivors));
    }
}

#[test]
fn switch_records_sum_to_the_total() {
    let machine = Sampled::boot(&Shape::quiet(2));
    let counter = machine.start(&Request::process(EVENT).flags(Flags::LOG_PROCCSW));
    for pages in [5, 70, 900] {
        machine.target.touch(pages);
        machine.target.sleep();
    }
    let values = machine.collect(|record| match *record {
        Record::ProcCsw { value, .. } => Some(value),
        _ => None,
    });
    assert_eq!((values, counter.read().unwrap().value), (vec![5, 70, 900], 975));
}

#[test]
fn a_log_that_is_closed_while_full_still_ends_whole() {
    let machine = Sampled::boot(&Shape { sizes: TINY, ..Shape::quiet(2) });
    let counter = machine.start(&every_period(EVENT));
    machine.sim.stall_writer(true);
    let words = (0..).take_while(|&word| machine.log.write(word).is_ok()).count();
    machine.target.touch(3 * PERIOD);
    machine.target.unmap(LIBRARY);
    machine.log.close().unwrap();
    machine.sim.stall_writer(false);
    assert_eq!(machine.figures(&counter), [3 * PERIOD, 0, 3]);
    let (mut read, mut lost) = (0, 0);
    machine.read(|record| match *record {
        Record::UserData { .. } => read += 1,
        Record::LostRecords { records } => lost += records,
        _ => {}
    });
    assert_eq!((read, lost), (words, 1));
}

#[test]
fn a_failing_write_is_signalled_once_and_reported_until_the_log_is_dropped() {
    const EPIPE: i32 = 32;
    let (_sim, owner, pmc) = common::boot(Shape::quiet(2));
    let (_, no_reader) = std::io::pipe().unwrap();
    let log = pmc.open_log(no_reader).unwrap();
    let counter = pmc.allocate(&every_period(EVENT)).unwrap();
    counter.start().unwrap();
    for signals in [&[Signal::Io][..], &[]] {
        owner.touch(PERIOD);
        owner.tick();
        assert_eq!(owner.take_signals(), signals);
    }
    for result in [log.flush(), log.write(1), log.close()] {
        assert_eq!(result.unwrap_err().errno(), EPIPE);
    }
    assert_eq!(counter.read().unwrap().value, 2 * PERIOD);
    drop(log);
    pmc.open_log(tempfile::tempfile().unwrap()).unwrap().flush().unwrap();
}

#[test]
fn a_log_asks_for_its_writer_only_while_a_32nd_of_it_is_full() {
    let sizes = hwpmc::Sizes { log: 1 << 20, ..TINY };
    let machine = Sampled::boot(&Shape { sizes, ..Shape::quiet(2) });
    let _counter = machine.start(&every_period("LOCK.FAILED"));
    let samples_until_it_asks = || {
        machine.log.flush().unwrap();
        let _ = machine.sim.take_writer_call();
        (1..10_000).find(|_| {
            machine.target.fail_locks(PERIOD);
            machine.sim.take_writer_call()
        })
    };
    // The first round has the thread's name too. A sample with one address takes 40 bytes.
    samples_until_it_asks();
    assert_eq!(samples_until_it_asks(), Some((32usize << 10).div_ceil(40)));

    machine.sim.stall_writer(true);
    (0..20_000).for_each(|_| machine.target.fail_locks(PERIOD));
    let _ = machine.sim.take_writer_call();
    machine.target.fail_locks(PERIOD);
    assert!(machine.sim.take_writer_call(), "a full log must go on asking");
}
