//! Sampling: how many samples there are, whose they are, and that the log accounts for each.

use libpmc::{Caps, ClassInfo, Counter, Mode, Request};

use super::{rise, start_on, two_cpus, value};
use crate::log::{Contents, LogFile};
use crate::world::{Actor, Outcome, World, skip};

cases![
    a_thread_is_sampled_once_a_period,
    each_of_four_threads_is_sampled_once_a_period,
    a_thread_that_migrates_is_sampled_once_a_period,
    a_cpu_is_sampled_once_a_period,
    logged_and_lost_samples_are_all_that_were_taken,
    one_event_is_sampled_while_two_others_are_counted,
];

const PERIOD: u64 = 1000;
/// The events that are caused at a time. It does not divide the period.
const STEP: u64 = 300;

/// A log, and a stopped counter that samples the world's event into it.
fn sampler(world: &dyn World, cpu: Option<u32>) -> Outcome<(LogFile, Counter)> {
    let pmc = world.pmc();
    let class = pmc.event(world.event()).unwrap().class;
    let cannot_sample = |it: &ClassInfo| it.class == class && !it.caps.contains(Caps::INTERRUPT);
    if !pmc.machine().can(libpmc::Abilities::LOG_TOTALS) {
        return skip("stock's log has no totals, and does not say how many samples were lost");
    } else if pmc.machine().classes.iter().any(cannot_sample) {
        return skip("this class cannot sample");
    }
    let request = match cpu {
        Some(cpu) => Request::new(world.event(), Mode::SystemSampling).cpu(cpu),
        None => Request::new(world.event(), Mode::ProcessSampling),
    };
    Ok((LogFile::open(&pmc), pmc.allocate(&request.count(PERIOD)).unwrap()))
}

/// A sampler that is running on one process.
fn sample(world: &dyn World, target: Actor) -> Outcome<(LogFile, Counter)> {
    let (log, counter) = sampler(world, None)?;
    start_on(&counter, target);
    Ok((log, counter))
}

/// Checks that a thread has a sample for each whole period of its `events`. Linux keeps an
/// unfinished period for each of its CPUs, and the driver one for the thread.
#[track_caller]
fn assert_due(world: &dyn World, samples: u64, events: u64) {
    let periods = if world.is_linux() { world.pmc().machine().active_cpus.len() } else { 1 };
    let due = events / PERIOD;
    assert!(samples <= due && due - samples < periods as u64, "{samples} of {events} events");
}

/// Checks a count of this process's own events. On Linux its log is written from within it, which
/// can add page faults.
#[track_caller]
fn assert_own(world: &dyn World, counted: u64, caused: u64) {
    assert!(counted == caused || world.is_linux() && counted > caused, "{counted} of {caused}");
}

/// Ends the log of a counter that has stopped. It must account for every sample, and have lost none.
fn finish(log: LogFile, counter: &Counter) -> Contents {
    let contents = log.finish();
    let figures = contents.summary.counter(counter.id()).unwrap();
    let totals = figures.totals.unwrap();
    assert_eq!((figures.period, totals.events), (PERIOD, value(counter)));
    assert_eq!((figures.samples_logged, figures.samples_lost), (totals.samples_taken, 0));
    contents
}

/// Has each of one process's `threads` cause the same events, and checks its samples.
fn sample_threads(world: &dyn World, threads: &[Actor]) -> Outcome {
    const STEPS: u64 = 35;
    let (log, counter) = sample(world, threads[0])?;
    (0..STEPS).for_each(|_| world.cause_in(threads, STEP));
    counter.stop().unwrap();
    let samples = finish(log, &counter).samples;
    assert_eq!(
        (value(&counter), samples.len()),
        (STEPS * STEP * threads.len() as u64, threads.len())
    );
    for ((pid, _), samples) in samples {
        assert_eq!(pid, threads[0].pid);
        assert_due(world, samples, STEPS * STEP);
    }
    Ok(())
}

