//! Whether the link register holds a program's return address.
//!
//! A function that calls no other keeps its return address there and makes no frame record, and any
//! other does the same on its way in and out. A walk of the records alone would then miss the
//! caller. At all other times the register is stale. The code that is about to run tells the two
//! apart, because every path from here must save, restore, replace or use the register.

use pmc_abi::log::CUT;

use crate::arch::window::Window;
use crate::{Frame, Kernel, Ring};

/// The instructions to look at. Without an answer by then, the chain says that it may lack a caller.
const BUDGET: usize = 256;

/// What an instruction says of the link register, or where to look next.
enum Clue {
    HoldsCaller(bool),
    Jump(i64),
    ConditionalJump(i64),
    None,
}

/// The bytes that a branch moves by, from its field of `bits` at `shift`.
fn offset(instruction: u32, shift: u32, bits: u32) -> i64 {
    i64::from((instruction << (32 - shift - bits)).cast_signed() >> (32 - bits)) * 4
}

#[inline(always)]
fn clue(instruction: u32) -> Clue {
    const FRAME: u32 = 29;
    const LINK: u32 = 30;
    let is = |mask: u32, value: u32| instruction & mask == value;
    let (first, second) = (instruction & 0x1F, instruction >> 10 & 0x1F);
    if !is(0x1C00_0000, 0x1400_0000) && !matches!(first, FRAME | LINK) && second != LINK {
        // Most are no branch, and name neither the link register nor the frame pointer.
        Clue::None
    } else if is(0x7C00_0000, 0x1400_0000) {
        // B, and BL.
        let is_call = instruction >> 31 != 0;
        if is_call { Clue::HoldsCaller(false) } else { Clue::Jump(offset(instruction, 0, 26)) }
    } else if is(0xFF00_0000, 0x5400_0000) || is(0x7E00_0000, 0x3400_0000) {
        // B.cond, CBZ and CBNZ.
        Clue::ConditionalJump(offset(instruction, 5, 19))
    } else if is(0x7E00_0000, 0x3600_0000) {
        // TBZ and TBNZ.
        Clue::ConditionalJump(offset(instruction, 5, 14))
    } else if is(0xFE00_0000, 0xD600_0000) {
        // RET in any form, or the BR of a PLT entry or a tail call, which goes through X16 or X17.
        Clue::HoldsCaller(is(0xFFE0_0000, 0xD640_0000) || is(0xFFFF_FFDF, 0xD61F_0200))
    } else if is(0xFE00_0000, 0xA800_0000) && (first == LINK || second == LINK) {
        // STP saves it, and LDP restores it.
        Clue::HoldsCaller(instruction >> 22 & 1 == 0)
    } else if is(0xFE80_0000, 0xF800_0000) && first == LINK {
        // STR and LDR likewise.
        Clue::HoldsCaller(instruction >> 22 & 1 == 0)
    } else if is(0xFFC0_03FF, 0x9100_03FD) {
        // ADD X29, SP: the record is written, and the frame pointer does not point to it yet.
        Clue::HoldsCaller(true)
    } else {
        Clue::None
    }
}

/// The caller that no frame record has, or [`CUT`] if that cannot be told. The kernel is built so
/// that every function has a record, so this is for programs alone.
#[inline]
pub(super) fn unrecorded_caller<K: Kernel>(code: &mut Window<'_, K>, frame: &Frame) -> Option<u64> {
    if frame.ring != Ring::User || frame.link == 0 {
        return None;
    }
    let (mut pc, mut loops) = (frame.pc, 0);
    for _ in 0..BUDGET {
        let Some(pair) = code.word(pc) else { break };
        pc = pc.wrapping_add_signed(match clue((pair >> (pc % 8 * 8)) as u32) {
            Clue::HoldsCaller(answer) => return answer.then_some(frame.link),
            Clue::Jump(offset) => {
                loops += u32::from(offset <= 0);
                offset
            }
            // A loop mostly ends by a branch forward. If this one goes round twice, it does not.
            Clue::ConditionalJump(offset) if offset > 0 && loops != 2 => offset,
            Clue::ConditionalJump(_) | Clue::None => 4,
        });
    }
    Some(CUT)
}
