//! The process's own log, and pmclog(3), which reads any.

mod event;
mod parser;

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::os::fd::BorrowedFd;

use libpmc::Raw;

use crate::call::{Failure, status};
use crate::state::driver;

#[unsafe(no_mangle)]
extern "C" fn pmc_configure_logfile(fd: c_int) -> c_int {
    status(|| {
        let pmc = &driver()?.pmc;
        if fd < 0 {
            return Ok(Raw(pmc).drop_log()?);
        }
        // SAFETY: the call only asks about the descriptor.
        if unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0 {
            return Err(Failure::new(libc::EBADF, "the log's descriptor is not open"));
        }
        // SAFETY: it is open, and the caller's for the length of the call.
        let _kept = ManuallyDrop::new(pmc.open_log(unsafe { BorrowedFd::borrow_raw(fd) })?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pmc_flush_logfile() -> c_int {
    status(|| Ok(Raw(&driver()?.pmc).flush_log()?))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_close_logfile() -> c_int {
    status(|| Ok(Raw(&driver()?.pmc).close_log()?))
}

#[unsafe(no_mangle)]
extern "C" fn pmc_writelog(word: u32) -> c_int {
    status(|| Ok(Raw(&driver()?.pmc).write_log(word)?))
}
