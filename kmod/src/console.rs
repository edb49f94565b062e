//! The line that tells the console which classes the driver has found, in the form of stock's.

use core::ffi::c_int;

use hwpmc::Driver;

use crate::{FreeBsd, shim};

/// The names of the capabilities' bits, for the kernel's `%b`.
const CAPS: &core::ffi::CStr =
    c"\x10\x01INT\x02USR\x03SYS\x04EDG\x05THR\x06REA\x07WRI\x08INV\x09QUA\x0APRC";

pub fn list_classes(driver: &Driver<FreeBsd>) {
    let last = driver.class_infos().count().saturating_sub(1);
    for (index, class) in driver.class_infos().enumerate() {
        let name = class.class.name().unwrap_or("?");
        // SAFETY: the arguments match the format.
        unsafe {
            shim::printf(
                c"%s %.*s/%u/%u/0x%b%s".as_ptr(),
                if index == 0 { c"hwpmc:" } else { c"" }.as_ptr(),
                name.len() as c_int,
                name.as_ptr(),
                class.rows,
                class.width,
                class.caps.bits(),
                CAPS.as_ptr(),
                if index == last { c"\n" } else { c"" }.as_ptr(),
            )
        };
    }
}
