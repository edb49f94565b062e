//! Arm's PMUv3 on its models. Every test also checks, as its machine goes away, that no register was
//! misused and that each is as it was before the load.

mod common;

use common::sampled::{PERIOD, Sampled, every_period, shape};
use common::{Calls, request, value};
use hwpmc::Ring;
use libpmc::{Class, ErrorKind, Flags, Pmc, Request};
use pmc_abi::{Errno, MdFields, op};
use pmc_sim::{Credentials, Event, Model, Segment, Shape, Sim, Thread};

const INSTRUCTIONS: Event = Event::plain(0x08);
const CYCLES: Event = Event::plain(0x11);
/// Of the two kinds of core, only the Cortex-A53 has it.
const LOADS: Event = Event::plain(0x06);
const WITH_PMU: [Model; 3] = [Model::CortexA57, Model::NeoverseN2, Model::BigLittle];

fn encoded(event: u64) -> op::Allocate {
    common::encoded(Class::ARMV8, MdFields::of(event))
}

#[test]
fn each_machine_offers_what_all_its_cores_have() {
    for (model, cpu_type, id, class) in [
        (Model::CortexA57, "ARMV8_CORTEX_A57", "0x00000000410fd070", Some((7, 32))),
        (Model::NeoverseN2, "ARMV8_CORTEX_A53", "0x00000000410fd490", Some((7, 64))),
        (Model::BigLittle, "ARMV8_CORTEX_A53", "0x00000000410fd030", Some((5, 32))),
        (Model::HiddenArmPmu, "ARMV8_CORTEX_A53", "0x00000000410fd490", None),
    ] {
        let Sampled { pmc, sim, .. } = &Sampled::boot(&shape(model));
        let machine = pmc.machine();
        let find = |class| machine.classes.iter().find(|it| it.class == class);
        assert_eq!(find(Class::ARMV8).map(|it| (it.rows, it.width)), class);
        assert!(machine.cpu_type == cpu_type && find(Class::TSC).is_none());
        assert_eq!(sim.in_kernel(|driver, _| driver.identity.name).text(), id.as_bytes());
    }
}

#[test]
fn an_event_is_refused_unless_the_core_can_count_it() {
    const REFUSED: Result<(), Errno> = Err(Errno::EOPNOTSUPP);
    for (event, on_a57, on_n2) in [
        (0x08, Ok(()), Ok(())),
        (0x06, REFUSED, REFUSED),
        (0x21, REFUSED, Ok(())),
        (0x1E, REFUSED, REFUSED),
        (0xC0, Ok(()), Ok(())),
        (0x4004, REFUSED, Ok(())),
        (0x403F, REFUSED, REFUSED),
        (0x8000, REFUSED, Ok(())),
        (1 << 27 | 0x08, REFUSED, REFUSED),
    ] {
        for (model, expected) in [(Model::CortexA57, on_a57), (Model::NeoverseN2, on_n2)] {
            let machine = Sampled::boot(&shape(model));
            assert_eq!(machine.owner.allocate(encoded(event)).map(drop), expected, "{event:#x}");
        }
    }
    let machine = Sampled::boot(&shape(Model::CortexA57));
    let listed = machine.pmc.events(Class::ARMV8).unwrap();
    let has = |name| listed.iter().any(|event| event.name.eq_ignore_ascii_case(name));
    assert!(has("INST_RETIRED") && !has("BR_RETIRED"));
}

#[test]
fn stocks_library_may_give_an_event_by_its_code() {
    for model in WITH_PMU {
        let machine = Sampled::boot(&shape(model));
        let coded = |event| op::Allocate { class: Class::ARMV8.0, ..request(event) };
        let id = machine.owner.count(coded(0x14108), machine.target);
        machine.target.execute(INSTRUCTIONS, 77);
        assert_eq!(machine.owner.read(id), Ok(77));
        assert_eq!(machine.owner.allocate(coded(0x14500)), Err(Errno::EINVAL));
    }
}

