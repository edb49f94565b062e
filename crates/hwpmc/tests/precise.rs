//! Precise samples on each model that has them. The simulated kernel keeps the user's page tables
//! apart, so a store that was not mapped in those would fail every test here.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, every_period, every_period_on, shape};
use hwpmc::Ring;
use libpmc::{Flags, Request};
use pmc_sim::{Credentials, Event, Fault, Model, Segment, Shape, Sim, Thread};
use pmclog::Record;

const MODELS: [Model; 7] = [
    Model::Nehalem,
    Model::Haswell,
    Model::Skylake,
    Model::SkylakeNoHt,
    Model::IceLake,
    Model::AlderLake,
    Model::ArrowLake,
];
/// Where the event is, where the thread has got to by the NMI, and who called it.
const CAUSE: u64 = 0x20_1000;
const LATER: u64 = 0x20_2000;
const CALLER: u64 = 0x20_3000;
const IN_KERNEL: u64 = Segment::KERNEL.start + 0x100;

/// Nehalem records only the next instruction.
fn recorded(model: Model, address: u64) -> u64 {
    address + if model == Model::Nehalem { Thread::INSTRUCTION } else { 0 }
}

fn on_each(test: impl Fn(&Sampled, Model)) {
    for model in MODELS {
        println!("{model:?}");
        let machine = Sampled::boot(&shape(model));
        machine.target.set_chain(Ring::User, &[LATER, CALLER]);
        test(&machine, model);
    }
}

fn chains(machine: &Sampled) -> Vec<Vec<u64>> {
    machine.samples().into_iter().map(|sample| sample.chain).collect()
}

#[test]
fn a_sample_has_the_very_event_that_ended_its_period() {
    for (name, selector) in [
        ("instructions", 0xC0),
        ("iap-instructions", 0xC0),
        ("unhalted-cycles", 0x3C),
        ("branches", 0xC4),
    ] {
        on_each(|machine, model| {
            let counter =
                machine.start(&every_period(&format!("{name},precise")).flags(Flags::CALLCHAIN));
            let causes = [1, 2, 3].map(|nth| CAUSE + 16 * nth);
            for address in causes {
                machine.target.execute(Event::plain(selector), PERIOD - 1);
                machine.target.execute_at(Event::plain(selector), 1, address);
            }
            machine.target.execute(Event::plain(selector), 7);
            assert_eq!(machine.figures(&counter), [3 * PERIOD + 7, 3, 0], "{name}");
            assert_eq!(
                chains(machine),
                causes.map(|address| vec![recorded(model, address), CALLER])
            );
        });
    }
}

#[test]
fn a_plain_sample_beside_it_has_the_later_address_and_the_log_tells_them_apart() {
    on_each(|machine, model| {
        let precise = machine.start(&every_period("instructions,precise"));
        let _plain = machine.start(&every_period("instructions").count(PERIOD + 500));
        machine.target.execute_at(INSTRUCTIONS, 2 * PERIOD - 1, CAUSE);
        assert_eq!(chains(machine), [[recorded(model, CAUSE)], [LATER]]);
        let marks = machine.collect(|record| match *record {
            Record::Precise { id, exact } => Some((id, exact)),
            _ => None,
        });
        assert_eq!(marks, [(precise.id(), model != Model::Nehalem)]);
    });
}

#[test]
fn two_precise_counters_keep_their_own_records() {
    on_each(|machine, model| {
        let _counters = ["instructions,precise", "branches,precise"]
            .map(|name| machine.start(&every_period(name)));
        machine.target.execute(Event::plain(0xC4), PERIOD - 2);
        machine.target.execute_at(INSTRUCTIONS, PERIOD, CAUSE);
        machine.target.execute_at(Event::plain(0xC4), 2, CALLER);
        assert_eq!(chains(machine), [CAUSE, CALLER].map(|address| [recorded(model, address)]));
    });
}

#[test]
fn a_record_that_could_be_either_counters_is_a_lost_sample() {
    let machine = Sampled::boot(&shape(Model::Haswell));
    let [first, second] =
        ["instructions,precise", "branches,precise"].map(|name| machine.start(&every_period(name)));
    machine.target.execute(Event::plain(0xC4), PERIOD - 1);
    machine.target.execute_at(INSTRUCTIONS, PERIOD, CAUSE);
    machine.target.execute_at(Event::plain(0xC4), 1, CALLER);
    assert_eq!(
        [machine.figures(&first), machine.figures(&second)],
        [[PERIOD, 0, 1], [PERIOD, 1, 0]]
    );
    assert_eq!(chains(&machine), [[CALLER]]);
}

#[test]
fn a_record_that_a_switch_overtakes_stays_its_own_processs() {
    for accesses in 0..60 {
        on_each(|machine, model| {
            let (target, other) = (machine.target, machine.owner.fork());
            let counter = machine.pmc.allocate(&every_period("instructions,precise")).unwrap();
            [target, other].iter().for_each(|it| counter.attach(it.pid()).unwrap());
            counter.start().unwrap();
            target.execute_with_late_nmi(INSTRUCTIONS, PERIOD + 7, accesses);
            other.pin(1);
            other.execute_at(INSTRUCTIONS, PERIOD, CAUSE);
            let samples: Vec<_> =
                machine.rich_samples().iter().map(|it| (it.pid, it.chain[0])).collect();
            let expected =
                [(target.pid(), recorded(model, LATER)), (other.pid(), recorded(model, CAUSE))];
            assert_eq!(samples, expected, "after {accesses} accesses");
            assert_eq!(machine.figures(&counter), [2 * PERIOD + 7, 2, 0]);
        });
    }
}

