//! Which stacks a sample's call chain covers: the kernel's, the program's, or both.

use pmc_abi::{Flags, is_kernel_address};

use crate::class::PreciseRecord;
use crate::engine::state::HIDE_KERNEL;
use crate::{Frame, Kernel, Pinned, Ring};

/// The architecture's [`Arch::walk`](crate::arch::Arch::walk).
pub(crate) type Walk = fn(&Pinned, &Frame, &mut [u64]) -> usize;

/// Fills `chain` for a sample at `frame`, as a counter's `flags` ask. Returns how many addresses
/// there are, at least one if there is room, and whether the first is in user mode.
pub(crate) fn call_chain<K: Kernel>(
    cpu: &Pinned,
    walk: Walk,
    frame: Option<&Frame>,
    flags: Flags,
    chain: &mut [u64],
) -> (usize, bool) {
    let depth = if flags.contains(Flags::CALLCHAIN) { chain.len() } else { chain.len().min(1) };
    let chain = chain.get_mut(..depth).unwrap_or_default();
    let in_kernel =
        frame.filter(|frame| frame.ring == Ring::Kernel && !flags.contains(HIDE_KERNEL));
    let mut len = in_kernel.map_or(0, |frame| walk(cpu, frame, chain));
    if len == 0 || flags.contains(Flags::USERCALLCHAIN) {
        let rest = chain.get_mut(len..).unwrap_or_default();
        len += match frame.filter(|frame| frame.ring == Ring::User) {
            Some(user) => walk(cpu, user, rest),
            None => K::user_frame(cpu).map_or(0, |user| walk(cpu, &user, rest)),
        };
    }
    if let (0, Some(unknown)) = (len, chain.first_mut()) {
        (*unknown, len) = (0, 1);
    }
    (len, in_kernel.is_none())
}

/// The same for a precise sample, whose NMI came at `frame` if at all.
pub(crate) fn precise_chain<K: Kernel>(
    cpu: &Pinned,
    walk: Walk,
    frame: Option<&Frame>,
    precise_at: &PreciseRecord,
    flags: Flags,
    chain: &mut [u64],
) -> (usize, bool) {
    let ring_of = |address: u64| if is_kernel_address(address) { Ring::Kernel } else { Ring::User };
    let (&PreciseRecord { address, pc, fp, sp }, ring) = (precise_at, ring_of(precise_at.address));
    // A program whose stack cannot be followed has no stack pointer in its frames.
    let (fp, sp) = if frame.is_some_and(|frame| frame.sp == 0) { (0, 0) } else { (fp, sp) };
    // The registers are those after the instruction, so the walk starts from there.
    let pc = if ring_of(pc) == ring { pc } else { address };
    let after = Frame { pc, fp, sp, link: 0, ring };
    let (len, user) = call_chain::<K>(cpu, walk, Some(&after), flags, chain);
    if let Some(first) = chain.first_mut().filter(|_| user == (ring == Ring::User)) {
        *first = address;
    }
    (len, user)
}
