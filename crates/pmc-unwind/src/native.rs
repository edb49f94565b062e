//! What differs between x86-64 and arm64.

use std::sync::Arc;

use framehop::{
    CacheNative, FrameAddress, MayAllocateDuringUnwind, UnwindRegsNative, Unwinder, UnwinderNative,
};
use pmc_abi::log::Registers;

use crate::memory::Memory;

pub(crate) const IS_ARM64: bool = cfg!(target_arch = "aarch64");

pub(crate) type Hopper = UnwinderNative<Arc<[u8]>, MayAllocateDuringUnwind>;
pub(crate) type Cache = CacheNative<MayAllocateDuringUnwind>;

/// A return address without the code that Arm's pointer authentication puts in its top bits.
pub(crate) fn without_signature(address: u64) -> u64 {
    if IS_ARM64 { address & u64::MAX >> 16 } else { address }
}

/// Has `framehop` find the caller of a function at `address`. Its address is 0 if there is none.
pub(crate) fn hop(
    (hopper, cache): (&Hopper, &mut Cache),
    address: FrameAddress,
    at: Registers,
    memory: &Memory<'_>,
) -> Option<Registers> {
    #[cfg(target_arch = "x86_64")]
    let mut registers = UnwindRegsNative::new(at.pc, at.sp, at.fp);
    #[cfg(target_arch = "aarch64")]
    let mut registers = UnwindRegsNative::new(at.link, at.sp, at.fp);
    let mut read = |address| memory.word(address).ok_or(());
    let pc = hopper.unwind_frame(address, &mut registers, cache, &mut read).ok()?.unwrap_or(0);
    #[cfg(target_arch = "x86_64")]
    let fp = registers.bp();
    #[cfg(target_arch = "aarch64")]
    let fp = registers.fp();
    Some(Registers { pc, sp: registers.sp(), fp, link: 0 })
}
