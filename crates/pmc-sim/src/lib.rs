//! A deterministic kernel that runs the driver under `cargo test`.
//!
//! It calls the hooks that FreeBSD calls, behind the same gates, and panics where a kernel with
//! INVARIANTS would. At each point where the driver could be preempted, a seeded scheduler may move
//! any thread, the caller included. Time passes only when a test says so, so every count is known.
//!
//! A host thread has one machine at a time.

mod arm;
mod faults;
mod hardware;
mod image;
mod interrupts;
mod kernel;
mod page;
mod recording;
mod registers;
pub mod requests;
mod scheduler;
mod state;
mod steps;
mod thread;

use std::marker::PhantomData;
use std::rc::Rc;

pub use faults::{Access, Accesses, Fault, Footprint};
use hwpmc::arch::{arm64::Arm64, mips::Mips, x86::Amd64};
use hwpmc::class::Probe;
use hwpmc::{Allowance, Driver, IrqOff, Ring, Sizes, Sleepable};
pub use image::Segment;
pub use kernel::SimKernel;
pub use pmc_model::{Branch, Event, Model, Outside, Pmu};
pub use state::{Credentials, Tally};
use state::{INIT_PID, State, with};
#[cfg(target_arch = "x86_64")]
pub use steps::instructions;
pub use thread::Thread;

/// The shape of a machine.
#[derive(Clone, Debug)]
pub struct Shape {
    /// How many CPUs it has.
    pub cpus: u32,
    /// How many of those each package has.
    pub cpus_per_package: u32,
    /// Whether the counters outside the cores are there, on a model that has any.
    pub has_uncore: bool,
    /// Whether the kernel can run virtual machines.
    pub runs_guests: bool,
    /// Whether the interrupt controller has a line for the counters' overflows.
    pub has_overflow_interrupt: bool,
    /// Those that are halted.
    pub halted: Vec<u32>,
    /// The seed of the scheduler's choices, or `None` for a scheduler that never preempts.
    pub seed: Option<u64>,
    /// Each CPU's counters.
    pub model: Model,
    /// How many events short of wrapping they all are at boot.
    pub headroom: Option<u64>,
    /// What firmware does with a CPU's counters.
    pub firmware: Option<fn(&mut Pmu, u32)>,
    /// Whether an earlier driver has left them frozen.
    pub frozen: bool,
    /// The administrator's sizes for sampling.
    pub sizes: Sizes,
    /// The administrator's limits for each user.
    pub allowance: Allowance,
}

impl Shape {
    /// A machine with no PMU, whose scheduler never preempts.
    #[must_use]
    pub fn quiet(cpus: u32) -> Self {
        Self {
            cpus,
            cpus_per_package: cpus,
            has_uncore: false,
            runs_guests: false,
            has_overflow_interrupt: true,
            halted: Vec::new(),
            seed: None,
            model: Model::HiddenPmu,
            headroom: None,
            firmware: None,
            frozen: false,
            sizes: Sizes { log: 256 << 10, samples: 64, depth: 16 },
            allowance: Allowance { counters: 8192, bytes: 32 << 20 },
        }
    }
}

impl Default for Shape {
    fn default() -> Self {
        Self::quiet(1)
    }
}

/// A machine with the driver loaded. Dropping it unloads the driver.
pub struct Sim(PhantomData<*const ()>);

impl Sim {
    /// Starts a machine and loads the driver.
    #[must_use]
    pub fn boot(shape: &Shape) -> Self {
        let sim = Self::without_driver(shape);
        sim.load().expect("the driver loads");
        sim
    }

    /// Only starts the machine.
    #[must_use]
    pub fn without_driver(shape: &Shape) -> Self {
        state::install(State::new(shape));
        Self(PhantomData)
    }

    /// Loads the driver. If that fails, checks that it has left nothing behind.
    pub fn load(&self) -> hwpmc::Result<()> {
        match with(|state| state.shape.model) {
            Model::Beri => self.load_as::<Mips>(),
            model if Model::ARM64.contains(&model) => self.load_as::<Arm64>(),
            _ => self.load_as::<Amd64>(),
        }
    }

    /// Loads it with the architecture `A` and its classes, whatever the model is.
    pub fn load_as<A: Probe<SimKernel>>(&self) -> hwpmc::Result<()> {
        let driver = in_kernel_thread(Driver::load::<A>)
            .inspect_err(|_| with(|state| state.assert_clean()))?;
        with(|state| state.driver = Some(Rc::new(driver)));
        Ok(())
    }

    /// Starts a process as a child of init, and returns its thread.
    #[must_use]
    pub fn spawn(&self, credentials: Credentials) -> Thread {
        with(|state| state.add_process(INIT_PID, credentials))
    }

