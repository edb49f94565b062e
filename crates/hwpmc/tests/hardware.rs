//! The hardware classes on their models. Every test also checks, as its machine goes away, that no
//! register was misused and that each is as it was before the load.

mod common;

use common::{Calls, boot, on_cpu, request, value};
use libpmc::{Counter, ErrorKind, Pmc, Request};
use pmc_abi::{Class, EVENT_BERI_FIRST, Errno, MdFields, op};
use pmc_model::Ring;
use pmc_sim::{Credentials, Event, Model, Pmu, Shape, Sim};

const INSTRUCTIONS: Event = Event::plain(0xC0);
const BRANCHES: Event = Event::plain(0xC4);

fn shape(model: Model) -> Shape {
    Shape { model, ..Shape::quiet(2) }
}

fn refusal(pmc: &Pmc, event: &str) -> libpmc::Error {
    pmc.allocate(&Request::process(event)).unwrap_err()
}

fn count(pmc: &Pmc, event: &str) -> Counter {
    let counter = pmc.allocate(&Request::process(event)).expect(event);
    counter.start().unwrap();
    counter
}

/// A request as stock's library makes it: an index for the event, and no constraint or MSR number.
fn encoded(class: Class, md: [u64; 2]) -> op::Allocate {
    common::encoded(class, MdFields { auxiliary: md[1], ..MdFields::of(md[0] | 0x3_0000) })
}

#[test]
fn each_machine_offers_what_is_really_there() {
    use Class as C;
    const ENERGY: (Class, u32, u32) = (C::ENERGY, 6, 48);
    for (model, cpu_type, hardware) in [
        (Model::Core2, "INTEL_CORE2EXTREME", &[(C::IAP, 2, 40), (C::IAF, 3, 40)][..]),
        (Model::Nehalem, "INTEL_COREI7", &[(C::IAP, 4, 48), (C::IAF, 3, 48)]),
        (Model::Skylake, "INTEL_SKYLAKE", &[(C::IAP, 4, 48), (C::IAF, 3, 48), ENERGY]),
        (Model::SkylakeNoHt, "INTEL_SKYLAKE", &[(C::IAP, 8, 48), (C::IAF, 3, 48), ENERGY]),
        (Model::IceLake, "INTEL_ICELAKE_XEON", &[(C::IAP, 8, 48), (C::IAF, 9, 48), ENERGY]),
        (Model::Haswell, "INTEL_HASWELL", &[(C::IAP, 4, 48), (C::IAF, 3, 48), ENERGY]),
        (Model::AlderLake, "INTEL_ALDERLAKE", &[(C::IAP, 6, 48), (C::IAF, 3, 48), ENERGY]),
        (Model::AmdLegacy, "AMD_K8", &[(C::K8, 4, 48)]),
        (Model::Zen, "AMD_K8", &[(C::K8, 6, 48)]),
        (Model::Zen4, "AMD_K8", &[(C::K8, 6, 48)]),
        (Model::Beri, "BERI", &[(C::BERI, 2, 64)]),
        (Model::HiddenPmu, "INTEL_SKYLAKE", &[]),
        (Model::FaultingPmu, "INTEL_SKYLAKE", &[]),
        (Model::FakeIntelPmu, "INTEL_SKYLAKE", &[]),
        (Model::FakeAmdPmu, "AMD_K8", &[]),
        (Model::FrozenAmdPmu, "AMD_K8", &[]),
    ] {
        let (_sim, _, pmc) = boot(shape(model));
        let classes: Vec<_> =
            pmc.machine().classes.iter().map(|info| (info.class, info.rows, info.width)).collect();
        let always = [(C::SOFT, 16, 64), (C::TSC, 1, 64)];
        let always = &always[..if model == Model::Beri { 1 } else { 2 }];
        assert_eq!(
            (pmc.machine().cpu_type.as_str(), classes),
            (cpu_type, [always, hardware].concat()),
            "{model:?}"
        );
        if hardware.is_empty() {
            let error = refusal(&pmc, "instructions");
            assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
            assert!(error.to_string().contains("it can count SOFT and TSC"), "{error}");
        }
    }
}

