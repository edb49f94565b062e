//! What an owner learns of processes that it may not debug or see.

mod common;

use common::sampled::{every_period, read_log};
use common::{Calls, request, with_descendants};
use libpmc::{Pmc, Request};
use pmc_abi::{EVENT_TSC, Errno, op};
use pmc_sim::{Credentials, Shape, Sim};
use pmclog::Record;

const JAILED_ROOT: Credentials = Credentials { jailed: true, ..Credentials::ROOT };

#[test]
fn a_log_that_is_opened_during_a_set_id_exec_gets_none_of_its_mappings() {
    for set_id in [false, true] {
        let (sim, file) = (Sim::boot(&Shape::quiet(2)), tempfile::NamedTempFile::new().unwrap());
        let owner = sim.spawn(Credentials::user(7));
        let (pmc, target) = (Pmc::with_syscall(owner).unwrap(), owner.fork());
        let counter = pmc.allocate(&every_period("page-faults")).unwrap();
        counter.attach(target.pid()).unwrap();
        // The exec has changed the credentials, and has yet to call the hook.
        target.set_credentials(Credentials { set_id, ..Credentials::user(7) });
        pmc.open_log(&file).unwrap().close().unwrap();

        let (mut told, mut lost) = (0, 0);
        read_log(&file, |record| {
            told += u32::from(matches!(record, Record::MapIn { .. } | Record::Attach { .. }));
            lost += u32::from(matches!(record, Record::LostRecords { .. }));
        });
        assert_eq!([told == 0, lost > 0], [set_id; 2]);
    }
}

#[test]
fn a_detach_does_not_tell_a_hidden_process_from_none() {
    let sim = Sim::boot(&Shape::quiet(2));
    let (outside, jailed) = (sim.spawn(Credentials::ROOT), sim.spawn(JAILED_ROOT));
    outside.count(request(EVENT_TSC), outside);
    let faults = request(sim.event("PAGE_FAULT.ALL"));
    for request in [faults, with_descendants(faults)] {
        let id = jailed.allocate(request).unwrap();
        for pid in [outside.pid(), 99_998] {
            assert_eq!(jailed.target(op::PMCDETACH, id, pid), Err(Errno::ESRCH));
        }
    }
}

#[test]
fn a_hidden_descendant_is_passed_over_and_the_count_is_marked() {
    let sim = Sim::boot(&Shape::quiet(2));
    let owner = sim.spawn(JAILED_ROOT);
    let hidden = owner.fork();
    hidden.set_credentials(Credentials::ROOT);
    let request = Request::process("tsc").descendants(true);
    let counter = Pmc::with_syscall(owner).unwrap().allocate(&request).unwrap();
    counter.attach(0).unwrap();
    assert!(counter.read().unwrap().incomplete && !hidden.is_watched());
}

#[test]
fn an_owner_that_has_entered_a_jail_loses_a_set_id_program_outside_it() {
    let sim = Sim::boot(&Shape::quiet(2));
    let owner = sim.spawn(Credentials::ROOT);
    let target = owner.fork();
    owner.count(request(EVENT_TSC), target);
    target.exec(true);
    assert!(target.is_watched());
    owner.set_credentials(JAILED_ROOT);
    target.exec(true);
    assert!(!target.is_watched());
}