#[test]
fn cycles_take_the_cycle_counter_first_and_nothing_else_does() {
    let machine = Sampled::boot(&shape(Model::CortexA57));
    let counters = [(); 2].map(|()| machine.start(&Request::process("cycles")));
    assert_eq!(counters.each_ref().map(|it| it.id().row()), [22, 16]);
    machine.target.execute(CYCLES, 6400);
    assert_eq!(counters.each_ref().map(value), [6400; 2]);
    drop(counters);
    let instructions = || machine.pmc.allocate(&Request::process("instructions"));
    let _held = [(); 6].map(|()| instructions().unwrap());
    assert_eq!(instructions().unwrap_err().kind(), ErrorKind::NoFreeRow);
}

#[test]
fn each_ring_is_counted_wherever_the_kernel_runs() {
    for model in WITH_PMU {
        for (name, event) in [("instructions", INSTRUCTIONS), ("cycles", CYCLES)] {
            for (rings, expected) in [("usr", 100), ("os", 7), ("usr,os", 107)] {
                let machine = Sampled::boot(&shape(model));
                let counter = machine.start(&Request::process(format!("{name},{rings}")));
                machine.target.execute(event, 100);
                machine.target.execute_at(event, 7, Segment::KERNEL.start);
                assert_eq!(value(&counter), expected, "{model:?} {name},{rings}");
            }
        }
    }
}

#[test]
fn a_narrow_counter_is_exact_across_many_wraps() {
    let machine = Sampled::boot(&shape(Model::CortexA57));
    let counter = machine.start(&Request::process("instructions"));
    let own = Pmc::with_syscall(machine.target).unwrap().thread_counter("instructions").unwrap();
    for round in 1..=10 {
        machine.target.execute(INSTRUCTIONS, 3 << 30);
        assert_eq!(own.read().unwrap().value, round * (3 << 30));
        machine.target.tick();
    }
    assert_eq!(value(&counter), 30 << 30);
}

#[test]
fn a_period_may_be_short_or_longer_than_the_counter() {
    for model in WITH_PMU {
        for (name, event) in [("instructions", INSTRUCTIONS), ("cycles", CYCLES)] {
            for period in [PERIOD, 5 << 30] {
                let machine = Sampled::boot(&shape(model));
                let counter = machine.start(&every_period(name).count(period));
                for step in 0..42 {
                    machine.target.pin(step / 5 % 3);
                    machine.target.execute(event, period / 4);
                    machine.target.tick();
                }
                assert_eq!(machine.figures(&counter), [period / 4 * 42, 10, 0], "{model:?}");
            }
        }
    }
}

#[test]
fn a_tick_logs_the_samples_of_a_64_bit_counter() {
    let machine = Sampled::boot(&shape(Model::NeoverseN2));
    let counter = machine.start(&every_period("instructions"));
    for _ in 0..10 {
        machine.target.execute(INSTRUCTIONS, 50 * PERIOD);
        machine.target.tick();
    }
    assert_eq!(machine.figures(&counter), [500 * PERIOD, 500, 0]);
}

#[test]
fn periods_that_end_while_interrupts_are_off_are_counted_as_lost() {
    let machine = Sampled::boot(&shape(Model::CortexA57));
    let counter = machine.start(&every_period("instructions"));
    machine.target.execute_with_late_nmi(INSTRUCTIONS, 3 * PERIOD + 5, 0);
    machine.target.execute(INSTRUCTIONS, PERIOD);
    assert_eq!(machine.figures(&counter), [4 * PERIOD + 5, 2, 2]);
}

#[test]
fn an_event_that_one_kind_of_core_lacks_is_marked_as_partial() {
    let machine = Sampled::boot(&shape(Model::BigLittle));
    let (owner, target) = (machine.owner, machine.target);
    let named = machine.start(&Request::process("LD_RETIRED"));
    let by_stock = owner.count(encoded(LOADS.selector), target);
    let own = op::AllocateThread { request: encoded(LOADS.selector), page: 0 };
    let own = target.call(op::ALLOCATETHREAD, own).unwrap();
    for (cpu, times) in [(1, 1000), (2, 30)] {
        target.pin(cpu);
        target.spin(500);
        target.execute(LOADS, times);
    }
    assert_eq!(target.page(own.page).read(|_| unreachable!()), None);
    for (thread, id) in [(owner, named.id()), (owner, by_stock), (target, own.request.id)] {
        assert_eq!(thread.value_and_status(id), Ok((30, op::PARTIAL)));
    }
    assert!(owner.allocate(common::on_cpu(encoded(LOADS.selector), 1)).is_err());
}

