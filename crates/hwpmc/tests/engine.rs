//! What the driver does that a program cannot see through `libpmc`.

mod common;

use std::os::fd::AsRawFd;

use common::{Calls, on_cpu, request, with_descendants};
use hwpmc::{Ring, Signal};
use pmc_abi::{Class, EVENT_TSC, Errno, Flags, Mode, VERSION, op};
use pmc_sim::{Credentials, Shape, Sim, Thread};
use zerocopy::{FromBytes, IntoBytes};

/// A machine, a process of root's, and a request for its page faults.
fn boot() -> (Sim, Thread, op::Allocate) {
    let sim = Sim::boot(&Shape::quiet(4));
    let (owner, faults) = (sim.spawn(Credentials::ROOT), request(sim.event("PAGE_FAULT.ALL")));
    (sim, owner, faults)
}

#[test]
fn hot_paths_take_no_global_lock_allocate_nothing_and_stay_on_their_cpu() {
    let (sim, owner, faults) = boot();
    let id = owner.count(faults, owner);
    let before = sim.tally();
    owner.touch(3);
    owner.move_to(2);
    owner.touch(4);
    owner.simple(op::PMCSTOP, id).unwrap();
    owner.simple(op::PMCSTART, id).unwrap();
    assert_eq!(owner.read(id), Ok(7));
    assert_eq!(sim.tally(), before);
}

#[test]
fn a_read_interrupts_only_the_cpu_that_has_the_target() {
    let (sim, owner, faults) = boot();
    let child = owner.fork();
    let id = owner.count(faults, child);
    child.hog(3);
    child.touch(5);
    let before = sim.tally().cross_calls;
    assert_eq!(owner.read(id), Ok(5));
    assert_eq!(sim.tally().cross_calls, before + 1);
}

#[test]
fn a_new_thread_is_counted_from_its_first_run() {
    let (_sim, owner, _) = boot();
    let id = owner.count(with_descendants(request(EVENT_TSC)), owner);
    owner.fork().spin(5_000);
    owner.create_thread().spin(70);
    assert_eq!(owner.read(id), Ok(5_070));
}

#[test]
fn start_on_exec_leaves_out_the_launchers_work() {
    let (_sim, owner, faults) = boot();
    let (id, child) = (owner.allocate(faults).unwrap(), owner.fork());
    owner.target(op::ATTACHONEXEC, id, child.pid()).unwrap();
    owner.simple(op::PMCSTART, id).unwrap();
    child.touch(100);
    child.exec(false);
    child.touch(7);
    assert_eq!(owner.read(id), Ok(7));
}

#[test]
fn a_target_that_gains_privilege_stays_only_with_root() {
    let (sim, root, faults) = boot();
    let user = sim.spawn(Credentials::user(7));
    let child = user.fork();
    let users = user.count(faults, child);
    root.allocate(faults).unwrap();
    let roots = root.count(faults, child);
    child.touch(1);
    child.exec(true);
    child.touch(10);

    assert_eq!(user.value_and_status(users), Ok((1, op::INCOMPLETE)));
    assert_eq!(root.value_and_status(roots), Ok((11, 0)));
    assert_eq!(user.take_signals(), [Signal::Io]);
    user.simple(op::PMCSTOP, users).unwrap();
    assert_eq!(user.target(op::PMCATTACH, users, child.pid()), Err(Errno::EPERM));
}

#[test]
fn a_descendant_that_may_not_be_counted_marks_the_counter() {
    let (sim, _, faults) = boot();
    let user = sim.spawn(Credentials::user(7));
    let privileged = user.fork();
    privileged.exec(true);
    let id = user.count(with_descendants(faults), user);
    privileged.touch(10);
    assert_eq!(user.value_and_status(id), Ok((0, op::INCOMPLETE)));
}

#[test]
fn the_owner_gets_sigio_for_the_last_target_and_sigbus_at_unload() {
    let (sim, owner, faults) = boot();
    let child = owner.fork();
    let id = owner.count(with_descendants(faults), child);
    let grandchild = child.fork();
    child.exit();
    assert_eq!(owner.take_signals(), []);
    grandchild.exit();
    assert_eq!(owner.take_signals(), [Signal::Io]);

    owner.count(on_cpu(faults, 1), owner);
    owner.count(faults, owner);
    sim.unload();
    assert_eq!(owner.take_signals(), [Signal::Bus]);
    assert_eq!(owner.read(id), Err(Errno::ENOSYS));
}