#[test]
fn the_base_frequency_comes_from_platform_info() {
    for (model, mhz) in [
        (Model::Core2, None),
        (Model::Nehalem, Some(2667)),
        (Model::Skylake, Some(4000)),
        (Model::Zen, None),
    ] {
        assert_eq!(Sim::boot(&shape(model)).in_kernel(|driver, _| driver.base_mhz()), mhz);
    }
}

#[test]
fn a_narrow_counter_is_folded_in_before_it_wraps_twice() {
    for (model, event, width) in [
        (Model::Core2, INSTRUCTIONS, 40),
        (Model::Zen, INSTRUCTIONS, 48),
        (Model::Beri, Event::plain(0x400), 48),
    ] {
        let (_sim, thread, pmc) = boot(shape(model));
        let (process, system) = (
            count(&pmc, "instructions"),
            pmc.allocate(&Request::system("instructions", thread.run())).unwrap(),
        );
        system.start().unwrap();
        for _ in 0..10 {
            thread.execute(event, 3 << (width - 2));
            thread.tick();
        }
        assert_eq!([value(&process), value(&system)], [30 << (width - 2); 2], "{model:?}");
    }
}

#[test]
fn every_row_counts_its_own_event_and_ring() {
    for (model, rows) in [
        (Model::Core2, 2),
        (Model::SkylakeNoHt, 8),
        (Model::IceLake, 8),
        (Model::AmdLegacy, 4),
        (Model::Zen4, 6),
    ] {
        let (sim, thread, pmc) = boot(shape(model));
        let ring = |nth| if nth % 2 == 0 { "usr" } else { "os" };
        let counters: Vec<_> = (0..rows)
            .map(|nth| count(&pmc, &format!("event=0xC4,umask={},{}", 16 + nth, ring(nth))))
            .collect();
        assert_eq!(refusal(&pmc, "event=0xC4").kind(), ErrorKind::NoFreeRow);
        for nth in 0..rows {
            let event = Event::plain((16 + nth) << 8 | 0xC4);
            let cpu = thread.execute(event, 100 + nth);
            sim.pmu(cpu, |pmu| pmu.cause(event, Ring::Kernel, 200 + nth));
        }
        let expected: Vec<_> = (0..rows).map(|nth| 100 + nth % 2 * 100 + nth).collect();
        assert_eq!(counters.iter().map(value).collect::<Vec<_>>(), expected, "{model:?}");
    }
}

#[test]
fn instructions_go_to_their_fixed_counter_and_then_to_a_programmable_one() {
    let (_sim, thread, pmc) = boot(shape(Model::IceLake));
    let counters =
        ["instructions", "instructions", "unhalted-cycles", "ref-cycles", "event=0,umask=4"]
            .map(|event| count(&pmc, event));
    assert_eq!(
        counters.each_ref().map(|counter| counter.id().class()),
        [Class::IAF, Class::IAP, Class::IAF, Class::IAF, Class::IAF]
    );
    for (selector, times) in [(0xC0, 7), (0x3C, 11), (0x300, 13), (0x400, 17)] {
        thread.execute(Event::plain(selector), times);
    }
    assert_eq!(counters.each_ref().map(value), [7, 7, 11, 13, 17]);
    assert_eq!(refusal(&pmc, "ref-cycles").kind(), ErrorKind::NoFreeRow);
}

#[test]
fn a_constrained_event_gets_its_counter_after_an_unconstrained_one() {
    let (_sim, thread, pmc) = boot(shape(Model::Core2));
    let (branches, misses) = (count(&pmc, "branches"), count(&pmc, "MEM_LOAD_RETIRED.DTLB_MISS"));
    thread.execute(Event::plain(0x10CB), 5);
    thread.execute(BRANCHES, 6);
    assert_eq!([value(&misses), value(&branches)], [5, 6]);
    drop(branches);
    assert_eq!(
        thread.allocate(encoded(Class::IAP, [0xC9, 0])),
        Err(Errno::EINVAL),
        "counter 1 cannot count it"
    );
}