#[test]
fn firmware_keeps_the_counters_that_it_uses() {
    let firmware = |pmu: &mut pmc_sim::Pmu, _| {
        pmu.hold_for_firmware(0);
        pmu.hold_fixed_for_firmware(0);
    };
    let machine = Sampled::boot(&Shape { firmware: Some(firmware), ..shape(Model::NeoverseN2) });
    let counter = machine.start(&Request::process("cycles"));
    machine.target.execute(CYCLES, 5);
    assert_eq!((counter.id().row(), value(&counter)), (17, 5));
}

#[test]
fn a_count_goes_on_after_a_suspend() {
    let sim = Sim::boot(&shape(Model::CortexA57));
    let thread = sim.spawn(Credentials::ROOT);
    let id = thread.count(encoded(CYCLES.selector), thread);
    thread.execute(CYCLES, 640);
    sim.suspend(|| {});
    thread.execute(CYCLES, 64);
    assert_eq!(thread.read(id), Ok(704));
}

const CHAIN: [u64; 3] = [0x20_1000, 0x20_2000, 0x20_3000];
const LINK: u64 = 0x20_4000;

fn chain_of(prepare: impl FnOnce(Thread)) -> Vec<u64> {
    let machine = Sampled::boot(&shape(Model::NeoverseN2));
    let _counter = machine.start(&every_period("instructions").flags(Flags::CALLCHAIN));
    prepare(machine.target);
    machine.target.execute(INSTRUCTIONS, PERIOD);
    machine.samples().remove(0).chain
}

#[test]
fn a_return_address_loses_its_signature() {
    let signed = [CHAIN[0], CHAIN[1] | 0x2B << 48, CHAIN[2] | 0xFF7F << 48];
    assert_eq!(chain_of(|thread| _ = thread.set_chain(Ring::User, &signed)), CHAIN);
}

#[test]
fn the_link_register_is_the_caller_only_where_there_is_no_frame_record() {
    const NOP: u32 = 0xD503_201F;
    const RET: u32 = 0xD65F_03C0;
    const PUSH: u32 = 0xA9BF_7BFD;
    const POP: u32 = 0xA8C1_7BFD;
    const CALL: u32 = 0x9400_0100;
    let jump = |by: i32| 0x1400_0000 | by.cast_unsigned() & 0x3FF_FFFF;
    let jump_if = |by: i32| 0x5400_0001 | (by.cast_unsigned() & 0x7_FFFF) << 5;
    let (caller, stale, unsure) = (Some(LINK), None, Some(pmc_abi::log::CUT));
    for (what, code, expected) in [
        ("a leaf", vec![NOP, jump_if(-1), RET], caller),
        ("a loop that is left forwards", vec![jump_if(2), jump(-1), RET], caller),
        ("a loop that is entered forwards", vec![jump_if(2), jump(2), jump(-2), RET], caller),
        ("a prologue", vec![0xD503_233F, PUSH, CALL], caller),
        ("the end of a prologue", vec![0x9100_03FD, CALL], caller),
        ("the end of an epilogue", vec![0xD65F_0BFF], caller),
        ("a PLT entry", vec![NOP, 0xD61F_0220], caller),
        ("an epilogue", vec![POP, RET], stale),
        ("a body", vec![NOP, CALL, RET], stale),
        ("an indirect call", vec![0xD63F_0100, RET], stale),
        ("a jump table", vec![0xD61F_0100], stale),
        ("an endless loop", vec![jump(0)], unsure),
        ("code that cannot be read", vec![], unsure),
    ] {
        let chain = chain_of(|thread| {
            thread.set_chain(Ring::User, &CHAIN);
            thread.set_link(LINK | 0x11 << 48);
            for (address, pair) in (CHAIN[0]..).step_by(8).zip(code.chunks(2)) {
                thread.poke(
                    address,
                    pair.iter().rev().fold(0, |word, &it| word << 32 | u64::from(it)),
                );
            }
        });
        let expected = [&CHAIN[..1], expected.as_slice(), &CHAIN[1..]].concat();
        assert_eq!(chain, expected, "{what}");
    }
}