#[test]
fn a_process_is_watched_only_while_it_owns_or_is_counted() {
    let (_sim, owner, faults) = boot();
    let child = owner.fork();
    let id = owner.count(faults, child);
    assert!(owner.is_watched() && child.is_watched() && !child.fork().is_watched());
    owner.simple(op::PMCRELEASE, id).unwrap();
    assert!(!owner.is_watched() && !child.is_watched());
}

#[test]
fn a_child_may_read_only_a_counter_that_it_inherited_from_the_owner() {
    let (_sim, owner, faults) = boot();
    let inherited = owner.count(with_descendants(faults), owner);
    let child = owner.fork();
    let attached = owner.count(faults, child);
    child.touch(9);
    assert_eq!(child.read(inherited), Ok(9));
    assert_eq!(child.read(attached), Err(Errno::ESRCH));
    assert_eq!(child.simple(op::PMCSTOP, inherited), Err(Errno::ESRCH));
}

#[test]
fn the_system_tsc_is_the_register_itself_and_is_shared() {
    let (sim, owner, _) = boot();
    let other = sim.spawn(Credentials::ROOT);
    let tsc = on_cpu(request(EVENT_TSC), 2);
    let (ours, theirs) = (owner.count(tsc, owner), other.allocate(tsc).unwrap());
    owner.simple(op::PMCSTOP, ours).unwrap();
    owner.write(ours, 0).unwrap();
    other.pin(2);
    other.spin(55);
    assert_eq!([owner.read(ours), other.read(theirs)], [Ok((3 << 40) + 55); 2]);
    assert_eq!(owner.allocate(tsc), Err(Errno::EINVAL));
}

#[test]
fn what_stocks_library_sends_is_accepted() {
    let (sim, owner, faults) = boot();
    assert_eq!(owner.call(op::GETMODULEVERSION, VERSION), Ok(VERSION));
    assert_eq!(owner.call(op::GETMODULEVERSION, VERSION + 0x40000), Err(Errno::EPROGMISMATCH));

    let chained =
        owner.allocate(op::Allocate { flags: Flags::CALLCHAIN.bits(), ..faults }).unwrap();
    assert_eq!(chained.0, 0xFFF3_0F00);
    assert_eq!(owner.allocate(on_cpu(request(EVENT_TSC), 3)).unwrap().0, 0x0031_0010);

    let sampling =
        |event| op::Allocate { mode: Mode::ProcessSampling as u32, count: 10, ..request(event) };
    let id = owner.allocate(sampling(faults.event)).unwrap();
    owner.allocate(sampling(sim.event("CLOCK.PROF"))).unwrap();
    assert_eq!([owner.rows(0)[1].period, owner.rows(0)[2].period], [1000, 10]);
    owner.call(op::PMCSETCOUNT, op::SetCount { count: 5000, id, padding: 0 }).unwrap();
    assert_eq!(owner.rows(0)[1].period, 5000);
}

#[test]
fn only_a_private_counter_has_a_register() {
    let (_sim, owner, faults) = boot();
    let msr = |id| owner.call(op::PMCGETMSR, op::GetMsr { msr: 0, id }).map(|got| got.msr);
    assert_eq!(msr(owner.count(request(EVENT_TSC), owner)), Ok(0x10));
    assert_eq!(msr(owner.count(faults, owner)), Err(Errno::ENOSYS));
    assert_eq!(msr(owner.count(faults, owner.fork())), Err(Errno::EINVAL));
}

#[test]
fn an_event_that_is_defined_later_is_listed_and_counted() {
    let (sim, owner, _) = boot();
    let code = sim.define_event("DEMO.TICK");
    let mut memory = vec![0; 8 + 6 * size_of::<op::EventInfo>()];
    memory[..4].copy_from_slice(Class::SOFT.0.as_bytes());
    owner.syscall(op::GETDYNEVENTINFO, &mut memory).unwrap();
    let last = op::EventInfo::read_from_suffix(&memory).unwrap().1;
    assert_eq!((memory[4], last.code, &last.name[..10]), (6, code, &b"DEMO.TICK\0"[..]));

    let id = owner.count(request(code), owner);
    owner.cause(code, Ring::Kernel, 12);
    assert_eq!(owner.read(id), Ok(12));
    assert_eq!(owner.allocate(request(code + 1)), Err(Errno::EINVAL));
}

