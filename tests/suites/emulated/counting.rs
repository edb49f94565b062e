//! Exact counts through the library, and the tools' own summary and check.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use libpmc::{Class, Counter, ErrorKind, Group, Pmc, Request};
use nix::unistd::getppid;
use pmc_tests::instructions::retire;
use pmc_tests::os;
use pmc_tests::tool::run;

pmc_tests::tests![
    a_bracket_is_exact_beside_other_processes,
    a_thread_reads_its_own_exact_count,
    threads_and_children_are_exact,
    a_count_passes_2_to_the_32,
    the_rings_add_up,
    multiplexed_counts_are_close,
    an_event_that_the_cpu_lacks_is_refused,
    the_summary_has_cycles_instructions_and_their_ratio,
    the_check_passes,
];

const INSTRUCTIONS: &str = "instructions,usr";
/// It outlasts several turns of the scheduler's.
const N: u64 = 200_000_000;

fn hog() {
    loop {
        retire(N);
    }
}

/// Starts two processes that want the CPU for as long as the test lasts.
fn start_rivals() {
    (0..2).for_each(|_| _ = os::fork(hog));
}

#[inline(never)]
fn bracket(counter: &Counter, work: &dyn Fn(u64), n: u64) -> u64 {
    counter.write(0).unwrap();
    counter.start().unwrap();
    work(n);
    counter.stop().unwrap();
    counter.read().unwrap().value
}

/// The first call takes the page faults and binds the symbols.
#[track_caller]
fn assert_exact(factor: u64, count: impl Fn(u64) -> u64) {
    let [_, once, twice] = std::hint::black_box([1000, N, 2 * N]).map(count);
    eprint!("[{once}, {twice}] ");
    assert_eq!(twice - once, factor * N);
}

fn a_bracket_is_exact_beside_other_processes() {
    start_rivals();
    let counter = Pmc::open().unwrap().allocate(&Request::process(INSTRUCTIONS)).unwrap();
    assert_exact(1, |n| bracket(&counter, &retire, n));
}

fn a_thread_reads_its_own_exact_count() {
    start_rivals();
    std::thread::spawn(hog);
    let pmc = Pmc::open().unwrap();
    let counters = [INSTRUCTIONS, "cycles,usr"].map(|event| pmc.thread_counter(event).unwrap());
    let rise = |counter: &libpmc::ThreadCounter, n| {
        let before = counter.read().unwrap().value;
        retire(n);
        counter.read().unwrap().value - before
    };
    assert_exact(1, |n| rise(&counters[0], n));
    // QEMU gives each instruction one cycle.
    assert!(rise(&counters[1], N).abs_diff(N) < N / 1000);
}

/// Retires as many instructions as each order says, and answers it.
fn serve(mut socket: UnixStream) {
    let mut order = [0; 8];
    while socket.read_exact(&mut order).is_ok() {
        retire(u64::from_ne_bytes(order));
        socket.write_all(&[0]).unwrap();
    }
}

fn threads_and_children_are_exact() {
    start_rivals();
    let (sockets, mut far): (Vec<_>, Vec<_>) = (0..4).map(|_| UnixStream::pair().unwrap()).unzip();
    let (orders, far_end) = UnixStream::pair().unwrap();
    let child = os::fork(|| {
        // Once it is counted, it gains a child and a thread, and the child gains a thread.
        (&far_end).read_exact(&mut [0]).unwrap();
        let with_thread = |mut two: Vec<UnixStream>| {
            let other = two.remove(0);
            std::thread::spawn(move || serve(other));
            serve(two.remove(0));
        };
        let childs = far.split_off(2);
        os::fork(|| with_thread(childs));
        with_thread(far);
    });
    let request = Request::process(INSTRUCTIONS).descendants(true);
    let counter = Pmc::open().unwrap().allocate(&request).unwrap();
    counter.attach(child.as_raw()).unwrap();
    (&orders).write_all(&[0]).unwrap();
    let work = |n: u64| {
        sockets.iter().for_each(|mut socket| socket.write_all(&n.to_ne_bytes()).unwrap());
        sockets.iter().for_each(|mut socket| socket.read_exact(&mut [0]).unwrap());
        // Each must get back to its read.
        std::thread::sleep(Duration::from_millis(400));
    };
    assert_exact(4, |n| bracket(&counter, &work, n));
}