/// The models report a counter that is started on an event which it cannot count.
#[test]
fn no_event_that_stocks_library_sends_lands_on_the_wrong_counter() {
    for model in [
        Model::Core2,
        Model::Nehalem,
        Model::SkylakeNoHt,
        Model::IceLake,
        Model::AlderLake,
        Model::ArrowLake,
    ] {
        // Alder Lake's first CPU is a performance core.
        let (_sim, thread, _) = boot(Shape { model, ..Shape::quiet(1) });
        let mut counted = 0;
        for selector in (1..=0xFF)
            .flat_map(|event| [0x00, 0x01, 0x04, 0x14].map(|unit_mask| unit_mask << 8 | event))
        {
            let ids: Vec<_> =
                std::iter::from_fn(|| thread.allocate(encoded(Class::IAP, [selector, 0])).ok())
                    .collect();
            ids.iter().for_each(|&id| thread.simple(op::PMCSTART, id).unwrap());
            thread.execute(Event::plain(selector), 3);
            for id in ids {
                assert_eq!(
                    thread.read(id),
                    Ok(3),
                    "{selector:#x} on row {} of {model:?}",
                    id.row()
                );
                thread.simple(op::PMCRELEASE, id).unwrap();
                counted += 1;
            }
        }
        assert!(counted > 1900, "{counted} on {model:?}");
    }
}

#[test]
fn events_with_extra_msrs_do_not_disturb_each_other() {
    let (sim, thread, pmc) = boot(shape(Model::Skylake));
    let offcore = |value| encoded(Class::IAP, [0x01B7, value]);
    thread.pin(0);
    let rival = sim.spawn(Credentials::ROOT);
    let (system, process) =
        (rival.count(on_cpu(offcore(0x1_0001), 0), rival), thread.count(offcore(0x1_0002), thread));
    let front_end = count(&pmc, "frontend_retired.dsb_miss");
    for (selector, extra, times) in
        [(0x01B7, 0x1_0001, 3), (0x01B7, 0x1_0002, 50), (0x01C6, 0x11, 700), (0x01C6, 0x12, 1)]
    {
        thread.execute(Event { selector, extra }, times);
    }
    assert_eq!(
        [rival.read(system), thread.read(process), Ok(value(&front_end))],
        [Ok(3), Ok(50), Ok(700)]
    );
    assert_eq!(thread.allocate(offcore(0x1_0004)), Err(Errno::EINVAL), "both MSRs are taken");
}

#[test]
fn what_would_fault_or_count_something_else_is_refused() {
    let unflagged = op::Allocate { flags: 0, ..encoded(Class::K8, [0xC0, 0]) };
    for (model, request, why) in [
        (Model::Skylake, encoded(Class::IAP, [1 << 32 | 0xC4, 0]), "a reserved bit"),
        (
            Model::Skylake,
            encoded(Class::IAP, [0x01B7, 1 << 63]),
            "a reserved bit of the offcore MSR",
        ),
        (
            Model::Skylake,
            encoded(Class::IAP, [0x01C6, 0]),
            "a front-end event without its MSR's value",
        ),
        (Model::Skylake, encoded(Class::IAP, [0x01CD, 0]), "load latency without its threshold"),
        (Model::AlderLake, encoded(Class::IAP, [0x04C2, 0]), "microcode's operations, likewise"),
        (Model::Skylake, encoded(Class::IAF, [0x0400, 0]), "a fixed counter that is not there"),
        (
            Model::Skylake,
            encoded(Class::IAF, [1 << 24 | 0x0100, 0]),
            "a threshold on a fixed counter",
        ),
        (Model::Core2, encoded(Class::IAP, [1 << 21 | 0xC4, 0]), "any thread before version 3"),
        (Model::IceLake, encoded(Class::IAF, [1 << 21 | 0x0100, 0]), "any thread in version 5"),
        (Model::Nehalem, encoded(Class::IAP, [0xC5, 0]), "an architectural event that is absent"),
        (Model::Zen, encoded(Class::K8, [0x04, 1]), "the L3 cache's sub-class"),
        (Model::Zen, encoded(Class::K8, [1 << 21 | 0xC0, 0]), "a reserved bit"),
        (Model::Zen, encoded(Class::K8, [0xF_0000_00FF, 0]), "the event that merges counters"),
        (Model::Zen, unflagged, "an event with no encoding"),
    ] {
        let (_sim, thread, _) = boot(shape(model));
        assert_eq!(thread.allocate(request), Err(Errno::EOPNOTSUPP), "{why}");
    }
}

