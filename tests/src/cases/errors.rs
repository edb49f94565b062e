//! Each refusal and its error number, and the calls that look wrong but succeed.

use libc::{EBUSY, EEXIST, EINVAL, ENXIO, EOPNOTSUPP, EPERM, ESRCH};
use libpmc::ErrorKind::{
    AlreadyAttached, Busy, CpuOffline, Denied, Invalid, NoFreeRow, NoLog, NoProcess, UnknownEvent,
    Unsupported,
};
use libpmc::{Counter, Flags, Mode, Request};

use super::{FAULTS, allocate, count, refused, value};
use crate::world::{Outcome, Who, World, skip};

cases![
    a_senseless_allocation_is_invalid,
    a_senseless_attach_or_stop_is_invalid,
    no_free_row_is_invalid,
    enabling_what_does_not_exist_is_invalid,
    a_released_id_is_invalid_and_then_has_no_owner,
    a_process_that_is_gone_is_not_found,
    attaching_twice_exists,
    detaching_a_stranger_is_refused,
    an_offline_cpu_is_not_configured,
    what_is_in_use_is_busy,
    a_row_in_use_cannot_be_disabled,
    starting_without_a_log_is_refused,
    system_sampling_without_a_log_is_refused,
    a_missing_capability_is_not_supported,
    an_ordinary_user_is_denied,
    a_jail_is_denied_system_mode,
    repeats_and_lower_case_succeed,
];

const EDOOFUS: i32 = if cfg!(target_os = "freebsd") { 88 } else { EINVAL };

fn a_senseless_allocation_is_invalid(world: &dyn World) {
    let pmc = world.pmc();
    refused(pmc.allocate(&Request::process("no-such-event")), UnknownEvent, EINVAL);
    for request in [
        Request::process(world.event()).flags(Flags::from_bits_retain(0x4000)),
        Request::process(world.event()).flags(Flags::USERCALLCHAIN),
        Request::process(world.event()).cpu(0),
        Request::new(world.event(), Mode::SystemCounting),
        Request::system(world.event(), pmc.machine().cpu_count),
        Request::system(world.event(), 4096),
    ] {
        refused(pmc.allocate(&request), Invalid, EINVAL);
    }
}

fn a_senseless_attach_or_stop_is_invalid(world: &dyn World) -> Outcome {
    let counter = allocate(world);
    refused(counter.attach(-1), Invalid, EINVAL);
    refused(counter.detach(-1), Invalid, EINVAL);
    refused(counter.stop(), Invalid, EINVAL);
    drop(counter);
    world.need_privilege()?;
    let system = world.pmc().allocate(&Request::system(world.event(), 0)).unwrap();
    refused(system.attach(world.pid()), Invalid, EINVAL);
    Ok(())
}

fn no_free_row_is_invalid(world: &dyn World) {
    let pmc = world.pmc();
    let mut counters: Vec<Counter> =
        (0..16).map(|_| pmc.allocate(&Request::process(FAULTS)).unwrap()).collect();
    refused(pmc.allocate(&Request::process(FAULTS)), NoFreeRow, EINVAL);
    counters.remove(5);
    assert_eq!(pmc.allocate(&Request::process(FAULTS)).unwrap().id().row(), 5);
}

fn enabling_what_does_not_exist_is_invalid(world: &dyn World) -> Outcome {
    world.need_privilege()?;
    let pmc = world.pmc();
    let (cpus, rows) = (pmc.machine().cpu_count, pmc.machine().row_count());
    for (cpu, row) in [(cpus, 0), (256, 0), (u32::MAX, 0), (0, rows), (0, 64), (0, u32::MAX)] {
        refused(pmc.set_row_enabled(cpu, row, true), Invalid, EINVAL);
        refused(pmc.set_row_enabled(cpu, row, false), Invalid, EINVAL);
    }
    assert!(pmc.rows(0).unwrap().iter().all(|row| row.enabled));
    Ok(())
}

fn a_released_id_is_invalid_and_then_has_no_owner(world: &dyn World) {
    let (pmc, kept, released) = (world.pmc(), allocate(world), allocate(world));
    let id = released.id();
    released.release().unwrap();
    let every_use = || {
        let ghost = pmc.counter(id);
        let (read, written) = (ghost.read().map(drop), ghost.write(1).map(drop));
        [
            ghost.start(),
            ghost.stop(),
            read,
            written,
            ghost.set_count(1),
            ghost.attach(0),
            ghost.detach(0),
            ghost.release(),
        ]
    };
    every_use().into_iter().for_each(|result| refused(result, Invalid, EINVAL));
    kept.release().unwrap();
    every_use().into_iter().for_each(|result| refused(result, NoProcess, ESRCH));
}

fn a_process_that_is_gone_is_not_found(world: &dyn World) {
    let (counter, child) = (allocate(world), world.process());
    counter.attach(child.pid).unwrap();
    world.kill(child);
    refused(counter.start(), NoProcess, ESRCH);
    refused(counter.attach(child.pid), NoProcess, ESRCH);
    refused(counter.attach(i32::MAX), NoProcess, ESRCH);
}

fn attaching_twice_exists(world: &dyn World) {
    let parent = world.process();
    let counter = count(world, parent, true);
    let child = world.child_of(parent);
    counter.stop().unwrap();
    refused(counter.attach(parent.pid), AlreadyAttached, EEXIST);
    refused(counter.attach(child.pid), AlreadyAttached, EEXIST);

    counter.write(0).and_then(|_| counter.start()).unwrap();
    world.cause_in(&[parent, child], 20);
    assert_eq!(value(&counter), 40);
}

