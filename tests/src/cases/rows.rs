//! Rows, their dispositions, and the machine's description.

use libpmc::{Class, Disposition, Mode, Request};

use super::{FAULTS, two_cpus};
use crate::world::{Outcome, World};

cases![
    soft_has_the_first_sixteen_rows,
    a_row_is_taken_by_one_kind_of_counter,
    a_row_in_use_shows_its_owner,
    a_disabled_row_is_shown_and_passed_over,
    statistics_count_calls_and_errors,
];

fn soft_has_the_first_sixteen_rows(world: &dyn World) {
    let pmc = world.pmc();
    let rows = pmc.rows(0).unwrap();
    assert_eq!(rows.len() as u32, pmc.machine().row_count());
    for (number, row) in rows.iter().take(16).enumerate() {
        assert_eq!((row.class, &row.name), (Class::SOFT, &format!("SOFT{number}")));
        assert!(row.enabled && row.disposition == Disposition::Free && row.user.is_none());
    }
    assert!(rows.iter().skip(16).all(|row| row.class != Class::SOFT));
    assert!(pmc.events(Class::SOFT).unwrap().iter().any(|event| event.name == FAULTS));
}

fn a_row_is_taken_by_one_kind_of_counter(world: &dyn World) -> Outcome {
    world.need_privilege()?;
    let (first, second) = two_cpus(world)?;
    let pmc = world.pmc();
    let requests = [
        Request::process(FAULTS),
        Request::system(FAULTS, first),
        Request::system(FAULTS, second),
        Request::system(FAULTS, second),
        Request::process(FAULTS),
    ];
    let counters = requests.map(|request| pmc.allocate(&request).unwrap());
    assert_eq!(counters.each_ref().map(|counter| counter.id().row()), [0, 1, 1, 2, 3]);
    let id = counters[2].id();
    assert_eq!(
        (id.cpu(), id.mode(), id.class()),
        (Some(second), Mode::SystemCounting, Class::SOFT)
    );

    let dispositions =
        || pmc.rows(first).unwrap().iter().take(5).map(|row| row.disposition).collect::<Vec<_>>();
    use Disposition::{Free, Standalone, Thread};
    assert_eq!(dispositions(), [Thread, Standalone, Standalone, Thread, Free]);
    drop(counters);
    assert_eq!(dispositions(), [Free; 5]);
    Ok(())
}

fn a_row_in_use_shows_its_owner(world: &dyn World) {
    let pmc = world.pmc();
    let _sampler = pmc.allocate(&Request::new(FAULTS, Mode::ProcessSampling).count(5000)).unwrap();
    let user = pmc.rows(0).unwrap().remove(0).user.expect("the row has a user");
    assert_eq!(
        (user.pid, user.mode, user.event.as_str(), user.period),
        (world.pid(), Mode::ProcessSampling, FAULTS, 5000)
    );
}

fn a_disabled_row_is_shown_and_passed_over(world: &dyn World) -> Outcome {
    world.need_privilege()?;
    let (first, second) = two_cpus(world)?;
    let pmc = world.pmc();
    let row_for = |request| pmc.allocate(&request).ok().map(|counter| counter.id().row());
    pmc.set_row_enabled(first, 0, false).unwrap();
    let shown = [first, second]
        .map(|cpu| pmc.rows(cpu).unwrap().remove(0))
        .map(|row| (row.enabled, row.disposition));
    let given =
        [Request::process(FAULTS), Request::system(FAULTS, first), Request::system(FAULTS, second)]
            .map(row_for);
    pmc.set_row_enabled(first, 0, true).unwrap();

    assert_eq!(shown, [(false, Disposition::Standalone), (true, Disposition::Standalone)]);
    assert_eq!(given, [Some(1), Some(1), Some(0)]);
    assert_eq!(row_for(Request::process(FAULTS)), Some(0));
    Ok(())
}

fn statistics_count_calls_and_errors(world: &dyn World) {
    let pmc = world.pmc();
    let counter = pmc.allocate(&Request::process(FAULTS)).unwrap();
    let before = pmc.statistics().unwrap();
    counter.read().unwrap();
    counter.stop().unwrap_err();
    let after = pmc.statistics().unwrap();
    assert_eq!(
        [after.syscalls - before.syscalls, after.syscall_errors - before.syscall_errors],
        [3, 1]
    );
}