#[test]
fn an_event_that_counts_others_work_needs_privilege() {
    for (model, event) in [
        (Model::Skylake, "branches,anythread"),
        (Model::Skylake, "IAF-INST_RETIRED.ANY,anythread"),
        (Model::AmdLegacy, "event=0xE0,umask=1"),
    ] {
        let (sim, _, root) = boot(shape(model));
        root.allocate(&Request::process(event)).unwrap();
        let user = Pmc::with_syscall(sim.spawn(Credentials::user(7))).unwrap();
        let refusal = user.allocate(&Request::process(event)).map(drop).unwrap_err();
        assert!(refusal.to_string().contains("also counts other programs"), "{event}: {refusal}");
    }
}

#[test]
fn nehalems_counters_are_primed_for_each_new_event_and_running_counts_stay() {
    let (_sim, thread, pmc) = boot(Shape { headroom: Some(1 << 20), ..shape(Model::Nehalem) });
    let (steady, fixed) = (count(&pmc, "branches"), count(&pmc, "instructions"));
    for round in 1..=5 {
        let changing = count(&pmc, &format!("event=0x24,umask={round}"));
        for event in [Event::plain(round << 8 | 0x24), BRANCHES, INSTRUCTIONS] {
            thread.execute(event, 1 << 40);
        }
        assert_eq!([&changing, &steady, &fixed].map(value), [1 << 40, round << 40, round << 40]);
    }
}

#[test]
fn firmwares_counters_are_left_alone_and_shown_as_disabled() {
    fn firmware(pmu: &mut Pmu, cpu: u32) {
        pmu.hold_for_firmware(cpu);
        pmu.hold_fixed_for_firmware(0);
    }
    for (model, event, first) in [
        (Model::Nehalem, BRANCHES, "IAP-"),
        (Model::Skylake, BRANCHES, "IAP-"),
        (Model::Zen4, Event::plain(0xC2), "K8-"),
    ] {
        let (_sim, thread, pmc) = boot(Shape { firmware: Some(firmware), ..shape(model) });
        let disabled: Vec<_> = pmc
            .rows(1)
            .unwrap()
            .into_iter()
            .filter(|row| !row.enabled)
            .map(|row| row.name)
            .collect();
        let fixed = (first == "IAP-").then(|| "IAF-0".to_owned());
        assert_eq!(disabled, [format!("{first}1")].into_iter().chain(fixed).collect::<Vec<_>>());
        assert!(pmc.set_row_enabled(1, 18, true).unwrap_err().to_string().contains("firmware"));

        let counters = [count(&pmc, "branches"), count(&pmc, "instructions")];
        thread.execute(event, 8);
        thread.execute(INSTRUCTIONS, 9);
        assert_eq!(counters.each_ref().map(value), [8, 9]);
    }
}