#[test]
fn no_record_is_left_where_other_processes_page_tables_map_it() {
    on_each(|machine, model| {
        let _counter = machine.start(&every_period("instructions,precise"));
        machine.target.execute_with_late_nmi(INSTRUCTIONS, PERIOD, 1000);
        assert!(machine.sim.debug_store_holds(recorded(model, LATER)));
        machine.target.execute(INSTRUCTIONS, 1);
        assert!(!machine.sim.debug_store_holds(recorded(model, LATER)));
    });
}

#[test]
fn a_period_goes_on_across_switches_and_another_counters_start() {
    on_each(|machine, model| {
        let counter = machine.start(&every_period("instructions,precise"));
        machine.target.execute(INSTRUCTIONS, 400);
        let _other = machine.start(&Request::process("branches"));
        machine.target.execute(INSTRUCTIONS, 400);
        machine.target.pin(2);
        machine.target.execute(INSTRUCTIONS, 199);
        machine.target.execute_at(INSTRUCTIONS, 1, CAUSE);
        assert_eq!(machine.figures(&counter), [PERIOD, 1, 0]);
        assert_eq!(chains(machine), [[recorded(model, CAUSE)]]);
    });
}

#[test]
fn only_privilege_sees_a_precise_address_in_the_kernel() {
    for (credentials, expected) in [(Credentials::ROOT, IN_KERNEL), (Credentials::user(7), LATER)] {
        let machine = Sampled::boot_as(&shape(Model::IceLake), credentials);
        machine.target.set_chain(Ring::User, &[LATER]);
        let _counter = machine.start(&every_period("instructions,precise").flags(Flags::CALLCHAIN));
        machine.target.execute_at(INSTRUCTIONS, PERIOD, IN_KERNEL);
        assert_eq!(chains(&machine), [[expected]]);
    }
}

#[test]
fn load_latency_samples_in_system_mode() {
    let machine = Sampled::boot(&shape(Model::Skylake));
    let _counter = machine.start(&every_period_on("MEM_TRANS_RETIRED.LOAD_LATENCY_GT_32", 1));
    machine.target.execute_at(Event { selector: 0x01CD, extra: 32 }, 2 * PERIOD, CAUSE);
    assert_eq!(chains(&machine), [[CAUSE]; 2]);
}

#[test]
fn what_cannot_be_precise_is_refused_with_the_reason() {
    let precise = every_period("instructions,precise");
    Sampled::boot(&shape(Model::Core2)).refuses(&precise, "no precise samples");
    let with_guests = Shape { runs_guests: true, ..shape(Model::Skylake) };
    Sampled::boot(&with_guests).refuses(&precise, "kldunload vmm");
    let skylake = Sampled::boot(&shape(Model::Skylake));
    for event in ["llc-misses,precise", "ref-cycles,precise", "branches,cmask=2,precise"] {
        skylake.refuses(&every_period(event), "cannot sample the event precisely");
    }
    for event in ["instructions,precise", "INST_RETIRED.PREC_DIST"] {
        skylake.refuses(&Request::process(event), "only samples can be precise");
    }
}

#[test]
fn an_allocation_that_runs_out_of_memory_leaves_nothing_behind() {
    let request = every_period("instructions,precise")
        .flags(Flags::BRANCHES | Flags::ENERGY | Flags::ROTATES);
    for successes in 0.. {
        // Unloading checks the heap and the debug store.
        let machine = Sampled::boot(&shape(Model::IceLake));
        let allocate = || machine.pmc.allocate(&request).is_ok();
        let (had_enough, came) = Sim::with_fault(Fault::Allocation, successes, allocate);
        assert_ne!(had_enough, came);
        let _counter = machine.start(&request);
        machine.target.execute_at(INSTRUCTIONS, PERIOD, CAUSE);
        assert_eq!(chains(&machine), [[CAUSE]]);
        if had_enough {
            return assert!(successes > 10);
        }
    }
}

#[test]
fn no_record_is_written_once_the_kernel_can_run_guests() {
    const PEBS_ENABLE: u32 = 0x3F1;
    const VMM: Segment = Segment { path: "/vmm.ko", start: u64::MAX << 24, length: 1 << 16 };
    let notices: [fn(&Sampled); 3] =
        [|it| it.sim.load_module(VMM), |it| it.target.tick(), |it| it.target.sleep()];
    for (notice, event) in notices.iter().flat_map(|it| [(it, "instructions"), (it, "branches")]) {
        on_each(|machine, _| {
            let counter = machine.start(&every_period(&format!("{event},precise")));
            let is_recording = || machine.sim.pmu(1, |pmu| pmu.rdmsr(PEBS_ENABLE)) != Ok(0);
            machine.target.work(PERIOD + 5);
            assert!(is_recording());
            machine.sim.set_runs_guests(true);
            notice(machine);
            machine.target.run();
            assert!(!is_recording());
            machine.target.work(3 * PERIOD);
            assert_eq!(machine.figures(&counter), [4 * PERIOD + 5, 1, 3]);
        });
    }
}
