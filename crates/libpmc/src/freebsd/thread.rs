//! A counter of the calling thread, read from the page that the driver keeps for it.

use std::io;
use std::ptr::with_exposed_provenance;
use std::sync::Arc;

use pmc_abi::op::{self, Allocate, AllocateThread};
use pmc_abi::{CounterId, Errno, ThreadPage};
use zerocopy::IntoBytes;

use super::explain::unloaded;
use super::{FreeBsd, Syscall, reading};
use crate::backend::ThreadSource;
use crate::{Abilities, Error, Reading, Result};

/// Invariant: `page` is mapped for the thread that holds this, as [`Syscall`] promises, and only
/// `drop` unmaps it.
pub(super) struct MappedCounter<S: Syscall> {
    page: *const ThreadPage,
    syscall: Arc<S>,
    id: CounterId,
    /// A forked child can have a counter of its own with the same id.
    owner: u32,
}

impl<S: Syscall> FreeBsd<S> {
    pub(super) fn allocate_for_thread(&self, request: &Allocate) -> Result<MappedCounter<S>> {
        self.require(Abilities::COUNT_EACH_THREAD, "count one thread alone")?;
        let made = self.call(op::ALLOCATETHREAD, AllocateThread { request: *request, page: 0 })?;
        Ok(MappedCounter {
            page: with_exposed_provenance(made.page as usize),
            syscall: Arc::clone(&self.syscall),
            id: made.request.id,
            owner: std::process::id(),
        })
    }
}

impl<S: Syscall> MappedCounter<S> {
    #[cold]
    fn ask_the_driver(&self) -> Result<Reading> {
        if self.owner != std::process::id() {
            return Err(Error::forked());
        }
        let mut raw = op::Reading { id: self.id, ..op::Reading::default() };
        // SAFETY: that is the operation's structure.
        match unsafe { self.syscall.call(op::READ, raw.as_mut_bytes()) } {
            Ok(()) => Ok(reading(&raw)),
            Err(Errno::ENOSYS) => Err(unloaded()),
            Err(Errno(errno)) => {
                Err(Error::system("the counter is gone", io::Error::from_raw_os_error(errno)))
            }
        }
    }
}

impl<S: Syscall> ThreadSource for MappedCounter<S> {
    fn read(&self) -> Result<Reading> {
        if !S::READS_REGISTERS {
            return self.ask_the_driver();
        }
        // SAFETY: by the invariant, the page is mapped and is this thread's, and it asks for the register.
        match unsafe { (*self.page).read(|number| self.syscall.register(number)) } {
            Some(value) => Ok(reading(&op::Reading { value, ..op::Reading::default() })),
            None => self.ask_the_driver(),
        }
    }
}

impl<S: Syscall> Drop for MappedCounter<S> {
    fn drop(&mut self) {
        // SAFETY: the id is the operation's structure, and by the invariant the page is ours.
        unsafe {
            if self.owner == std::process::id() {
                // It fails only if the counter is gone already.
                let _ = self.syscall.call(op::PMCRELEASE, self.id.as_mut_bytes());
            }
            self.syscall.unmap(self.page.expose_provenance() as u64);
        }
    }
}
