//! `hwpmc.ko`: the driver's [`Kernel`](hwpmc::Kernel) and
//! [`Registers`](hwpmc::arch::x86::Registers) on FreeBSD, and the entry points that the C shim
//! calls.

#![no_std]
#![cfg(target_arch = "x86_64")]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod console;
mod entry;
mod kernel;
#[cfg(feature = "model")]
mod model;
mod page;
mod recording;
#[cfg(not(feature = "model"))]
mod registers;
mod shim;
mod soft_events;

#[cfg(feature = "model")]
use model as registers;

/// The machine that the module runs on.
struct FreeBsd;

// The build's check of undefined symbols does not allow `panic`, so it fails if any path reaches
// this.
#[cfg(target_os = "none")]
#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        fn panic(format: *const core::ffi::c_char, ...) -> !;
    }
    // SAFETY: the format is a C string that takes no arguments.
    unsafe { panic(c"hwpmc: the driver panicked".as_ptr()) }
}
