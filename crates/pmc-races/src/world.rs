//! The machine's state in one execution. Loom does not see it, so it orders nothing.

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;

use hwpmc::Driver;
use loom::sync::{Mutex, MutexGuard};
use pmc_abi::ThreadPage;
use pmc_model::{Model, Pmu};

use crate::kernel::Checked;
use crate::{Cpu, Thread};

pub const CPUS: u32 = 3;

std::thread_local! {
    static WORLD: RefCell<Option<ManuallyDrop<World>>> = const { RefCell::new(None) };
    pub static EXECUTIONS: Cell<usize> = const { Cell::new(0) };
    pub static WAS_INTERRUPTED: Cell<bool> = const { Cell::new(false) };
}

/// A mutex of loom's whose holder need not keep a guard.
#[derive(Default)]
pub struct Lock {
    guard: Cell<Option<MutexGuard<'static, ()>>>,
    mutex: Mutex<()>,
}

impl Lock {
    pub fn take(&self) {
        // SAFETY: a lock stays put in its `Rc`, and drops the guard before the mutex.
        let mutex = unsafe { &*std::ptr::from_ref(&self.mutex) };
        self.guard.set(Some(mutex.lock().expect("a panic ends the check")));
    }

    pub fn give(&self) {
        drop(self.guard.take());
    }
}

pub struct CpuState {
    pub lock: Rc<Lock>,
    pub pmu: Pmu,
    pub thread: Option<Thread>,
    pub allows_rdpmc: bool,
}

/// What comes to `cpu` after so many more `steps` there.
pub struct Interrupt {
    pub cpu: Cpu,
    pub steps: u32,
    pub work: Box<dyn FnOnce()>,
}

#[derive(Default)]
pub struct World {
    /// Its memory goes with the heap.
    pub driver: Option<Rc<ManuallyDrop<Driver<Checked>>>>,
    pub cpus: Vec<CpuState>,
    pub drivers_lock: Rc<Lock>,
    /// Every allocation. None is used again, so that any use of a freed one shows.
    pub heap: Vec<(NonNull<u8>, Layout)>,
    pub freed: Vec<Range<usize>>,
    pub pages: Vec<std::sync::Arc<ThreadPage>>,
    pub log: Vec<u8>,
    pub interrupt: Option<Interrupt>,
}

impl World {
    pub fn install(model: Model) {
        let cpu = |cpu| CpuState {
            lock: Rc::default(),
            pmu: Pmu::new(model, cpu),
            thread: None,
            allows_rdpmc: false,
        };
        let world = Self { cpus: (0..CPUS).map(cpu).collect(), ..Self::default() };
        // One that a panic has left behind must not be dropped outside its execution.
        WORLD.set(Some(ManuallyDrop::new(world)));
        EXECUTIONS.set(EXECUTIONS.get() + 1);
    }

    pub fn remove() {
        let world = ManuallyDrop::into_inner(WORLD.take().expect("there is a machine"));
        for &(memory, layout) in &world.heap {
            // SAFETY: `alloc` got it from the host with this layout, and the driver has ended.
            unsafe { std::alloc::dealloc(memory.as_ptr(), layout) };
        }
    }

    pub fn cpu(&mut self, cpu: u32) -> &mut CpuState {
        &mut self.cpus[cpu as usize]
    }
}

/// `work` must take no step, and no lock.
pub fn with<R>(work: impl FnOnce(&mut World) -> R) -> R {
    WORLD.with_borrow_mut(|world| work(world.as_mut().expect("there is a machine")))
}

pub fn driver() -> Rc<ManuallyDrop<Driver<Checked>>> {
    with(|world| world.driver.clone().expect("the driver is loaded"))
}
