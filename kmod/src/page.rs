//! A thread-scope counter's page.

use core::mem::MaybeUninit;
use core::ops::Deref;

use hwpmc::Sleepable;
use pmc_abi::ThreadPage;

use crate::shim;

/// Invariant: it is from `hwpmc_page_new`, and so is wired, and began as zeros.
pub struct Page(shim::Page);

// SAFETY: the kernel's object and page may be used from any thread, and the contents are atomic.
unsafe impl Send for Page {}
// SAFETY: as for `Send`.
unsafe impl Sync for Page {}

impl Page {
    pub fn new(_: &mut Sleepable) -> Option<Self> {
        let mut page = MaybeUninit::uninit();
        // SAFETY: the thread may sleep, and a call that succeeds has set every field.
        unsafe { shim::hwpmc_page_new(page.as_mut_ptr()).then(|| Self(page.assume_init())) }
    }

    pub fn share(&self, _: &mut Sleepable) -> Option<u64> {
        // SAFETY: the thread may sleep.
        Some(unsafe { shim::hwpmc_page_share(&self.0) }).filter(|&address| address != 0)
    }
}

impl Deref for Page {
    type Target = ThreadPage;

    fn deref(&self) -> &ThreadPage {
        // SAFETY: by the invariant, the memory is there, and any bytes are a valid `ThreadPage`.
        unsafe { &*self.0.memory }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: by the invariant it is ours, and the driver drops it with no spin lock held.
        unsafe { shim::hwpmc_page_free(&self.0) };
    }
}
