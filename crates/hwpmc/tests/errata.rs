//! What particular parts need, on the nearest model with that part's CPUID.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, every_period, shape};
use common::{Calls, request};
use pmc_abi::{Caps, Class, Errno, Flags, MdFields, Mode, op};
use pmc_sim::{Event, Model, Pmu, Shape};

const WESTMERE: u32 = 0x2_06C2;
const BROADWELL: u32 = 0x3_06D4;

/// A machine whose CPUID gives `EAX` for `LEAF`.
fn boot<const LEAF: u32, const EAX: u32>(model: Model) -> Sampled {
    let firmware: fn(&mut Pmu, u32) = |pmu, _| pmu.disguise(LEAF, EAX);
    Sampled::boot(&Shape { firmware: Some(firmware), ..shape(model) })
}

#[test]
fn no_counter_is_set_nearer_to_its_overflow_than_its_part_can_take() {
    let plain = |model| Sampled::boot(&shape(model));
    let cases: [(&dyn Fn() -> Sampled, _, _, _); 6] = [
        (&|| plain(Model::Nehalem), "event=0xC4", 3, 32),
        (&|| plain(Model::Haswell), "event=0xC4", 3, 32),
        (&|| plain(Model::Haswell), "event=0xC0,umask=1", 3, 128),
        (&|| plain(Model::Haswell), "event=0xC0,umask=1", 130, 130),
        (&|| boot::<1, BROADWELL>(Model::Haswell), "event=0xC0,umask=1", 130, 192),
        (&|| plain(Model::Skylake), "event=0xC0,umask=1", 3, 3),
    ];
    for (boot, name, left, distance) in cases {
        let (machine, event) =
            (boot(), if name.contains("C4") { Event::plain(0xC4) } else { INSTRUCTIONS });
        let counter = machine.start(&every_period(name));
        machine.target.execute_with_late_nmi(event, 2 * PERIOD - left, u32::MAX);
        machine.target.execute(event, 0);
        let until = machine.sim.pmu(1, |pmu| pmu.until_interrupt(event, pmc_model::Ring::User));
        assert_eq!(until, Some(distance), "{name}");
        machine.target.execute(event, PERIOD + left + 200);
        assert_eq!(machine.figures(&counter), [3 * PERIOD + 200, 3, 0], "{name}");
    }
}

#[test]
fn sandy_bridge_has_precise_samples_only_with_mended_microcode() {
    // The model's microcode has revision 0x28, which is enough for the client part alone.
    let precise = every_period("event=0xC0,precise");
    boot::<1, 0x2_06A7>(Model::Haswell).pmc.allocate(&precise).unwrap();
    assert!(boot::<1, 0x2_06D7>(Model::Haswell).refusal(&precise).contains("no precise samples"));
}

#[test]
fn before_westmere_only_mispredicted_calls_can_be_precise() {
    let (calls, all) =
        ["2", "4"].map(|it| every_period(&format!("event=0xC5,umask={it},precise"))).into();
    boot::<1, WESTMERE>(Model::Nehalem).pmc.allocate(&all).unwrap();
    let nehalem = Sampled::boot(&shape(Model::Nehalem));
    assert!(nehalem.refusal(&all).contains("cannot sample the event precisely"));
    let counter = nehalem.start(&calls);
    nehalem.target.execute(Event::plain(0x02C5), PERIOD);
    assert_eq!(nehalem.figures(&counter), [PERIOD, 1, 0]);
}

/// The older formats' bit for load latency would be a reserved one.
#[test]
fn adaptive_records_under_a_hypervisor_that_says_version_2_set_no_other_enable_bit() {
    let machine = boot::<0xA, 0x0830_0802>(Model::IceLake);
    let nehalems_load_latency = op::Allocate {
        class: Class::IAP.0,
        mode: Mode::ProcessSampling as u32,
        caps: Caps::PRECISE.bits(),
        flags: Flags::EV_PMU.bits(),
        count: PERIOD,
        md: MdFields { counters: 1 << 7, ..MdFields::of(0x3_100B) },
        ..request(1)
    };
    machine.owner.count(nehalems_load_latency, machine.target);
    machine.target.run();
    assert_eq!(machine.sim.pmu(1, |pmu| pmu.control_state().pebs_enable), 1 << 7);
}

#[test]
fn family_0x15_counts_each_units_events_on_that_units_counters() {
    let machine = Sampled::boot(&shape(Model::Bulldozer));
    let allocate = |selector: u64| {
        let md = MdFields::of(selector | 0x3_0000);
        let flags = Flags::EV_PMU.bits();
        machine.owner.allocate(op::Allocate { class: Class::K8.0, flags, md, ..request(1) })
    };
    // Cycles, and floating-point operations.
    for (selector, rows) in [(0x76, 3), (0xFF03, 1)] {
        let ids = Vec::from_iter(std::iter::from_fn(|| allocate(selector).ok()));
        ids.iter().for_each(|&id| machine.owner.simple(op::PMCSTART, id).unwrap());
        machine.owner.execute(Event::plain(selector), 7);
        assert_eq!(Vec::from_iter(ids.iter().map(|&id| machine.owner.read(id))), vec![Ok(7); rows]);
    }
    assert_eq!(allocate(0x01E0), Err(Errno::EOPNOTSUPP), "an event of the northbridge");
}