fn a_count_passes_2_to_the_32() {
    const MANY: u64 = 4_500_000_000;
    let pmc = Pmc::open().unwrap();
    if let Ok(width) = std::env::var("PMC_TEST_WIDTH") {
        let class = pmc.machine().classes.iter().find(|it| it.class == Class::ARMV8).unwrap();
        assert_eq!(class.width.to_string(), width);
    }
    let counter = pmc.allocate(&Request::process(INSTRUCTIONS)).unwrap();
    let sizes = std::hint::black_box([1000, 1000, 1000 + MANY]);
    let [_, few, many] = sizes.map(|n| bracket(&counter, &retire, n));
    assert_eq!(many - few, MANY);
}

fn the_rings_add_up() {
    const CALLS: u64 = 5000;
    let pmc = Pmc::open().unwrap();
    let counters = [INSTRUCTIONS, "instructions,os", "instructions,usr,os"]
        .map(|event| pmc.allocate(&Request::process(event)).unwrap());
    Group::start_each(&counters.each_ref()).unwrap();
    (0..CALLS).for_each(|_| _ = getppid());
    retire(N / 100);
    Group::stop_each(&counters.each_ref()).unwrap();
    let [user, kernel, both] = counters.each_ref().map(|counter| counter.read().unwrap().value);
    eprint!("[{user} + {kernel}, {both}] ");
    assert!((N / 100..N / 100 + 200 * CALLS).contains(&user) && kernel > 100 * CALLS);
    assert!(both.abs_diff(user + kernel) < both / 100);
}

fn multiplexed_counts_are_close() {
    let (pmc, request) = (Pmc::open().unwrap(), Request::process(INSTRUCTIONS).multiplex(true));
    let counters = [(); 10].map(|()| pmc.allocate(&request).unwrap());
    counters.iter().for_each(|counter| counter.start().unwrap());
    retire(5 * N);
    counters.iter().for_each(|counter| counter.stop().unwrap());
    for reading in counters.iter().map(|counter| counter.read().unwrap()) {
        let turns = reading.turns.unwrap();
        assert!(turns.running_ns < turns.enabled_ns, "{reading:?}");
        assert!(reading.value.abs_diff(5 * N) < 5 * N / 50, "{reading:?}");
    }
}

/// QEMU counts no branches.
fn an_event_that_the_cpu_lacks_is_refused() {
    let pmc = Pmc::open().unwrap();
    for event in ["branches", "BR_RETIRED", "L1D_CACHE"] {
        let error = pmc.allocate(&Request::process(event)).unwrap_err();
        assert_ne!(error.kind(), ErrorKind::NoFreeRow, "{error}");
    }
}

fn the_summary_has_cycles_instructions_and_their_ratio() {
    let summary = run(&format!("pmcstat workload loop {N}")).ok().err;
    eprint!("{summary}");
    let line = |event: &str| {
        let is_its =
            |line: &&str| line.split_whitespace().nth(1).is_some_and(|it| it.ends_with(event));
        summary.lines().find(is_its).expect(event)
    };
    for event in ["cycles", "instructions"] {
        let count = line(event).split_whitespace().next().unwrap().replace(',', "");
        assert!((N..N + N / 4).contains(&count.parse().unwrap()));
    }
    assert!(line("instructions").contains("1.00"));
}

fn the_check_passes() {
    let report = run("pmccontrol --check").ok().out;
    eprint!("{report}");
    assert!(report.contains("ARMV8") && report.contains("branch"));
}
