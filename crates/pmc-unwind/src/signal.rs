//! The context that the kernel saves on the stack before it runs a signal's handler.

use pmc_abi::log::Registers;

use crate::memory::Memory;
use crate::native::IS_ARM64;

/// The registers of the code that a signal interrupted, if `at` is where its handler returns to.
pub(crate) fn interrupted(at: Registers, memory: &Memory<'_>) -> Option<Registers> {
    const IS_FREEBSD: bool = cfg!(target_os = "freebsd");
    // The words from the stack pointer to the saved registers, and the places among those of the
    // instruction pointer, the stack pointer, the frame pointer and the link register.
    let (first, places): (u64, _) = match (IS_ARM64, IS_FREEBSD) {
        (false, false) => (5, [16, 15, 10, 0]),
        (false, true) => (4, [20, 23, 9, 0]),
        (true, false) => (39, [32, 31, 29, 30]),
        (true, true) => (12, [32, 31, 29, 30]),
    };
    let saved = |place: u64| memory.word(at.sp.wrapping_add(8 * (first + place)));
    let [pc, sp, fp, link] = places.map(saved);
    let before = Registers { pc: pc?, sp: sp?, fp: fp?, link: link? };
    let is_context = match (IS_ARM64, IS_FREEBSD) {
        // The selector of a 64-bit program's code, and on FreeBSD the size of the context.
        (false, false) => saved(18)? as u16 == 0x33 && memory.word(at.sp.wrapping_add(8))? == 0,
        (false, true) => saved(21)? == 0x43 && saved(25)? == 800,
        // Linux gives the handler a frame record with the old frame pointer. FreeBSD leaves that as it is.
        (true, false) => {
            memory.word(at.fp)? == before.fp && memory.word(at.fp.wrapping_add(8))? == before.link
        }
        (true, true) => at.fp == before.fp && before.sp > at.sp && before.sp <= at.fp,
    };
    is_context.then_some(before)
}
