//! Following frame pointers, in any context. It trusts nothing that it reads.

use pmc_abi::{Flags, is_kernel_address};

use crate::classes::Origin;
use crate::{Frame, Kernel, Pinned, Ring};

/// In a counter's flags: its owner may not learn the kernel's addresses.
pub(super) const HIDE_KERNEL: Flags = Flags::from_bits_retain(1 << 27);

/// Fills `chain` for a sample at `frame`, as a counter's `flags` ask. Returns how many addresses
/// there are, at least one if there is room, and whether the first is in user mode.
pub(super) fn capture<K: Kernel>(
    cpu: &Pinned,
    frame: Option<&Frame>,
    flags: Flags,
    chain: &mut [u64],
) -> (usize, bool) {
    let depth = if flags.contains(Flags::CALLCHAIN) { chain.len() } else { chain.len().min(1) };
    let chain = chain.get_mut(..depth).unwrap_or_default();
    let in_kernel =
        frame.filter(|frame| frame.ring == Ring::Kernel && !flags.contains(HIDE_KERNEL));
    let mut len = in_kernel.map_or(0, |frame| walk::<K>(cpu, frame, chain));
    if (len == 0 || flags.contains(Flags::USERCALLCHAIN))
        && let Some(user) =
            frame.copied().filter(|frame| frame.ring == Ring::User).or_else(|| K::user_frame(cpu))
    {
        len += walk::<K>(cpu, &user, chain.get_mut(len..).unwrap_or_default());
    }
    if let (0, Some(unknown)) = (len, chain.first_mut()) {
        (*unknown, len) = (0, 1);
    }
    (len, in_kernel.is_none())
}

/// The same for a precise sample, whose NMI came at `frame` if at all.
pub(super) fn capture_precisely<K: Kernel>(
    cpu: &Pinned,
    frame: Option<&Frame>,
    origin: &Origin,
    flags: Flags,
    chain: &mut [u64],
) -> (usize, bool) {
    let ring_of = |address: u64| if is_kernel_address(address) { Ring::Kernel } else { Ring::User };
    let (&Origin { address, pc, fp, sp }, ring) = (origin, ring_of(origin.address));
    // A program whose stack cannot be followed has no stack pointer in its frames.
    let (fp, sp) = if frame.is_some_and(|frame| frame.sp == 0) { (0, 0) } else { (fp, sp) };
    // The registers are those after the instruction, so the walk starts from there.
    let after = Frame { pc: if ring_of(pc) == ring { pc } else { address }, fp, sp, ring };
    let (len, user) = capture::<K>(cpu, Some(&after), flags, chain);
    if let Some(first) = chain.first_mut().filter(|_| user == (ring == Ring::User)) {
        *first = address;
    }
    (len, user)
}

fn walk<K: Kernel>(cpu: &Pinned, frame: &Frame, chain: &mut [u64]) -> usize {
    let peek =
        |address: u64| K::peek(cpu, frame.ring, address).filter(|_| address.is_multiple_of(8));
    let is_code =
        |&address: &u64| address != 0 && is_kernel_address(address) == (frame.ring == Ring::Kernel);
    let mut fp = Some(frame.fp);
    let callers = core::iter::from_fn(|| {
        let here = fp?;
        // Stacks grow down, so a chain that does not rise is a loop or garbage.
        fp = peek(here).filter(|&outer| outer > here);
        peek(here.wrapping_add(8))
    });
    let callers = frameless_caller::<K>(cpu, frame).and_then(peek).into_iter().chain(callers);
    let addresses = core::iter::once(frame.pc).chain(callers.take_while(is_code));
    chain.iter_mut().zip(addresses).map(|(to, address)| *to = address).count()
}

/// Where the return address is, for a program that is entering or leaving a function and so has
/// its caller's frame pointer.
fn frameless_caller<K: Kernel>(cpu: &Pinned, frame: &Frame) -> Option<u64> {
    const PUSH_RBP: u8 = 0x55;
    const RET: u8 = 0xC3;
    const MOV_RSP_TO_RBP: [u8; 3] = [0x48, 0x89, 0xE5];
    let word = |address| K::peek(cpu, Ring::User, address).filter(|_| frame.ring == Ring::User);
    let (first, second) =
        (word(frame.pc & !7)?, word((frame.pc & !7).wrapping_add(8)).unwrap_or(0));
    let [a, b, c, ..] =
        ((u128::from(second) << 64 | u128::from(first)) >> (frame.pc % 8 * 8)).to_le_bytes();
    match [a, b, c] {
        [PUSH_RBP | RET, ..] => Some(frame.sp),
        MOV_RSP_TO_RBP => Some(frame.sp.wrapping_add(8)),
        _ => None,
    }
}
