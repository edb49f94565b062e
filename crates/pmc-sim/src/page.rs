//! The pages of thread-scope counters, and what a program can read beside them.

use std::ops::Deref;
use std::sync::Arc;

use pmc_abi::ThreadPage;

use crate::Thread;
use crate::state::{State, with};

/// The driver's hold on a page.
pub struct Page(Arc<ThreadPage>);

impl Page {
    pub(crate) fn new(state: &mut State) -> Self {
        state.wired_pages += 1;
        Self(Arc::default())
    }

    pub(crate) fn share(&self, state: &mut State) -> u64 {
        let address = Arc::as_ptr(&self.0).expose_provenance() as u64;
        state.mapped_pages.insert(address, Arc::clone(&self.0));
        address
    }
}

impl Deref for Page {
    type Target = ThreadPage;

    fn deref(&self) -> &ThreadPage {
        &self.0
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        with(|state| {
            assert!(!state.interrupts_off, "a page is freed with interrupts off");
            state.wired_pages -= 1;
        });
    }
}

impl Thread {
    /// Reads a counter by its number, or the TSC with none, in user mode. `None` is a fault.
    #[must_use]
    pub fn register(self, number: Option<u32>) -> Option<u64> {
        let cpu = self.run();
        with(|state| {
            let cpu = &mut state.cpus[cpu as usize];
            match number {
                Some(number) if crate::Model::ARM64.contains(&state.shape.model) => {
                    let counter = hwpmc::arch::arm64::SystemRegister::Counter(number);
                    cpu.allows_rdpmc.then(|| cpu.pmu.mrs(crate::arm::name(counter)).ok())?
                }
                Some(number) => cpu.allows_rdpmc.then(|| cpu.pmu.rdpmc(number).ok())?,
                None => Some(cpu.tsc),
            }
        })
    }

    /// The page that the driver has mapped at `address`.
    #[must_use]
    pub fn page(self, address: u64) -> Arc<ThreadPage> {
        with(|state| Arc::clone(&state.mapped_pages[&address]))
    }
}
