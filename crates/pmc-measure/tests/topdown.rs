//! Top-down on the models, through the driver: two threads with known splits of slots share a CPU.

use std::time::Duration;

use libpmc::{Group, Pmc, Request};
use pmc_measure::metrics::{Asked, Constants, Metrics, Worked, culprits};
use pmc_measure::{Allocator, Scope, Targets};
use pmc_sim::{Credentials, Event, Model, Shape, Sim, Thread};

/// The events of 300 slots, of which these many retire, or are lost to bad speculation, to the front
/// end and to the back end.
fn events(model: Model, cpu: u32, [retired, wrong, front, back]: [u64; 4]) -> Vec<(u64, u64)> {
    let four = |selectors: [u64; 4]| {
        Vec::from_iter(selectors.into_iter().zip([retired, wrong, front, back]))
    };
    match model {
        Model::IceLake => four([0x8000, 0x8100, 0x8200, 0x8300]),
        Model::AlderLake if cpu == 0 => four([0x02C2, 0x04A4, 0x019C, 0x02A4]),
        Model::AlderLake => four([0x00C2, 0x0073, 0x0071, 0x0074]),
        Model::Zen4 => vec![
            (0x76, 50),
            (0xC1, retired),
            (0x07AA, retired + wrong),
            (0x1_0000_01A0, front),
            (0x1_0000_1EA0, back),
        ],
        Model::NeoverseN2 => {
            vec![(0x11, 60), (0x3A, retired), (0x3B, retired + wrong), (0x3D, back)]
        }
        // With SMT, the thread has the core to itself.
        _ => vec![
            (0x3C, 75),
            (0x013C, 10),
            (0x023C, 10),
            (0x02C2, retired),
            (0x010E, retired + wrong - 4),
            (0x010D, 1),
            (0x019C, front),
        ],
    }
}

fn measure(model: Model, threads_per_core: u32, asked: Asked) -> [Vec<Worked>; 2] {
    let sim = Sim::boot(&Shape { model, ..Shape::quiet(2) });
    let asked = Asked { constants: Some(Constants { threads_per_core, packages: 1 }), ..asked };
    let runs = [[60, 30, 30, 180], [150, 90, 45, 15]].map(|split| {
        let [owner, target] = [(); 2].map(|()| sim.spawn(Credentials::ROOT));
        let (pmc, targets) = (
            Pmc::with_syscall(owner).unwrap(),
            Targets { pids: vec![target.pid()], ..Targets::default() },
        );
        let (allocator, mut columns) = (
            Allocator { pmc: &pmc, targets: &targets, multiplex: false, per_thread: false },
            Vec::new(),
        );
        let metrics = Metrics::allocate(allocator, &asked, &Scope::Process, &mut columns).unwrap();
        Group::start_each(&Vec::from_iter(columns.iter().map(|it| &it.counter))).unwrap();
        (target, split, metrics, columns)
    });
    for round in 0..420 {
        for (target, split, ..) in &runs {
            let (target, cpu): (Thread, u32) = (*target, round / 210);
            target.move_to(cpu);
            events(model, cpu, *split).into_iter().for_each(|(selector, times)| {
                _ = target.execute(Event::plain(selector), times * 100)
            });
            target.spin(1_000_000);
            target.tick();
        }
    }
    runs.map(|(_, _, metrics, columns)| {
        let second = Duration::from_secs(1);
        metrics.work_out(
            &columns,
            &Vec::from_iter(columns.iter().map(|it| it.total(second).unwrap())),
            second,
        )
    })
}