fn detaching_a_stranger_is_refused(world: &dyn World) {
    let (counted, stranger) = (world.process(), world.process());
    let (_running, other) = (count(world, counted, false), allocate(world));
    refused(other.detach(counted.pid), Invalid, EINVAL);
    refused(other.detach(stranger.pid), NoProcess, ESRCH);
}

fn an_offline_cpu_is_not_configured(world: &dyn World) -> Outcome {
    let cpu = world.offline_cpu()?;
    let pmc = world.pmc();
    assert!(cpu < pmc.machine().cpu_count && !pmc.machine().active_cpus.contains(&cpu));
    refused(pmc.allocate(&Request::system(world.event(), cpu)), CpuOffline, ENXIO);
    refused(pmc.set_row_enabled(cpu, 0, false), CpuOffline, ENXIO);
    refused(pmc.rows(cpu), CpuOffline, ENXIO);
    Ok(())
}

fn what_is_in_use_is_busy(world: &dyn World) -> Outcome {
    let (target, other) = (world.process(), world.process());
    let counter = count(world, target, false);
    refused(counter.write(1), Busy, EBUSY);
    refused(counter.set_count(1), Busy, EBUSY);
    refused(counter.attach(other.pid), Busy, EBUSY);
    world
        .process_as(Who::Same, &|rival| refused(allocate(rival).attach(target.pid), Busy, EBUSY))?;
    Ok(())
}

fn a_row_in_use_cannot_be_disabled(world: &dyn World) -> Outcome {
    world.need_privilege()?;
    let pmc = world.pmc();
    for request in [Request::process(world.event()), Request::system(world.event(), 0)] {
        let counter = pmc.allocate(&request).unwrap();
        refused(pmc.set_row_enabled(0, counter.id().row(), false), Busy, EBUSY);
    }
    Ok(())
}

fn starting_without_a_log_is_refused(world: &dyn World) {
    let (pmc, child) = (world.pmc(), world.process());
    for flag in [Flags::LOG_PROCEXIT, Flags::LOG_PROCCSW] {
        match pmc.allocate(&Request::process(world.event()).flags(flag)) {
            // Linux logs switches only from 6.12, and only with privilege.
            Err(_) if world.is_linux() && flag == Flags::LOG_PROCCSW => {}
            counter => refused(counter.unwrap().start(), NoLog, EDOOFUS),
        }
    }
    let sampler =
        || pmc.allocate(&Request::new(FAULTS, Mode::ProcessSampling).count(1 << 20)).unwrap();
    let of_child = sampler();
    of_child.attach(child.pid).unwrap();
    refused(of_child.start(), NoLog, EDOOFUS);
    of_child.release().unwrap();
    sampler().start().expect("sampling its own owner needs no log");
}

fn system_sampling_without_a_log_is_refused(world: &dyn World) -> Outcome {
    world.need_privilege()?;
    let sampler = world
        .pmc()
        .allocate(&Request::new(FAULTS, Mode::SystemSampling).cpu(0).count(1 << 20))
        .unwrap();
    refused(sampler.start(), NoLog, EDOOFUS);
    sampler.release().unwrap();
    Ok(())
}

fn a_missing_capability_is_not_supported(world: &dyn World) -> Outcome {
    let pmc = world.pmc();
    refused(pmc.allocate(&Request::process("page-faults,edge")), Unsupported, EOPNOTSUPP);
    if !pmc.machine().classes.iter().any(|class| class.class == libpmc::Class::TSC) {
        return skip("this machine has no TSC to refuse to sample");
    }
    refused(pmc.allocate(&Request::new("tsc", Mode::ProcessSampling)), Unsupported, EOPNOTSUPP);
    Ok(())
}

fn an_ordinary_user_is_denied(world: &dyn World) -> Outcome {
    let roots = world.process();
    let paranoid =
        std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap_or_default();
    if world.is_linux() && paranoid.trim().parse().is_ok_and(|level: i32| level < 1) {
        return skip("kernel.perf_event_paranoid lets any user count a whole CPU");
    }
    world.process_as(Who::Nobody, &|user| {
        let pmc = user.pmc();
        refused(pmc.allocate(&Request::system(user.event(), 0)), Denied, EPERM);
        // On Linux, rows are the user's own business.
        if !user.is_linux() {
            refused(pmc.set_row_enabled(0, 0, false), Denied, EPERM);
            refused(pmc.set_row_enabled(0, 0, true), Denied, EPERM);
        }
        let counter = allocate(user);
        refused(counter.attach(roots.pid), Denied, EPERM);

        user.settle();
        counter.start().unwrap();
        user.cause(123);
        assert_eq!(value(&counter), 123);
    })?;
    Ok(())
}

fn a_jail_is_denied_system_mode(world: &dyn World) -> Outcome {
    world.process_as(Who::Jailed, &|jailed| {
        refused(jailed.pmc().allocate(&Request::system(jailed.event(), 0)), Denied, EPERM);
        allocate(jailed).start().expect("a jail may count its own processes");
    })?;
    Ok(())
}

fn repeats_and_lower_case_succeed(world: &dyn World) {
    let (pmc, child) = (world.pmc(), world.process());
    let counter = pmc.allocate(&Request::process(world.event().to_lowercase())).unwrap();
    counter.attach(child.pid).unwrap();
    for call in [Counter::start, Counter::start, Counter::stop, Counter::stop] {
        call(&counter).unwrap();
        world.cause_in(&[child], 10);
    }
    assert_eq!(value(&counter), 20);
}
