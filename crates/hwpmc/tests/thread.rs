//! Thread scope: what a page and the registers show, and to whom.

mod common;

use common::{Calls, Outcome, request};
use libpmc::{Pmc, Request};
use pmc_abi::{CounterId, EVENT_TSC, Errno, Flags, Mode, THREAD_COUNTERS_MAX, op};
use pmc_sim::{Credentials, Event, Fault, Model, Shape, Sim, Thread};

const BRANCH: Event = Event::plain(0xC4);

fn boot(shape: &Shape) -> (Sim, Thread, op::Allocate) {
    let sim = Sim::boot(shape);
    let (owner, faults) = (sim.spawn(Credentials::user(1000)), sim.event("PAGE_FAULT.ALL"));
    (sim, owner, request(faults))
}

fn for_thread(thread: Thread, request: op::Allocate) -> Outcome<(CounterId, u64)> {
    let made = thread.call(op::ALLOCATETHREAD, op::AllocateThread { request, page: 0 })?;
    Ok((made.request.id, made.page))
}

#[test]
fn threads_share_one_row_and_each_is_exact_under_any_schedule() {
    for seed in 0..20 {
        let shape = Shape { seed: Some(seed), model: Model::Skylake, ..Shape::quiet(3) };
        let (sim, first, _) = boot(&shape);
        // More threads than the class has rows.
        let threads: Vec<_> = (0..6).map(|_| first.create_thread()).collect();
        let counters: Vec<_> = (threads.iter().map(|&thread| Pmc::with_syscall(thread).unwrap()))
            .map(|pmc| ["branches", "page-faults", "tsc"].map(|it| pmc.thread_counter(it).unwrap()))
            .collect();
        let calls = || sim.in_kernel(|driver, _| driver.statistic(hwpmc::Statistic::Syscalls));
        let (mut random, mut truth, before) =
            (fastrand::Rng::with_seed(seed), [[0; 3]; 6], calls());
        for _ in 0..150 {
            let (index, kind, events) = (random.usize(..6), random.usize(..4), random.u64(..50));
            match kind {
                0 => _ = threads[index].execute(BRANCH, events),
                1 => threads[index].touch(events),
                2 => _ = threads[index].spin(events),
                _ => threads[index].tick(),
            }
            truth[index].get_mut(kind).into_iter().for_each(|sum| *sum += events);
            threads[index].allow_preemption();
            let read = counters[index].each_ref().map(|counter| counter.read().unwrap().value);
            assert_eq!(read, truth[index], "seed {seed}");
        }
        assert_eq!(calls(), before, "a read made a system call");
    }
}

#[test]
fn neither_the_page_nor_a_register_shows_another_threads_events() {
    let shape = Shape { model: Model::Skylake, headroom: Some(1 << 30), ..Shape::quiet(1) };
    let (sim, reader, faults) = boot(&shape);
    let stranger = sim.spawn(Credentials::ROOT);
    let pmc = Pmc::with_syscall(stranger).unwrap();
    let theirs = ["branches", "branches", "instructions", "page-faults"]
        .map(|event| pmc.allocate(&Request::process(event)).unwrap());
    theirs.iter().for_each(|counter| counter.start().unwrap());
    let ours = Pmc::with_syscall(reader).unwrap().thread_counter("branches").unwrap();
    let page = reader.page(for_thread(reader, faults).unwrap().1);

    for round in 1..=2 {
        stranger.execute(BRANCH, 7001);
        stranger.execute(Event::plain(0xC0), 7001);
        stranger.touch(7001);
        assert_eq!(stranger.register(Some(3)), None, "only the reader may execute RDPMC");
        reader.execute(BRANCH, 5);
        reader.touch(3);
        let numbers = [0, 1, 2, 3, 1 << 30, 1 << 30 | 1, 1 << 30 | 2];
        assert_eq!(numbers.map(|it| reader.register(Some(it)).unwrap()), [0, 0, 0, 5, 0, 0, 0]);
        assert_eq!(ours.read().unwrap().value, 5 * round);
        let shown = format!("{page:?}");
        assert!(shown.contains(&format!("value: {}, base: 0,", 3 * round)), "{shown}");
    }
    assert_eq!(theirs[0].read().unwrap().value, 2 * 7001);
    assert_eq!(reader.create_thread().register(Some(0)), None);
    drop(ours);
    assert_eq!(reader.register(Some(0)), None);
}

