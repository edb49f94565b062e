//! The addresses in a sample.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, TINY, every_period, shape};
use hwpmc::{Ring, Sizes};
use libpmc::Flags;
use pmc_sim::{Credentials, Model, Segment, Shape};

const USER: [u64; 3] = [0x20_1000, 0x20_2000, 0x20_3000];
const KERNEL: [u64; 2] = [Segment::KERNEL.start + 0x100, Segment::KERNEL.start + 0x200];

/// The chain of a sample in user mode, once `prepare` has had the target and its frame pointer.
fn user_chain(shape: &Shape, flags: Flags, prepare: impl Fn(pmc_sim::Thread, u64)) -> Vec<u64> {
    let machine = Sampled::boot(shape);
    let _counter = machine.start(&every_period("instructions").flags(flags));
    prepare(machine.target, machine.target.set_chain(Ring::User, &USER));
    machine.target.execute(INSTRUCTIONS, PERIOD);
    let [sample] = machine.samples().try_into().unwrap();
    assert!(sample.user);
    sample.chain
}

/// Whether a sample in the kernel is marked as a user's, and its chain.
fn kernel_chain(credentials: Credentials, flags: Flags) -> (bool, Vec<u64>) {
    let machine = Sampled::boot_as(&Shape::quiet(2), credentials);
    let _counter = machine.start(&every_period("LOCK.FAILED").flags(flags));
    machine.target.set_chain(Ring::User, &USER);
    machine.target.set_chain(Ring::Kernel, &KERNEL);
    machine.target.fail_locks(PERIOD);
    let [sample] = machine.samples().try_into().unwrap();
    (sample.user, sample.chain)
}

#[test]
fn a_chain_has_the_callers_if_they_are_wanted() {
    for model in [Model::Core2, Model::Skylake, Model::Zen] {
        assert_eq!(user_chain(&shape(model), Flags::CALLCHAIN, |_, _| {}), USER);
        assert_eq!(user_chain(&shape(model), Flags::empty(), |_, _| {}), USER[..1]);
    }
}

#[test]
fn a_32_bit_programs_chain_is_marked_as_cut() {
    let chain = |flags| user_chain(&shape(Model::Zen), flags, |target, _| target.become_32_bit());
    assert_eq!(chain(Flags::CALLCHAIN), [USER[0], pmc_abi::log::CUT]);
    assert_eq!(chain(Flags::empty()), USER[..1]);
}

#[test]
fn a_chain_ends_at_the_greatest_depth() {
    let (shape, deep) = (Shape { sizes: TINY, ..shape(Model::Zen) }, USER.repeat(3));
    let chain = user_chain(&shape, Flags::CALLCHAIN, |thread, _| {
        thread.set_chain(Ring::User, &deep);
    });
    assert_eq!(chain, deep[..TINY.depth]);
}

#[test]
fn the_log_gives_that_depth_so_that_a_cut_chain_is_known() {
    for (depth, in_effect) in [(4, 4), (9000, 512)] {
        let shape = Shape { sizes: Sizes { depth, ..TINY }, ..Shape::quiet(2) };
        let told = Sampled::boot(&shape).collect(|record| match *record {
            pmclog::Record::Depth { addresses } => Some(addresses),
            _ => None,
        });
        assert_eq!(told, [in_effect]);
    }
}

#[test]
fn a_chain_ends_where_the_stack_is_damaged() {
    let chain = |damage: fn(u64) -> (u64, u64)| {
        user_chain(&shape(Model::Zen), Flags::CALLCHAIN, |thread, fp| {
            let (address, word) = damage(fp);
            thread.poke(address, word);
        })
    };
    assert_eq!(chain(|fp| (fp, fp)), USER[..2], "a loop");
    assert_eq!(chain(|fp| (fp, fp + 33)), USER[..2], "a pointer that is not aligned");
    assert_eq!(chain(|fp| (fp, fp << 1)), USER[..2], "a pointer to nothing");
    let cut = [USER[0], USER[1], pmc_abi::log::CUT];
    assert_eq!(chain(|fp| (fp, fp + 4096)), cut, "a part of the stack that is not in memory");
    assert_eq!(chain(|fp| (fp + 8, KERNEL[0])), USER[..1], "a caller in the kernel");
}

