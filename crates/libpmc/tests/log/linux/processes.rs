//! Records of mappings, forks, execs, exits and context switches.

use std::collections::BTreeSet;

use libpmc::{ErrorKind, Flags, Pmc, Request};

use super::parsed::{Parsed, assert_within};
use super::work::{command, fault, ready, sampler};

pub fn mappings_come_once_and_first(pmc: &Pmc) {
    let [one, other] = [1, 3].map(|n| pmc.allocate(&sampler(n).descendants(true)).unwrap());
    let (log, pid) = Parsed::of(pmc, || {
        let mut child = pmc.spawn(command("children", 3), &[&one, &other]).unwrap();
        child.wait().unwrap();
        child.pid()
    });
    assert_eq!(log.execs, [(pid, std::env::current_exe().unwrap().display().to_string())]);
    assert_eq!((log.forks.len(), &log.ended), (3, &[&log.forks[..], &[pid]].concat()));
    assert_eq!(log.mappings.iter().collect::<BTreeSet<_>>().len(), log.mappings.len());
    assert!(log.mappings.iter().any(|mapping| mapping.2), "no build ID");
    assert!(log.samples.iter().all(|sample| !sample.user || sample.is_mapped));
    assert_eq!(log.samples.iter().map(|sample| sample.pid).collect::<BTreeSet<_>>().len(), 4);
}

pub fn running_target(pmc: &Pmc) {
    let mut child = ready("waiting", 4000);
    let (counter, pid) = (pmc.allocate(&sampler(1)).unwrap(), child.id().cast_signed());
    counter.attach(pid).unwrap();
    assert_eq!(counter.start().unwrap_err().kind(), ErrorKind::NoLog);
    let (log, _) = Parsed::of(pmc, || {
        counter.start().unwrap();
        child.wait().unwrap()
    });
    assert_eq!((&log.attached[..], &log.ended[..]), (&[pid][..], &[pid][..]));
    assert_within(log.samples.len() as u64, 4000..=4200);
    assert!(log.samples.iter().all(|sample| !sample.user || sample.is_mapped));
    assert!(log.mappings.iter().any(|mapping| mapping.2), "no build ID");
}

pub fn detach_and_dropped_log(pmc: &Pmc) {
    let counter = pmc.allocate(&sampler(1)).unwrap();
    let (log, ()) = Parsed::of(pmc, || {
        counter.start().unwrap();
        fault(1000);
        counter.detach(0).unwrap();
        fault(1000);
    });
    assert_within(log.samples.len() as u64, 1000..=1100);

    let counter =
        pmc.allocate(&Request::process("page-faults").flags(Flags::LOG_PROCEXIT)).unwrap();
    let log = pmc.open_log(tempfile::tempfile().unwrap()).unwrap();
    counter.start().unwrap();
    fault(1000);
    drop(log);
    fault(1000);
    assert_within(counter.read().unwrap().value, 1000..=1100);
    assert_eq!(counter.start().unwrap_err().kind(), ErrorKind::NoLog);
}

/// The values of 50 children's exits, in the order of their births.
pub fn exits_of_children(pmc: &Pmc, event: &str) -> Vec<u64> {
    let request = Request::process(event).descendants(true).flags(Flags::LOG_PROCEXIT);
    let counter = pmc.allocate(&request).unwrap();
    let log = Parsed::of_command(pmc, command("children", 50), &[&counter]);
    assert_eq!((log.exits.len(), log.forks.len()), (51, 50));
    assert_eq!(log.exits.iter().map(|exit| exit.1).sum::<u64>(), counter.read().unwrap().value);
    log.forks.iter().map(|&pid| log.exits.iter().find(|exit| exit.0 == pid).unwrap().1).collect()
}

pub fn exits_add_up(pmc: &Pmc) {
    for (n, value) in (1..).zip(exits_of_children(pmc, "page-faults")) {
        assert_within(value, n * 200..=n * 200 + 190);
    }
    assert!(exits_of_children(pmc, "CPU_TIME").iter().all(|&value| value > 0));
}

pub fn parallel_exits_add_up(pmc: &Pmc) {
    let request = Request::process("page-faults").descendants(true).flags(Flags::LOG_PROCEXIT);
    let counters = [(); 2].map(|()| pmc.allocate(&request).unwrap());
    let log = Parsed::of_command(pmc, command("shell", 50), &counters.each_ref());
    assert!(log.forks.len() > 150);
    assert_eq!(log.exits.len(), 2 * (log.forks.len() + 1));
    let total: u64 = counters.iter().map(|counter| counter.read().unwrap().value).sum();
    assert_eq!(log.exits.iter().map(|exit| exit.1).sum::<u64>(), total);
    for pid in log.forks {
        let values: Vec<_> = log.exits.iter().filter(|exit| exit.0 == pid).collect();
        assert!(values[0].1 > 0 && values[0] == values[1], "{values:?}");
    }
}

pub fn time_slices(pmc: &Pmc) {
    let counter = pmc.allocate(&Request::process("page-faults").flags(Flags::LOG_PROCCSW)).unwrap();
    let (slices, total) = (
        Parsed::of_command(pmc, command("naps", 40), &[&counter]).slices,
        counter.read().unwrap().value,
    );
    assert!(slices.len() >= 40, "{slices:?}");
    assert!(slices.iter().filter(|&&value| value == 100).count() >= 10, "{slices:?}");
    assert_within(slices.iter().sum(), total - 50..=total);
}
