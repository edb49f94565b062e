//! The calls that go straight to FreeBSD's system call.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use libpmc::{CounterId, Syscall};
use pmc_abi::op::{GetMsr, OLD_VALUE, PMCGETMSR, PMCRW, ReadWrite};
use zerocopy::IntoBytes;

use crate::call::{Failure, Result, status};
use crate::state::{Driver, driver};

/// C's counters are never multiplexed, so the driver's value is the count. Nothing here can panic
/// or be cancelled, so only a failure pays for a guard.
#[inline]
pub fn read(driver: &Driver, id: CounterId, value: &mut MaybeUninit<u64>) -> c_int {
    let mut argument = ReadWrite { flags: OLD_VALUE, id, value: 0 };
    // SAFETY: that is the operation's structure.
    if let Err(errno) = unsafe { driver.module.call(PMCRW, argument.as_mut_bytes()) } {
        return refuse_read(errno.0);
    }
    value.write(argument.value);
    0
}

#[cold]
fn refuse_read(errno: c_int) -> c_int {
    status::<()>(|| Err(Failure::new(errno, "this process has no such counter")))
}

pub fn register(id: CounterId) -> Result<u32> {
    let mut argument = GetMsr { msr: 0, id };
    // SAFETY: that is the operation's structure.
    unsafe { driver()?.module.call(PMCGETMSR, argument.as_mut_bytes()) }
        .map_err(|errno| Failure::new(errno.0, "the counter has no register that can be read"))?;
    Ok(argument.msr)
}
