//! What a program does to a CPU beyond causing events: precise records, branches and energy.

use std::alloc::Layout;
use std::ptr::{NonNull, with_exposed_provenance_mut};

use hwpmc::Ring;
use pmc_abi::is_kernel_address;
use pmc_model::{Branch, Event, Instruction, Memory};

use crate::state::{State, with};
use crate::{Sim, Thread, interrupts};

/// The memory that the driver has asked for as a debug store. The kernel keeps the user's page tables
/// apart, so a CPU can write a record nowhere else.
#[derive(Default)]
pub(crate) struct DebugStores(Vec<(usize, Layout)>);

impl DebugStores {
    pub fn alloc(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        assert!(bytes > 0 && bytes.is_multiple_of(4096), "a debug store has whole pages");
        let layout = Layout::from_size_align(bytes, 4096).ok()?;
        // SAFETY: the size is not zero.
        let pages = NonNull::new(unsafe { std::alloc::alloc_zeroed(layout) })?;
        self.0.push((pages.as_ptr().expose_provenance(), layout));
        Some(pages)
    }

    pub fn free(&mut self, pages: NonNull<u8>, bytes: usize) {
        let is_it = |(start, layout): &(usize, Layout)| {
            (*start, layout.size()) == (pages.addr().get(), bytes)
        };
        let (_, layout) =
            self.0.remove(self.0.iter().position(is_it).expect("it is a debug store"));
        // SAFETY: the list shows that `alloc` returned it, and that it has not been freed.
        unsafe { std::alloc::dealloc(pages.as_ptr(), layout) };
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn word(&self, address: u64) -> Option<*mut u64> {
        let address = address as usize;
        let is_inside =
            self.0.iter().any(|&(start, it)| (start..start + it.size()).contains(&address));
        (is_inside && address.is_multiple_of(8)).then(|| with_exposed_provenance_mut(address))
    }
}

impl Memory for DebugStores {
    fn read(&mut self, address: u64, _: pmc_model::Ring) -> Option<u64> {
        // SAFETY: the word is in a live allocation, which the driver reaches only as atomics.
        self.word(address).map(|word| unsafe { word.read() })
    }

    fn write(&mut self, address: u64, value: u64, _: pmc_model::Ring) -> Option<()> {
        // SAFETY: as for `read`.
        self.word(address).map(|word| unsafe { word.write(value) })
    }
}

fn ring_of(address: u64) -> Ring {
    if is_kernel_address(address) { Ring::Kernel } else { Ring::User }
}

fn model_ring(ring: Ring) -> pmc_model::Ring {
    if ring == Ring::User { pmc_model::Ring::User } else { pmc_model::Ring::Kernel }
}

impl State {
    /// Causes up to `times` events at `address` of the thread on `cpu`, and returns how many. Unless
    /// `skids`, it stops at the first that asks for an interrupt.
    pub(crate) fn retire(
        &mut self,
        cpu: u32,
        event: Event,
        times: u64,
        address: u64,
        skids: bool,
    ) -> u64 {
        let (ring, thread) =
            (ring_of(address), self.cpus[cpu as usize].thread.expect("a thread runs"));
        let frame = self.thread(thread).stacks.frame(ring);
        let at = Instruction {
            address,
            next: address + Thread::INSTRUCTION,
            fp: frame.fp,
            sp: frame.sp,
        };
        let (pmu, ring) = (&mut self.cpus[cpu as usize].pmu, model_ring(ring));
        let now = pmu
            .until_interrupt(event, ring)
            .filter(|_| !skids)
            .map_or(times, |until| until.min(times));
        pmu.retire(event, ring, now, &at, &mut self.debug_stores);
        assert_eq!(pmu.violation(), None);
        now
    }
}

impl Thread {
    /// The length of each of its instructions.
    pub const INSTRUCTION: u64 = 4;

    /// Causes a hardware event this many times at one instruction, in that address's ring. By the time
    /// of an NMI the thread has gone on to where [`set_chain`](Self::set_chain) put it.
    pub fn execute_at(self, event: Event, mut times: u64, address: u64) -> u32 {
        let (cpu, ring) = (self.run(), ring_of(address));
        interrupts::deliver(cpu, ring);
        while times > 0 {
            times -= with(|state| state.retire(cpu, event, times, address, false));
            interrupts::deliver(cpu, ring);
        }
        cpu
    }

    /// Takes a branch, which only the branch records see.
    pub fn branch(self, branch: Branch) {
        let cpu = self.run();
        with(|state| state.cpus[cpu as usize].pmu.branch(branch, model_ring(ring_of(branch.to))));
    }
}

impl Sim {
    /// Makes the event that `selector` names happen in a unit outside a package's cores.
    pub fn cause_outside(
        &self,
        package: usize,
        unit: pmc_model::Outside,
        selector: u64,
        times: u64,
    ) {
        with(|state| {
            state.uncores[package].cause(state.cpus[0].pmu.model(), unit, selector, times)
        });
    }
    /// Has a package, its cores and its memory use this many microjoules.
    pub fn use_energy(&self, package: u32, microjoules: [u64; 3]) {
        with(|state| {
            let used = state.energy_used.entry(package).or_default();
            *used = std::array::from_fn(|domain| used[domain] + microjoules[domain]);
            let size = state.shape.cpus_per_package as usize;
            let cpus =
                state.cpus.chunks_mut(size).nth(package as usize).expect("the package exists");
            cpus.iter_mut().for_each(|cpu| cpu.pmu.set_energy_used(*used));
        });
    }

    /// Whether any debug store holds this word.
    #[must_use]
    pub fn debug_store_holds(&self, word: u64) -> bool {
        with(|state| {
            let stores = state.debug_stores.0.clone();
            let mut all = stores
                .iter()
                .flat_map(|&(start, layout)| (start..start + layout.size()).step_by(8));
            all.any(|address| {
                state.debug_stores.read(address as u64, pmc_model::Ring::User) == Some(word)
            })
        })
    }
}