fn a_thread_is_sampled_once_a_period(world: &dyn World) -> Outcome {
    sample_threads(world, &[world.process()])
}

fn each_of_four_threads_is_sampled_once_a_period(world: &dyn World) -> Outcome {
    let first = world.process();
    let [second, third, fourth] = [(); 3].map(|()| world.thread_of(first));
    sample_threads(world, &[first, second, third, fourth])
}

fn a_thread_that_migrates_is_sampled_once_a_period(world: &dyn World) -> Outcome {
    let cpus = <[u32; 2]>::from(two_cpus(world)?);
    let (log, counter) = sampler(world, None)?;
    world.pin(cpus[0]);
    world.settle();
    counter.start().unwrap();
    for cpu in cpus.repeat(17) {
        world.pin(cpu);
        world.cause(STEP);
    }
    counter.stop().unwrap();
    let contents = finish(log, &counter);
    assert_own(world, value(&counter), 34 * STEP);
    assert_due(world, contents.cpus.len() as u64, value(&counter));
    assert!(cpus.iter().all(|cpu| contents.cpus.contains(cpu)), "{contents:?}");
    assert!(contents.cpus.iter().all(|cpu| cpus.contains(cpu)), "{contents:?}");
    Ok(())
}

fn a_cpu_is_sampled_once_a_period(world: &dyn World) -> Outcome {
    world.need_privilege()?;
    let (_, cpu) = two_cpus(world)?;
    let (log, counter) = sampler(world, Some(cpu))?;
    world.pin(cpu);
    counter.start().unwrap();
    (0..35).for_each(|_| world.cause(STEP));
    counter.stop().unwrap();
    let contents = finish(log, &counter);
    // The rest of the system can only add events.
    assert!(value(&counter) >= 35 * STEP);
    assert_eq!(contents.cpus, vec![cpu; (value(&counter) / PERIOD) as usize]);
    Ok(())
}

fn logged_and_lost_samples_are_all_that_were_taken(world: &dyn World) -> Outcome {
    let target = world.process();
    let (log, counter) = sample(world, target)?;
    (0..4).for_each(|_| world.cause_in(&[target], 5100));
    counter.stop().unwrap();
    let summary = log.finish().summary;
    let figures = summary.counter(counter.id()).unwrap();
    let totals = figures.totals.unwrap();
    assert_eq!(figures.samples_logged + figures.samples_lost, totals.samples_taken);
    assert_eq!((totals.events, totals.samples_lost), (4 * 5100, figures.samples_lost));
    assert_due(world, totals.samples_taken, totals.events);
    Ok(())
}

fn one_event_is_sampled_while_two_others_are_counted(world: &dyn World) -> Outcome {
    let (log, sampler) = sampler(world, None)?;
    // Linux's lock failures cannot be caused at will, so there the world's own event stands in.
    let has_locks = !world.is_linux();
    if has_locks {
        world.fail_locks(0)?;
    }
    let [faults, other] = ["PAGE_FAULT.ALL", if has_locks { "LOCK.FAILED" } else { world.event() }]
        .map(|event| world.pmc().allocate(&Request::process(event)).unwrap());
    [&sampler, &faults, &other].iter().for_each(|counter| counter.start().unwrap());
    world.settle();
    // The kernel's own lock failures can only add, so the least of many tries is the exact one.
    let mut least = [u64::MAX; 2];
    for _ in 0..35 {
        let mut events = 0;
        let pages = rise(&faults, || {
            events = rise(&other, || {
                if has_locks { world.fail_locks(STEP).unwrap() } else { world.cause(STEP) }
            });
            if has_locks {
                world.cause(STEP);
            }
        });
        assert_own(world, pages, STEP);
        least = [least[0].min(pages), least[1].min(events)];
    }
    assert_eq!(least, [STEP; 2]);
    sampler.stop().unwrap();
    let contents = finish(log, &sampler);
    assert!(value(&sampler) >= 35 * STEP);
    assert_due(world, contents.cpus.len() as u64, value(&sampler));
    Ok(())
}