#[test]
fn a_jail_does_not_learn_who_counts_outside_it() {
    let (sim, owner, faults) = boot();
    owner.allocate(faults).unwrap();
    let jailed = sim.spawn(Credentials { jailed: true, ..Credentials::ROOT });
    assert_eq!([owner.rows(0)[0].owner, jailed.rows(0)[0].owner], [owner.pid(), -1]);
}

#[test]
fn statistics_count_calls_errors_events_and_foreign_nmis() {
    let (sim, owner, faults) = boot();
    owner.count(faults, owner);
    owner.touch(6);
    assert_eq!(owner.syscall(0x4242, &mut []), Err(Errno::EINVAL));
    assert!(!sim.nmi(1));
    let stats = owner.call(op::GETDRIVERSTATS, op::DriverStats::default()).unwrap();
    assert_eq!(
        (stats.syscalls, stats.syscall_errors, stats.intr_processed, stats.intr_ignored),
        (5, 1, 6, 1)
    );
}

#[test]
fn an_argument_that_is_cut_short_is_a_fault() {
    let (_sim, owner, _) = boot();
    let takes_pointer =
        (2..=15).chain([op::GETDYNEVENTINFO, op::GETEXTENSIONS, op::ATTACHONEXEC, op::READ]);
    for operation in takes_pointer {
        assert_eq!(
            owner.syscall(operation, &mut [0; 3]),
            Err(Errno::EFAULT),
            "operation {operation}"
        );
    }
}

#[test]
fn a_target_takes_no_more_counters_than_a_cpu_has_slots_for() {
    let (sim, owner, faults) = boot();
    let (child, rival) = (owner.fork(), sim.spawn(Credentials::ROOT));
    for nth in 0..64 {
        owner.count(op::Allocate { flags: (1 + nth % 8) << op::TURN_SHIFT, ..faults }, child);
    }
    let on_a_free_row = [faults; 9].map(|request| rival.allocate(request).unwrap())[8];
    assert_eq!(rival.target(op::PMCATTACH, on_a_free_row, child.pid()), Err(Errno::EBUSY));
    assert_eq!(rival.target(op::PMCATTACH, on_a_free_row, owner.pid()), Ok(()));
}

#[test]
fn dropping_the_log_stops_the_counters_that_need_it_and_no_others() {
    let (_sim, owner, faults) = boot();
    let (file, child) = (tempfile::tempfile().unwrap(), owner.fork());
    let configure = |fd| owner.call(op::CONFIGURELOG, op::ConfigureLog { flags: 0, fd }).unwrap();
    configure(file.as_raw_fd());
    let sampling = op::Allocate { mode: Mode::ProcessSampling as u32, ..faults };
    let ids = [sampling, faults].map(|request| owner.count(request, child));
    child.touch(3);
    configure(-1);
    child.touch(40);
    assert_eq!(ids.map(|id| owner.read(id)), [Ok(3), Ok(43)]);
}

#[test]
fn a_start_that_needs_a_log_for_the_descendants_attaches_none_of_them() {
    let (_sim, owner, faults) = boot();
    let sampling = op::Allocate { mode: Mode::ProcessSampling as u32, ..faults };
    let (id, child) = (owner.allocate(with_descendants(sampling)).unwrap(), owner.fork());
    assert_eq!(owner.simple(op::PMCSTART, id), Err(Errno::EDOOFUS));
    assert!(!child.is_watched());
}

#[test]
fn an_event_gets_no_counter_once_its_module_is_leaving() {
    let sim = Sim::boot(&Shape::quiet(1));
    let (owner, code) = (sim.spawn(Credentials::ROOT), sim.define_event("MYDEV.FULL"));
    let id = owner.allocate(request(code)).unwrap();
    assert!(!sim.begin_to_undefine(code));
    owner.simple(op::PMCRELEASE, id).unwrap();
    assert!(sim.begin_to_undefine(code));
    assert_eq!(owner.allocate(request(code)), Err(Errno::EINVAL));
}