#[test]
fn each_of_two_threads_on_one_cpu_gets_its_own_split() {
    for (model, threads, source, tolerance) in [
        (Model::Skylake, 1, "counter", 1e-9),
        (Model::Skylake, 2, "estimate", 1.0),
        (Model::IceLake, 2, "estimate", 0.4),
        (Model::AlderLake, 2, "counter", 1e-9),
        (Model::Zen4, 2, "counter", 1e-9),
        (Model::NeoverseN2, 1, "estimate", 1e-9),
    ] {
        let expected = [
            ([20.0, 10.0, 10.0, 60.0], "Backend_Bound"),
            ([50.0, 30.0, 15.0, 5.0], "Bad_Speculation"),
        ];
        for (tree, (shares, culprit)) in
            measure(model, threads, Asked { topdown: 1, ..Asked::default() }).iter().zip(expected)
        {
            let values = Vec::from_iter(tree.iter().map(|it| it.value.clone().unwrap()));
            assert!(
                values.iter().zip(shares).all(|(ours, share)| (ours - share).abs() <= tolerance),
                "{model:?}: {values:?}"
            );
            assert_eq!(
                (&*culprits(tree)[0].metric.name, tree[3].quality.source()),
                (culprit, source),
                "{model:?}"
            );
        }
    }
}

#[test]
fn each_formulas_events_share_a_turn_and_its_value_is_marked() {
    let items = [
        "a=UOPS_ISSUED.ANY / UOPS_RETIRED.RETIRE_SLOTS + branches * branch-misses",
        "b=IDQ_UOPS_NOT_DELIVERED.CORE / UOPS_ISSUED.ANY",
        "c=1 / instructions",
    ];
    let [all, _] = measure(
        Model::Skylake,
        1,
        Asked { items: items.map(Into::into).into(), ..Asked::default() },
    );
    for (worked, expected) in all.iter().zip([86.0 / 60.0, 30.0 / 86.0]) {
        assert!(
            (worked.value.clone().unwrap() - expected).abs() < 1e-5
                && worked.quality.source() == "estimate",
            "{worked:?}"
        );
    }
    assert!(all[2].value.clone().unwrap_err().contains("instructions counted nothing"));
}

#[test]
fn deeper_levels_come_from_a_table_and_name_what_is_missing() {
    let table = r#"[
        {"MetricName": "backend_bound", "MetricExpr": "de_no_dispatch_per_slot.backend_stalls / slots", "MetricGroup": "PipelineL1", "ScaleUnit": "100%"},
        {"MetricName": "slots", "MetricExpr": "6 * ls_not_halted_cyc"},
        {"MetricName": "memory", "MetricExpr": "backend_bound * 3 / 4", "MetricGroup": "PipelineL2;backend_bound_group", "ScaleUnit": "100%"},
        {"MetricName": "core", "MetricExpr": "backend_bound * no_such", "MetricGroup": "PipelineL2;backend_bound_group", "ScaleUnit": "100%"}]"#;
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("mapfile.csv"), "AuthenticAMD-25-11,v1,zen.json,core").unwrap();
    std::fs::write(home.path().join("zen.json"), table).unwrap();
    let [tree, _] = measure(
        Model::Zen4,
        1,
        Asked { topdown: 2, directories: Some(vec![home.path().into()]), ..Asked::default() },
    );
    let branch = Vec::from_iter(
        culprits(&tree)
            .iter()
            .map(|it| format!("{} {:.1}", it.metric.name, it.value.clone().unwrap())),
    );
    assert_eq!(branch, ["backend_bound 60.0", "memory 45.0"]);
    assert!(tree[2].value.clone().unwrap_err().contains("\"no_such\" is missing"));
}

#[test]
fn the_counter_of_slots_serves_the_shares_or_its_own_row_and_never_both() {
    let sim = Sim::boot(&Shape { model: Model::IceLake, ..Shape::quiet(1) });
    let pmc = Pmc::with_syscall(sim.spawn(Credentials::ROOT)).unwrap();
    let allocate = |event| pmc.allocate(&Request::process(event));
    let share = allocate("perf_metrics.retiring").unwrap();
    assert!(allocate("event=0,umask=4").is_err() && allocate("perf_metrics.slots,usr").is_err());
    drop(share);
    let _slots = allocate("event=0,umask=4").unwrap();
    assert!(allocate("perf_metrics.retiring").is_err());
}
