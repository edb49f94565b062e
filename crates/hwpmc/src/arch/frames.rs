//! Following frame pointers, each of which points to its caller's and then to a return address.

use pmc_abi::is_kernel_address;

use crate::{Frame, Kernel, Pinned, Ring};

/// Does the work of [`Arch::walk`](super::Arch::walk). `caller` is a return address that is in no
/// frame record yet, and `strip` takes a signature off a return address.
#[inline]
pub(super) fn follow_frames<K: Kernel>(
    cpu: &Pinned,
    frame: &Frame,
    caller: Option<u64>,
    strip: impl Fn(u64) -> u64,
    chain: &mut [u64],
) -> usize {
    let is_code =
        |&address: &u64| address != 0 && is_kernel_address(address) == (frame.ring == Ring::Kernel);
    let mut fp = Some(frame.fp);
    let callers = core::iter::from_fn(|| {
        let here = fp?;
        // Stacks grow down, so a chain that does not rise is a loop or garbage.
        fp = stack_word::<K>(cpu, frame, here).filter(|&outer| outer > here);
        stack_word::<K>(cpu, frame, here.wrapping_add(8))
    });
    let callers = caller.into_iter().chain(callers).map(strip).take_while(is_code);
    let addresses = core::iter::once(frame.pc).chain(callers);
    chain.iter_mut().zip(addresses).map(|(to, address)| *to = address).count()
}

pub(super) fn stack_word<K: Kernel>(cpu: &Pinned, frame: &Frame, address: u64) -> Option<u64> {
    K::peek(cpu, frame.ring, address).filter(|_| address.is_multiple_of(8))
}
