//! The instructions and services that are amd64's alone.

#[cfg(not(feature = "model"))]
mod registers;

use core::arch::asm;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

pub use hwpmc::arch::x86::Amd64 as Architecture;
use hwpmc::{IrqOff, Sleepable};

use crate::{FreeBsd, shim};

unsafe extern "C" {
    safe static tsc_freq: AtomicU64;
    fn hwpmc_store_alloc(size: usize) -> Option<NonNull<u8>>;
    fn hwpmc_store_free(pages: NonNull<u8>, size: usize);
    safe fn hwpmc_can_run_guests() -> bool;
}

/// Runs `work` with interrupts off, from any context but an NMI.
#[inline]
pub fn without_interrupts<R>(work: impl FnOnce(&IrqOff) -> R) -> R {
    const INTERRUPT_FLAG: u64 = 1 << 9;
    let (flags, cpu): (u64, u32);
    // SAFETY: the kernel may turn interrupts off, and they are restored below. In the kernel, GS
    // points to this CPU's `struct pcpu`.
    unsafe {
        let offset = shim::hwpmc_cpu_offset;
        asm!("pushfq", "pop {}", "cli", "mov {:e}, gs:[{}]", out(reg) flags, lateout(reg) cpu, in(reg) offset);
    }
    // SAFETY: interrupts are off, and the driver calls nothing in here that could switch threads.
    let result = work(&unsafe { IrqOff::new(cpu) });
    if flags & INTERRUPT_FLAG != 0 {
        // SAFETY: they were on before.
        unsafe { asm!("sti", options(nostack)) };
    }
    result
}

pub fn spin_wait() {
    // SAFETY: the instruction is only a hint.
    unsafe { asm!("pause", options(nomem, nostack, preserves_flags)) };
}

pub fn timestamp() -> u64 {
    // SAFETY: every amd64 CPU has the instruction, and the kernel may always use it.
    unsafe { core::arch::x86_64::_rdtsc() }
}

pub fn timestamp_rate() -> u64 {
    tsc_freq.load(Relaxed)
}

// SAFETY: the pages are fresh from the kernel's map.
unsafe impl hwpmc::arch::x86::DebugStore for FreeBsd {
    fn alloc_debug_store(_: &mut Sleepable, bytes: usize) -> Option<NonNull<u8>> {
        // SAFETY: the thread may sleep.
        unsafe { hwpmc_store_alloc(bytes) }
    }

    unsafe fn free_debug_store(pages: NonNull<u8>, bytes: usize) {
        // SAFETY: the caller vouches for the pages, and the driver frees them only at load or
        // unload or in a system call, all of which may sleep.
        unsafe { hwpmc_store_free(pages, bytes) }
    }

    fn can_run_guests(_: &IrqOff) -> bool {
        hwpmc_can_run_guests()
    }
}