#[test]
fn a_freeze_that_an_earlier_driver_left_is_lifted() {
    let (_sim, thread, pmc) = boot(Shape { frozen: true, ..shape(Model::Skylake) });
    let counter = count(&pmc, "branches");
    for cpu in 0..2 {
        thread.move_to(cpu);
        thread.execute(BRANCHES, 4);
    }
    assert_eq!(value(&counter), 8);
}

#[test]
fn writes_are_full_width_only_through_the_alias() {
    const WIDE: u64 = 0x12_8000_0001;
    for (model, class, expected) in [
        (Model::Skylake, Class::IAP, WIDE),
        (Model::Nehalem, Class::IAP, 0xFFFF_8000_0001),
        (Model::Core2, Class::IAP, 0xFF_8000_0001),
        (Model::Core2, Class::IAF, WIDE),
        (Model::Zen, Class::K8, WIDE),
    ] {
        let read_back = Sim::boot(&shape(model)).on_cpu(1, |driver, irq| {
            let ops = driver.classes().ops(class).unwrap();
            ops.write(irq, 1, WIDE);
            ops.read(irq, 1)
        });
        assert_eq!(read_back, expected, "{model:?} {class}");
    }
}

#[test]
fn intels_counters_start_stop_and_reset_all_at_once() {
    let sim = Sim::boot(&shape(Model::Skylake));
    let request = encoded(Class::IAP, [0xC4, 0]);
    let (_, config) = sim
        .in_kernel(|driver, cx| {
            driver.classes().ops(Class::IAP).unwrap().allocate(cx, &request, 0xF)
        })
        .unwrap();
    sim.on_cpu(0, |driver, irq| {
        let ops = driver.classes().ops(Class::IAP).unwrap();
        let accesses_of = |work: &dyn Fn()| {
            let before = sim.pmu(0, |pmu| pmu.accesses());
            work();
            sim.pmu(0, |pmu| pmu.accesses()) - before
        };
        let after = |events| {
            sim.pmu(0, |pmu| pmu.cause(BRANCHES, Ring::User, events));
            [0, 1, 2, 3].map(|row| ops.read(irq, row))
        };
        (0..4).for_each(|row| ops.configure(irq, row, Some(&config)));
        assert_eq!(ops.configuration(irq, 3), Some(config));
        ops.reset(irq, 0xF);
        assert_eq!((accesses_of(&|| ops.start(irq, 0xF)), after(5)), (1, [5; 4]));
        ops.reset(irq, 0b0111);
        assert_eq!(after(2), [2, 2, 2, 7]);
        assert_eq!((accesses_of(&|| ops.stop(irq, 0xF)), after(100)), (1, [2, 2, 2, 7]));
        (0..4).for_each(|row| ops.configure(irq, row, None));
    });
}

#[test]
fn each_of_beris_56_events_reads_its_own_counter_across_its_wrap() {
    let (sim, thread, pmc) = boot(Shape { headroom: Some(10), ..shape(Model::Beri) });
    let pairs = (0..32).flat_map(|register| (0..32).map(move |selector| (register, selector)));
    let counters: Vec<(u32, u32)> = pairs
        .filter(|&(register, selector)| sim.pmu(0, |pmu| pmu.rdhwr(register, selector).is_ok()))
        .collect();
    let events = pmc.events(Class::BERI).unwrap();
    assert_eq!((counters.len(), events.len()), (56, 56));
    for (event, (register, selector)) in events.iter().zip(counters) {
        let both = [count(&pmc, &event.name), count(&pmc, &event.name)];
        thread.execute(Event::plain((register << 8 | selector).into()), 25);
        assert_eq!(both.each_ref().map(value), [25, 25], "{}", event.name);
    }
    assert_eq!(
        thread.allocate(op::Allocate { class: Class::BERI.0, ..request(EVENT_BERI_FIRST + 56) }),
        Err(Errno::EINVAL)
    );
    let sampler = Request::new("INST", libpmc::Mode::ProcessSampling);
    assert_eq!(pmc.allocate(&sampler).unwrap_err().kind(), ErrorKind::Unsupported);
}