#[test]
fn a_release_by_another_thread_lets_a_read_end() {
    let endings: [fn(&Sim, Thread); 3] =
        [|_, reader| reader.exec(false), |sim, _| sim.unload(), |_, reader| reader.exit()];
    for (nth, end) in endings.into_iter().enumerate() {
        let (sim, reader, _) = boot(&Shape { model: Model::Skylake, ..Shape::quiet(2) });
        let (id, address) = for_thread(reader, pmc_sim::requests::INSTRUCTIONS[0]).unwrap();
        let value = reader.page(address).read(|number| {
            reader.create_thread().simple(op::PMCRELEASE, id).unwrap();
            assert!(reader.register(number).is_some());
            reader.sleep();
            reader.register(number).unwrap()
        });
        assert_eq!((value, reader.read(id)), (None, Err(Errno::ESRCH)));
        assert_eq!(reader.fork().register(Some(0)), None);
        assert!(reader.register(Some(0)).is_some());
        end(&sim, reader);
        assert!(nth == 2 || reader.register(Some(0)).is_none() && !reader.is_watched());
    }
}

#[test]
fn a_narrow_register_is_exact_across_many_wraps() {
    let (_sim, owner, _) = boot(&Shape { model: Model::Core2, ..Shape::quiet(1) });
    let counter = Pmc::with_syscall(owner).unwrap().thread_counter("branches").unwrap();
    for round in 1..=5 {
        owner.execute(BRANCH, 3 << 38);
        assert_eq!(counter.read().unwrap().value, round * (3 << 38));
        owner.tick();
    }
}

#[test]
fn it_can_only_be_read_and_released() {
    let (_sim, owner, faults) = boot(&Shape::quiet(2));
    let (id, address) = for_thread(owner, faults).unwrap();
    let (page, child) = (owner.page(address), owner.fork());
    owner.touch(4);
    assert_eq!(owner.simple(op::PMCSTOP, id), Err(Errno::EINVAL));
    assert_eq!(owner.write(id, 9), Err(Errno::EINVAL));
    assert_eq!(owner.target(op::PMCATTACH, id, child.pid()), Err(Errno::EINVAL));
    assert_eq!(owner.target(op::PMCDETACH, id, 0), Err(Errno::EINVAL));
    assert_eq!(child.read(id), Err(Errno::ESRCH));
    assert_eq!((owner.read(id), owner.create_thread().read(id)), (Ok(4), Ok(4)));
    assert_eq!(page.read(|_| 0), Some(4));
    owner.simple(op::PMCRELEASE, id).unwrap();
    assert_eq!(page.read(|_| 0), None);

    for wrong in [
        op::Allocate { flags: Flags::DESCENDANTS.bits(), ..faults },
        op::Allocate { flags: 1 << op::TURN_SHIFT, ..faults },
        op::Allocate { mode: Mode::ProcessSampling as u32, ..faults },
        op::Allocate { count: 1, ..faults },
        op::Allocate { cpu: 0, ..faults },
    ] {
        assert_eq!(for_thread(owner, wrong), Err(Errno::EINVAL), "{wrong:?}");
    }
}

#[test]
fn its_value_outlives_its_thread_and_ignores_the_next_with_that_id() {
    let (_sim, owner, faults) = boot(&Shape::quiet(2));
    let thread = owner.create_thread();
    let (id, _) = for_thread(thread, faults).unwrap();
    thread.touch(6);
    thread.exit_thread();
    owner.touch(1);
    owner.create_thread_as(thread).touch(20);
    assert_eq!(owner.read(id), Ok(6));
}

#[test]
fn a_process_has_a_limit() {
    let (_sim, owner, _) = boot(&Shape::quiet(2));
    let count = || for_thread(owner.create_thread(), request(EVENT_TSC));
    let ids: Vec<_> = (0..THREAD_COUNTERS_MAX).map(|_| count().unwrap().0).collect();
    assert_eq!(count(), Err(Errno::ENOMEM));
    owner.simple(op::PMCRELEASE, ids[700]).unwrap();
    assert_eq!(count().unwrap().0, ids[700]);
}

#[test]
fn a_failed_allocation_leaves_no_counter() {
    for successes in 0.. {
        let (_sim, owner, faults) = boot(&Shape::quiet(2));
        let (result, came) =
            Sim::with_fault(Fault::Allocation, successes, || for_thread(owner, faults));
        if !came {
            return assert!(result.is_ok() && successes > 5);
        }
        assert_eq!(result, Err(Errno::ENOMEM));
        assert!(!owner.is_watched());
    }
}
