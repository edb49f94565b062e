//! The counters that CPUs share, on the models. Each package has four CPUs and two L3 caches.

mod common;

use common::{Calls, boot, encoded, on_cpu, value};
use libpmc::{Domain, ErrorKind, Request};
use pmc_abi::op::{self, Allocate};
use pmc_abi::{Class, Errno, MdFields};
use pmc_sim::{Credentials, Model, Outside, Shape};

fn shape(model: Model) -> Shape {
    Shape { model, cpus_per_package: 4, has_uncore: true, ..Shape::quiet(8) }
}

/// As stock's library asks for an event of a sub-class.
fn amds(sub_class: u64, config: u64, cpu: u32) -> Allocate {
    on_cpu(encoded(Class::K8, MdFields { config, auxiliary: sub_class, ..MdFields::NONE }), cpu)
}

#[test]
fn stocks_requests_on_every_cpu_count_each_domain_once() {
    for (model, rows, of_fabric) in [(Model::Zen, 16, 0x7_0000_02C7), (Model::Zen4, 28, 0x700_FE1F)]
    {
        let (sim, owner, pmc) = boot(shape(model));
        assert_eq!(
            pmc.machine().classes.last().map(|it| (it.class, it.rows)),
            Some((Class::K8, rows))
        );
        let on_each = |request: &dyn Fn(u32) -> Allocate| {
            Vec::from_iter((0..8).map(|cpu| owner.count(request(cpu), owner)))
        };
        let caches = on_each(&|cpu| amds(1, 0x0104, cpu));
        let fabrics = on_each(&|cpu| Allocate { event: 7, ..amds(2, of_fabric, cpu) });
        assert_eq!([caches[0].row(), fabrics[0].row()], [23, 29]);
        for (package, cpu, times) in [(0, 1, 100), (0, 2, 200), (1, 7, 400)] {
            sim.cause_outside(package, Outside::Cache(cpu), 0x0104, times);
            sim.cause_outside(package, Outside::Package, of_fabric, times);
        }
        // A counter that stays at 0 must not stop its neighbour's.
        owner.simple(op::PMCRELEASE, caches[7]).unwrap();
        sim.cause_outside(1, Outside::Cache(6), 0x0104, 1);
        let values = |ids: &[_]| Vec::from_iter(ids.iter().map(|&id| owner.read(id).unwrap()));
        assert_eq!(values(&caches[..7]), [100, 0, 200, 0, 0, 0, 401]);
        assert_eq!(values(&fabrics), [300, 0, 0, 0, 400, 0, 0, 0]);
    }
}

#[test]
fn owners_on_two_cpus_of_a_domain_get_different_registers_until_none_is_left() {
    let (sim, first, _) = boot(shape(Model::Zen));
    let second = sim.spawn(Credentials::ROOT);
    let ids = [0, 1, 2, 3].map(|nth| {
        [first, second][nth % 2]
            .count(Allocate { event: nth as u32, ..amds(2, 0x100 + nth as u64, nth as u32) }, first)
    });
    assert!(
        second.allocate(amds(2, 0x107, 1)).is_err() && second.allocate(amds(2, 0x107, 4)).is_ok()
    );
    (0..4).for_each(|nth| sim.cause_outside(0, Outside::Package, 0x100 + nth, 10 << nth));
    sim.suspend(|| ());
    sim.cause_outside(0, Outside::Package, 0x103, 1);
    assert_eq!(
        [0, 1, 2, 3].map(|nth| [first, second][nth % 2].read(ids[nth]).unwrap()),
        [10, 20, 40, 81]
    );
}

#[test]
fn what_would_fault_or_follow_a_process_is_refused() {
    let (_sim, owner, _) = boot(shape(Model::Zen));
    let in_process = encoded(Class::K8, amds(1, 0x0104, 0).md);
    for request in [amds(1, 0x0104 | 1 << 30, 0), amds(2, 0x700_FE1F, 0), amds(3, 1, 0), in_process]
    {
        assert!(
            matches!(owner.allocate(request), Err(Errno::EINVAL | Errno::EOPNOTSUPP)),
            "{request:?}"
        );
    }
}

#[test]
fn nehalems_uncore_counts_once_for_each_package() {
    let (sim, owner, pmc) = boot(shape(Model::Nehalem));
    let each = |event| {
        Vec::from_iter((0..8).filter_map(|cpu| pmc.allocate(&Request::system(event, cpu)).ok()))
    };
    let counters = ["unc_l3_miss.any", "ucp-event=0x2c,umask=7", "uclock"].map(each);
    counters.iter().flatten().for_each(|it| it.start().unwrap());
    let stocks = owner.count(
        on_cpu(encoded(Class::UCP, MdFields { config: 0x3_0309, ..MdFields::NONE }), 2),
        owner,
    );
    sim.cause_outside(0, Outside::Package, 0x0309, 50);
    sim.cause_outside(1, Outside::Package, 0x072C, 60);
    sim.cause_outside(1, Outside::Clock, 0, 70);
    assert_eq!(
        counters.each_ref().map(|its| Vec::from_iter(its.iter().map(value))),
        [[50, 0], [0, 60], [0, 70]]
    );
    assert_eq!((owner.read(stocks), pmc.domain("uclock", 5)), (Ok(50), Some(Domain::Package(1))));
    assert_eq!(
        pmc.allocate(&Request::system("uclock", 1)).unwrap_err().kind(),
        ErrorKind::AlreadyAttached
    );
    assert!(
        pmc.allocate(&Request::process("uclock")).unwrap_err().to_string().contains("system mode")
    );
}
