//! Loading on a machine that fails. After the probe an access to an MSR has no guard, and if one
//! faults the simulator panics, as a kernel would.

mod common;

use std::collections::BTreeSet;

use common::Calls;
use common::sampled::every_period;
use hwpmc::Sizes;
use libpmc::{Pmc, Request};
use pmc_abi::op::{self, Allocate};
use pmc_abi::rules::Refusal;
use pmc_abi::{Caps, Errno, Flags, Mode};
use pmc_sim::Access::{Read, Write};
use pmc_sim::requests::{self, INSTRUCTIONS, PAGE_FAULTS};
use pmc_sim::{Access, Branch, Credentials, Fault, Model, Shape, Sim, Thread};

const WITH_MSRS: [Model; 10] = [
    Model::Core2,
    Model::Nehalem,
    Model::Haswell,
    Model::SkylakeServer,
    Model::IceLake,
    Model::AlderLake,
    Model::ArrowLake,
    Model::AmdLegacy,
    Model::Zen,
    Model::Zen4,
];

fn without_driver(model: Model) -> Sim {
    let sizes = Sizes { log: 0, samples: 4, depth: 1 };
    Sim::without_driver(&Shape { model, sizes, ..Shape::quiet(2) })
}

/// Starts a counter of `thread`'s own, unless the machine has no such thing or no row for it.
fn start(thread: Thread, request: Allocate) -> Option<pmc_abi::CounterId> {
    let refused = |errno: &_| assert!([Errno::EINVAL, Errno::EOPNOTSUPP].contains(errno));
    let id = thread.allocate(request).inspect_err(refused).ok()?;
    thread.simple(op::PMCSTART, id).unwrap();
    Some(id)
}

/// What it counts must be exact.
fn count(sim: &Sim) {
    let thread = sim.spawn(Credentials::ROOT);
    let ids: Vec<_> =
        INSTRUCTIONS.into_iter().chain([PAGE_FAULTS]).filter_map(|it| start(thread, it)).collect();
    thread.work(5);
    assert!(!ids.is_empty() && ids.iter().all(|&id| thread.read(id) == Ok(5)));
    thread.exit();
}

/// Samples with all that the driver offers, on each CPU.
fn sample(sim: &Sim) {
    let options = [(Caps::PRECISE, Flags::empty()), (Caps::empty(), Flags::BRANCHES)];
    for (caps, flags) in options.into_iter().chain([(Caps::empty(), Flags::ENERGY)]) {
        let thread = sim.spawn(Credentials::ROOT);
        let requests: Vec<_> = requests::all().collect();
        for request in requests.into_iter().rev().filter(|it| it.md.config != 0) {
            let (caps, flags) = (caps.bits(), request.flags | flags.bits());
            start(thread, Allocate { mode: Mode::ProcessSampling as u32, caps, flags, ..request });
        }
        for cpu in 0..2 {
            thread.pin(cpu);
            let branch = Branch { from: 0x1000, to: 0x2000, mispredicted: false, cycles: 1 };
            (0..32).for_each(|_| thread.branch(branch));
            thread.work(1001);
        }
        thread.exit();
    }
}

/// Loads, uses and unloads the driver. Returns what it has done with no guard, all of which it must
/// have tried with one.
fn trusted(sim: &Sim, uses: &[fn(&Sim)]) -> BTreeSet<Access> {
    uses.iter().for_each(|it| it(sim));
    sim.unload();
    let accesses = sim.accesses();
    let untried: Vec<_> = accesses.trusted.difference(&accesses.tried).collect();
    assert!(untried.is_empty(), "{untried:x?} were never tried");
    accesses.trusted
}

#[test]
fn a_load_that_runs_out_of_memory_leaves_nothing_behind() {
    for model in [Model::Nehalem, Model::AlderLake, Model::Zen4, Model::Beri, Model::HiddenPmu] {
        let sim = without_driver(model);
        let fails = |&successes: &u32| {
            let (result, came) = Sim::with_fault(Fault::Allocation, successes, || sim.load());
            assert_eq!(result.err(), came.then_some(Refusal::NoMemory));
            came
        };
        assert!((0..).take_while(fails).count() >= 20);
        count(&sim);
    }
}

#[test]
fn each_access_of_the_probe_may_fault() {
    for model in [Model::Core2, Model::Haswell, Model::AlderLake, Model::AmdLegacy, Model::Zen4] {
        let fails = |&successes: &u32| {
            let sim = without_driver(model);
            let (result, came) = Sim::with_fault(Fault::Probe, successes, || sim.load());
            result.unwrap();
            trusted(&sim, &[count]);
            came
        };
        assert!((0..).take_while(fails).count() >= 20, "{model:?}");
    }
}

#[test]
fn a_register_that_always_faults_is_never_touched_without_a_guard() {
    for model in WITH_MSRS {
        let sim = without_driver(model);
        sim.load().unwrap();
        let needed = trusted(&sim, &[count, sample]);
        assert!(needed.len() >= 16, "{model:?}");
        // A hypervisor may refuse only the writes.
        for access in needed {
            println!("{model:?} without {access:x?}");
            let sim = without_driver(model);
            sim.break_msr(access);
            sim.load().unwrap();
            trusted(&sim, &[count, sample]);
        }
    }
}

#[test]
fn what_needs_such_a_register_is_refused_with_the_reason_and_the_rest_stays() {
    let (precise, branches) =
        (every_period("instructions,precise"), every_period("instructions").flags(Flags::BRANCHES));
    let (plain, energy) = (Request::process("instructions"), Request::system("energy-pkg", 0));
    for (model, access, request, reason) in [
        (Model::Skylake, Write(0x189), &plain, "it can count SOFT"),
        (Model::Skylake, Write(0x38F), &plain, "it can count SOFT"),
        (Model::Zen4, Write(0xC000_0302), &plain, "it can count SOFT"),
        (Model::Skylake, Write(0x3F1), &precise, "no precise samples (PEBS), or a hypervisor"),
        (Model::IceLake, Write(0x3F2), &precise, "no precise samples (PEBS), or a hypervisor"),
        (Model::Skylake, Read(0xDDF), &branches, "(LBR), or a hypervisor"),
        (Model::AlderLake, Write(0x14CF), &branches, "(LBR), or a hypervisor"),
        (Model::Skylake, Read(0x611), &energy, "(RAPL), or a hypervisor"),
    ] {
        let sim = without_driver(model);
        sim.break_msr(access);
        sim.load().unwrap();
        let pmc = Pmc::with_syscall(sim.spawn(Credentials::ROOT)).unwrap();
        let error = pmc.allocate(request).unwrap_err().to_string();
        assert!(error.contains(reason), "{access:x?}: {error}");
        assert_eq!(pmc.allocate(&plain).is_ok(), !std::ptr::eq(request, &plain), "{access:x?}");
    }
}