    /// Defines a software event, as a module would, and returns its code.
    pub fn define_event(&self, name: &str) -> u32 {
        with(|state| state.define_event(name))
    }

    /// Begins to unload the module that defines an event, unless a counter has that. Returns whether
    /// it has begun.
    #[must_use]
    pub fn begin_to_undefine(&self, code: u32) -> bool {
        with(|state| {
            let event = state.event(code).expect("the event is defined");
            event.is_leaving = event.users == 0;
            event.is_leaving
        })
    }

    /// Sets whether the kernel can run virtual machines, as vmm.ko does while it loads.
    pub fn set_runs_guests(&self, runs_guests: bool) {
        with(|state| state.shape.runs_guests = runs_guests);
    }

    /// Ends the load of a module.
    pub fn load_module(&self, module: Segment) {
        self.in_kernel(|driver, cx| driver.module_loaded(cx, &module.mapping()));
    }

    /// Ends its unload.
    pub fn unload_module(&self, Segment { start, length, .. }: Segment) {
        self.in_kernel(|driver, cx| driver.module_unloaded(cx, start..start + length));
    }

    /// The code of a software event.
    #[must_use]
    pub fn event(&self, name: &str) -> u32 {
        with(|state| state.event_code(name))
    }

    /// Raises an NMI on `cpu`, and returns whether the driver claimed it.
    #[must_use]
    pub fn nmi(&self, cpu: u32) -> bool {
        interrupts::raise(cpu, Ring::Kernel)
    }

    /// Sets whether the logs' writers get nothing written, as when a pipe is full.
    pub fn stall_writer(&self, stalled: bool) {
        with(|state| state.writer_is_stalled = stalled);
    }

    /// Whether a log has asked for its writer since the last call.
    #[must_use]
    pub fn take_writer_call(&self) -> bool {
        with(|state| std::mem::take(&mut state.writer_is_called))
    }

    /// The bytes that the driver has allocated and not freed.
    #[must_use]
    pub fn heap_bytes(&self) -> usize {
        with(|state| state.heap.values().map(std::alloc::Layout::size).sum())
    }

    /// Runs `work` on one CPU with interrupts off, to try a class's operations directly.
    pub fn on_cpu<R>(&self, cpu: u32, work: impl FnOnce(&Driver<SimKernel>, &IrqOff) -> R) -> R {
        scheduler::on_cpu(cpu, |irq| work(&state::driver(), irq))
    }

    /// Runs `work` where it may sleep, likewise.
    pub fn in_kernel<R>(&self, work: impl FnOnce(&Driver<SimKernel>, &mut Sleepable) -> R) -> R {
        in_kernel_thread(|cx| work(&state::driver(), cx))
    }

    /// Looks at one CPU's registers, or causes events there.
    pub fn pmu<R>(&self, cpu: u32, work: impl FnOnce(&mut Pmu) -> R) -> R {
        with(|state| work(&mut state.cpus[cpu as usize].pmu))
    }

    /// The warnings that the driver has printed.
    #[must_use]
    pub fn console(&self) -> Vec<String> {
        with(|state| state.console.clone())
    }

    /// How much the driver has asked of the kernel so far.
    #[must_use]
    pub fn tally(&self) -> Tally {
        with(|state| state.tally)
    }

    /// Suspends the machine and resumes it. It does `last_work` after the driver has been told, and
    /// then each CPU's registers go back to what they were at boot.
    pub fn suspend(&self, last_work: impl FnOnce()) {
        in_kernel_thread(|cx| state::driver().suspend(cx));
        last_work();
        with(|state| {
            state.energy_used.clear();
            state.uncores.fill(pmc_model::Uncore::RESET);
            state.cpus.iter_mut().for_each(|cpu| (cpu.pmu, cpu.tsc) = (cpu.at_boot.clone(), 0));
        });
        in_kernel_thread(|cx| state::driver().resume(cx));
    }

    /// Unloads the driver, and checks that it has left nothing behind.
    pub fn unload(&self) {
        let Some(driver) = with(|state| state.driver.clone()) else { return };
        in_kernel_thread(|cx| {
            driver.expect_unload(cx);
            driver.shut_down(cx);
            with(|state| state.driver = None);
            drop(driver);
        });
        with(|state| state.assert_clean());
        assert!(with(|state| state.uncores.iter().all(pmc_model::Uncore::is_idle)));
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.unload();
        }
    }
}

/// Runs `work` as kldload(8) would.
fn in_kernel_thread<R>(work: impl FnOnce(&mut Sleepable) -> R) -> R {
    with(|state| state.loader).in_kernel(work)
}
