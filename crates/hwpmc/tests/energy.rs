//! Energy, counted and with each sample. The models' counters wrap within their first joule.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, every_period, every_period_on, shape};
use common::{Calls, value};
use libpmc::{Class, Flags, Request};
use pmc_sim::{Credentials, Model, Shape};

const JOULE: u64 = 1_000_000;
/// Three quarters of what 32 bits hold in units of 2^-16 J.
const MUCH: u64 = 49_152 * JOULE;
const EVENTS: [&str; 3] = ["energy-pkg", "energy-cores", "energy-ram"];

/// CPUs 0 to 2 are one package, and 3 to 5 another.
fn two_packages(model: Model) -> Sampled {
    Sampled::boot(&Shape { cpus: 6, cpus_per_package: 3, ..shape(model) })
}

#[test]
fn each_domain_that_a_cpu_has_is_right_across_many_wraps() {
    for (model, present) in [
        (Model::Haswell, &[0, 1, 2][..]),
        (Model::Skylake, &[0, 1, 2]),
        (Model::SkylakeServer, &[0, 1, 2]),
        (Model::IceLake, &[0, 2]),
        (Model::AlderLake, &[0, 1]),
    ] {
        let machine = two_packages(model);
        assert_eq!(machine.pmc.events(Class::ENERGY).unwrap().len(), present.len());
        machine.sim.use_energy(0, [15_625; 3]);
        let counters: Vec<_> =
            present.iter().map(|&it| machine.start(&Request::system(EVENTS[it], 1))).collect();
        let used = [MUCH, MUCH / 2, MUCH / 3];
        for _ in 0..100 {
            machine.sim.use_energy(0, used);
            machine.sim.use_energy(1, [JOULE; 3]);
            machine.target.tick();
        }
        for (&domain, counter) in present.iter().zip(counters) {
            assert_eq!(counter.read().unwrap().value, 100 * used[domain], "{model:?} {domain}");
        }
    }
}

#[test]
fn an_owner_counts_a_package_once_however_many_cpus_it_asks_for() {
    let machine = two_packages(Model::Skylake);
    let package = |cpu| machine.owner.features(cpu).unwrap().package;
    assert_eq!([0, 1, 2, 3, 4, 5].map(package), [0, 0, 0, 1, 1, 1]);
    let counters: Vec<_> = (0..6)
        .filter_map(|cpu| machine.pmc.allocate(&Request::system("energy-pkg", cpu)).ok())
        .collect();
    machine.refuses(&Request::system("energy-pkg", 5), "already");
    counters.iter().for_each(|counter| counter.start().unwrap());
    machine.sim.use_energy(0, [3 * JOULE, 0, 0]);
    machine.sim.use_energy(1, [5 * JOULE, 0, 0]);
    assert_eq!(Vec::from_iter(counters.iter().map(value)), [3 * JOULE, 5 * JOULE]);
}

fn energies(machine: &Sampled) -> Vec<(u32, [Option<u64>; 3])> {
    machine.rich_samples().into_iter().map(|sample| sample.energy.unwrap()).collect()
}

#[test]
fn samples_on_several_cpus_share_out_their_packages_energy() {
    let machine = two_packages(Model::IceLake);
    let request = |cpu| every_period_on("instructions", cpu).flags(Flags::ENERGY);
    let _counters: Vec<_> = (0..6).map(|cpu| machine.start(&request(cpu))).collect();
    for cpu in [1, 2, 4, 1] {
        machine.sim.use_energy(0, [4 * JOULE, 0, JOULE]);
        machine.sim.use_energy(1, [2 * JOULE, 0, 0]);
        machine.target.pin(cpu);
        machine.target.execute(INSTRUCTIONS, PERIOD);
        machine.target.tick();
    }
    let joules =
        |package, all: u64, dram: u64| (package, [Some(all * JOULE), None, Some(dram * JOULE)]);
    assert_eq!(
        energies(&machine),
        [joules(0, 4, 1), joules(0, 4, 1), joules(1, 6, 0), joules(0, 8, 2)]
    );
}

#[test]
fn a_processs_samples_have_the_energy_of_the_time_that_it_ran() {
    let machine = two_packages(Model::Skylake);
    let _counter = machine.start(&every_period("page-faults").flags(Flags::ENERGY));
    machine.target.run();
    machine.sim.use_energy(0, [JOULE; 3]);
    machine.target.sleep();
    machine.sim.use_energy(0, [100 * JOULE; 3]);
    machine.target.run();
    for _ in 0..20 {
        machine.sim.use_energy(0, [MUCH; 3]);
        machine.target.tick();
    }
    machine.target.touch(PERIOD);
    assert_eq!(energies(&machine), [(0, [Some(JOULE + 20 * MUCH); 3])]);
}

#[test]
fn energy_that_cannot_be_had_is_refused_with_the_reason() {
    let with_samples = every_period("page-faults").flags(Flags::ENERGY);
    for (model, uid, request, words) in [
        (Model::Nehalem, 0, with_samples.clone(), "does not count that energy"),
        (Model::FakeIntelPmu, 0, with_samples.clone(), "does not count that energy"),
        (Model::IceLake, 0, Request::system("energy-cores", 0), "does not count that energy"),
        (Model::Skylake, 0, Request::process("energy-pkg"), "whole package"),
        (Model::Skylake, 7, with_samples, "secrets"),
        (Model::Skylake, 7, Request::system("energy-pkg", 0), "secrets"),
    ] {
        Sampled::boot_as(&shape(model), Credentials::user(uid)).refuses(&request, words);
    }
}
