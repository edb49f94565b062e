//! Following frame pointers, each of which points to its caller's and then to a return address.

use pmc_abi::is_kernel_address;
use pmc_abi::log::CUT;

use super::window::Window;
use crate::{Frame, Kernel, Ring};

/// A frame pointer that is further than this above the last is taken for some other value.
const FRAME_MAX: u64 = 1 << 20;

/// Does the work of [`Arch::walk`](super::Arch::walk). `caller` is a return address that is in no
/// frame record yet, or [`CUT`] if there may be one. `strip` takes a signature off a return address.
#[inline]
pub(super) fn follow_frames<K: Kernel>(
    stack: &mut Window<'_, K>,
    frame: &Frame,
    caller: Option<u64>,
    strip: impl Fn(u64) -> u64,
    chain: &mut [u64],
) -> usize {
    let mut len = 0;
    let mut push = |address| chain.get_mut(len).map(|to| (*to, len) = (address, len + 1)).is_some();
    let code = |word| {
        Some(strip(word))
            .filter(|&at| at != 0 && is_kernel_address(at) == (frame.ring == Ring::Kernel))
    };
    // A program whose stack cannot be followed, such as a 32-bit one, has no stack pointer here.
    let caller = if frame.sp == 0 && frame.ring == Ring::User { Some(CUT) } else { caller };
    let mut goes_on = push(frame.pc)
        && caller
            .is_none_or(|it| if it == CUT { push(CUT) } else { code(it).is_some_and(&mut push) });
    let (mut below, mut fp) = (frame.sp, frame.fp);
    while goes_on && fp != 0 && fp.is_multiple_of(8) {
        let (Some(outer), Some(word)) = (stack.word(fp), stack.word(fp.wrapping_add(8))) else {
            // That part of a program's stack is not in memory.
            if frame.ring == Ring::User && fp.wrapping_sub(below) < FRAME_MAX {
                push(CUT);
            }
            break;
        };
        // Stacks grow down, so a chain that does not rise is a loop or garbage.
        goes_on = code(word).is_some_and(&mut push) && outer > fp;
        (below, fp) = (fp, outer);
    }
    len
}
