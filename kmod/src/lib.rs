//! `hwpmc.ko`: the driver's [`Kernel`](hwpmc::Kernel) and registers on FreeBSD, and the entry
//! points that the C shim calls.

#![no_std]
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#![deny(clippy::indexing_slicing, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[cfg(target_arch = "x86_64")]
mod amd64;
#[cfg(target_arch = "aarch64")]
mod arm64;
mod console;
mod entry;
mod kernel;
#[cfg(feature = "model")]
mod model;
#[cfg(not(feature = "model"))]
mod overflow;
mod page;
mod recording;
mod shim;
mod soft_events;

#[cfg(target_arch = "x86_64")]
use amd64 as arch;
#[cfg(target_arch = "aarch64")]
use arm64 as arch;
#[cfg(feature = "model")]
use model as overflow;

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
