//! The numbers and layouts that a library and a module of different releases must agree on.
//!
//! `cargo xtask freebsd` checks FreeBSD's own against its headers. Ours have no other witness.

use std::mem::offset_of;

use pmc_abi::{Caps, Class, CounterId, Features, Flags, Live, Mode, ThreadPage, op};
use zerocopy::FromZeros;

macro_rules! same {
    ($($name:expr => $value:expr),* $(,)?) => { $(assert_eq!($name, $value, stringify!($name));)* };
}

/// Checks a structure's size, and each field's offset and size.
macro_rules! layout {
    ($type:ty, $size:literal: $($field:ident $offset:literal + $length:literal),*) => {
        assert_eq!(size_of::<$type>(), $size, stringify!($type));
        let zeros = <$type>::new_zeroed();
        $(assert_eq!(
            (offset_of!($type, $field), size_of_val(&zeros.$field)),
            ($offset, $length),
            stringify!($type, $field)
        );)*
    };
}

#[test]
fn our_operations_keep_their_numbers() {
    same! {
        op::GETEXTENSIONS => 0x100, op::ATTACHONEXEC => 0x101, op::READ => 0x102, op::GROUP => 0x103,
        op::ALLOCATENAMED => 0x104, op::ALLOCATETHREAD => 0x105, op::GETFEATURES => 0x110,
        op::ALLOCATEHYBRID => 0x111, op::READOVERFLOWS => 0x112, op::EXTENSION_LEVEL => 3,
        op::ALLOCATEJAIL => 0x106, op::ATTACHTHREADS => 0x107,
        op::GROUP_READ => 0, op::GROUP_START => 1, op::GROUP_STOP => 2,
        op::INCOMPLETE => 1, op::PARTIAL => 2, op::DISTURBED => 4, op::TURN_SHIFT => 28,
        pmc_abi::VERSION => 0x0A00_0000, pmc_abi::GROUP_MAX => 32, pmc_abi::TURN_MAX => 15,
        pmc_abi::EVENT_BERI_FIRST => 0x11600, pmc_abi::EVENT_ENERGY_FIRST => 0x30000,
        Features::CORE_UNIFORM => 0, Features::CORE_PERFORMANCE => 1, Features::CORE_EFFICIENCY => 2,
        Features::PRECISION_NONE => 0, Features::PRECISION_NEXT => 1, Features::PRECISION_EXACT => 2,
        Features::PRECISION_BLOCKED => 3,
    }
}

#[test]
fn flags_and_classes_keep_their_numbers() {
    macro_rules! bits {
        ($type:ident: $($name:ident $bit:literal),*) => {
            same!($($type::$name.bits() => 1 << $bit),*);
            assert_eq!($type::all().bits(), 0 $(| 1 << $bit)*, "a new bit needs a line here");
        };
    }
    bits!(Flags: DESCENDANTS 1, LOG_PROCCSW 2, LOG_PROCEXIT 3, CALLCHAIN 7, USERCALLCHAIN 8, EV_PMU 9,
        OFF_CPU 20, BRANCHES 21, SAMPLE_COUNTS 22, ENERGY 23, OVERFLOWS_ONLY 24, ROTATES 25, USER_STACK 26);
    bits!(Caps: INTERRUPT 0, USER 1, SYSTEM 2, EDGE 3, THRESHOLD 4, READ 5, WRITE 6, INVERT 7,
        QUALIFIER 8, PRECISE 9);
    same! {
        Class::TSC.0 => 0, Class::K8.0 => 2, Class::IAF.0 => 6, Class::IAP.0 => 7, Class::UCF.0 => 8,
        Class::UCP.0 => 9, Class::SOFT.0 => 15, Class::BERI.0 => 0x14, Class::ENERGY.0 => 0x80,
    }
}

#[test]
fn an_id_keeps_its_turn_and_its_serial_number_in_place() {
    let id = CounterId::new(0x123, Mode::ProcessCounting, Class::IAP, 21);
    same! {
        id.0 => 0x1233_0715, id.serial() => Some(0x123),
        id.in_turn(0b0110).0 => 0x1237_0795, id.in_turn(0b1001).0 => 0x123B_0755,
    }
}

#[test]
fn our_operations_keep_their_layouts() {
    layout!(op::Allocate, 72: caps 0 + 4, cpu 4 + 4, class 8 + 4, event 12 + 4, flags 16 + 4,
        mode 20 + 4, id 24 + 4, count 32 + 8, md 40 + 32);
    layout!(op::AllocateNamed, 136: request 0 + 72, name 72 + 64);
    layout!(op::AllocateThread, 80: request 0 + 72, page 72 + 8);
    layout!(op::AllocateHybrid, 168: named 0 + 136, efficient 136 + 32);
    layout!(op::Attach, 8: id 0 + 4, pid 4 + 4);
    layout!(op::Reading, 32: id 0 + 4, status 4 + 4, value 8 + 8, enabled_ns 16 + 8, running_ns 24 + 8);
    layout!(op::GroupHeader, 8: action 0 + 4, count 4 + 4);
    layout!(op::Overflows, 16: id 0 + 4, cpu 4 + 4, overflows 8 + 8);
    layout!(Features, 24: cpu 0 + 4, package 4 + 4, core 8 + 4, precision 12 + 4, branches 16 + 4,
        energy 20 + 4);
}

#[test]
#[cfg(target_endian = "little")]
fn a_threads_page_keeps_its_layout() {
    let page = ThreadPage::default();
    // SAFETY: a page is integers with no padding, and nothing writes to it meanwhile.
    let words = || unsafe { std::mem::transmute_copy::<ThreadPage, [u64; 5]>(&page) };
    assert_eq!(size_of::<ThreadPage>(), 40);
    page.open(Live::Rdpmc(7), 30);
    page.publish(10, 20);
    assert_eq!(words(), [1, 7 << 32 | 3, 10, 20, 30]);
    for (live, kind) in [(Live::Tsc, 2), (Live::Nothing, 1)] {
        page.open(live, 0);
        assert_eq!(words()[1], kind);
    }
    page.withdraw();
    assert_eq!(words()[1], 0);
}