#[test]
fn a_function_that_has_no_frame_yet_keeps_its_caller() {
    const CALLER: u64 = 0x20_4000;
    for (code, below_fp) in [(0x55, 16), (0xC3, 16), (0xE5_8948, 8)] {
        let chain = user_chain(&shape(Model::Zen), Flags::CALLCHAIN, |thread, fp| {
            thread.poke(USER[0], code);
            thread.poke(fp - below_fp, CALLER);
        });
        assert_eq!(chain, [USER[0], CALLER, USER[1], USER[2]], "{code:#x}");
    }
}

#[test]
fn a_kernel_chain_goes_on_into_the_program_if_that_is_wanted() {
    let both = Flags::CALLCHAIN | Flags::USERCALLCHAIN;
    assert_eq!(kernel_chain(Credentials::ROOT, Flags::CALLCHAIN), (false, KERNEL.to_vec()));
    assert_eq!(kernel_chain(Credentials::ROOT, both), (false, [&KERNEL[..], &USER].concat()));
}

#[test]
fn an_ordinary_user_learns_no_kernel_address() {
    assert_eq!(kernel_chain(Credentials::user(1001), Flags::CALLCHAIN), (true, USER.to_vec()));
}

#[test]
fn a_copy_of_the_stack_follows_its_sample_and_has_the_callers() {
    for event in ["instructions", "LOCK.FAILED"] {
        let machine = Sampled::boot(&shape(Model::Skylake));
        let _counter =
            machine.start(&every_period(event).flags(Flags::CALLCHAIN | Flags::USER_STACK));
        let fp = machine.target.set_chain(Ring::User, &USER);
        machine.target.poke(fp - 16, 0);
        machine.target.execute(INSTRUCTIONS, PERIOD);
        machine.target.fail_locks(PERIOD);
        let copies = machine.collect(|record| match *record {
            pmclog::Record::UserStack { registers, bytes, .. } => Some((registers, bytes.to_vec())),
            _ => None,
        });
        let [(registers, bytes)] = copies.try_into().unwrap();
        assert_eq!((registers.pc, registers.fp), (USER[0], fp));
        assert_eq!(bytes[(fp + 8 - registers.sp) as usize..][..8], USER[1].to_le_bytes());
    }
}

#[test]
fn copies_shrink_while_the_log_is_not_read() {
    let machine = Sampled::boot(&Shape::quiet(2));
    let _counter =
        machine.start(&every_period("LOCK.FAILED").flags(Flags::CALLCHAIN | Flags::USER_STACK));
    let fp = machine.target.set_chain(Ring::User, &USER);
    (fp - 16..fp + 8192).step_by(8).for_each(|address| machine.target.poke(address, 0));
    (0..80).for_each(|_| machine.target.fail_locks(PERIOD));
    let lengths = machine.collect(|record| match *record {
        pmclog::Record::UserStack { bytes, .. } => Some(bytes.len()),
        _ => None,
    });
    assert!(lengths.is_sorted_by(|a, b| a >= b), "{lengths:?}");
    assert_eq!([lengths.len(), lengths[0], lengths[40], lengths[79]], [80, 8208, 1024, 0]);
}

#[test]
fn a_thread_that_blocks_is_sampled_under_its_name_and_one_that_is_preempted_is_not() {
    let machine = Sampled::boot(&Shape::quiet(2));
    let _counter =
        machine.start(&every_period("CLOCK.PROF").flags(Flags::CALLCHAIN | Flags::OFF_CPU));
    machine.target.set_name("sleeper");
    for leave in [pmc_sim::Thread::sleep, pmc_sim::Thread::block] {
        leave(machine.target);
        machine.target.fail_locks(1);
    }
    let mut kinds = machine.collect(|record| match *record {
        pmclog::Record::ThreadCreate { name, .. } => {
            Some(String::from_utf8_lossy(name).into_owned())
        }
        pmclog::Record::CallChain { .. } => Some("sample".into()),
        pmclog::Record::Resumed { .. } => Some("resumed".into()),
        _ => None,
    });
    kinds.drain(..kinds.iter().take_while(|it| *it == "resumed").count());
    assert_eq!(kinds, ["sleeper", "sample", "resumed"]);
}
