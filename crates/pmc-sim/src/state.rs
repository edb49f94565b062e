//! Everything that the simulated kernel knows.

use std::alloc::Layout;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use hwpmc::{Driver, Pid, Signal};
use pmc_abi::{EVENT_SOFT_FIRST, ThreadPage};
use pmc_model::{Model, Pmu, Uncore};

use crate::faults::Faults;
use crate::hardware::DebugStores;
use crate::image::{Segment, Stacks};
use crate::recording::LogFile;
use crate::{Shape, SimKernel, Thread};

/// The first process, and every orphan's parent. It has no thread.
pub(crate) const INIT_PID: Pid = 1;

/// Who a process is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Credentials {
    /// Its user. Root is 0.
    pub uid: u32,
    /// Whether it is in the jail.
    pub jailed: bool,
    /// Whether it has gained privilege by exec.
    pub set_id: bool,
}

impl Credentials {
    /// The superuser, outside the jail.
    pub const ROOT: Self = Self::user(0);

    /// An ordinary process of this user's.
    #[must_use]
    pub const fn user(uid: u32) -> Self {
        Self { uid, jailed: false, set_id: false }
    }
}

/// The driver's use of the kernel's costly services.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Allocations.
    pub allocations: u64,
    /// Acquisitions of the global lock.
    pub locks: u64,
    /// CPUs that a cross-call reached.
    pub cross_calls: u64,
    /// Reads of a counter or an MSR.
    pub register_reads: u64,
    /// Writes of an MSR or of CR4.
    pub register_writes: u64,
}

#[derive(Default)]
pub(crate) struct Process {
    /// What the driver holds pointers to. It outlives the process, so that a late use can be
    /// caught.
    pub handle: Box<Pid>,
    pub parent: Option<Pid>,
    pub credentials: Credentials,
    /// The number of its jail, or 0.
    pub jail: u32,
    pub alive: bool,
    pub holds: u32,
    /// `P_HWPMC`.
    pub watched: bool,
    pub signals: Vec<Signal>,
    /// Its program, and then its libraries.
    pub segments: Vec<Segment>,
}

impl Process {
    fn new(pid: Pid, parent: Option<Pid>, credentials: Credentials) -> Self {
        let (handle, segments) = (Box::new(pid), vec![Segment::FIRST_PROGRAM]);
        Self { handle, parent, credentials, alive: true, segments, ..Self::default() }
    }
}

#[derive(Default)]
pub(crate) struct ThreadState {
    pub pid: Pid,
    /// False until the fork that makes it has ended.
    pub runnable: bool,
    pub has_run: bool,
    /// `td_pmcpend`.
    pub wants_return_hook: bool,
    /// The CPU that it is bound to.
    pub pinned: Option<u32>,
    /// Whether it keeps its CPU for good.
    pub hogs: bool,
    pub stacks: Stacks,
    pub name: &'static str,
    /// Whether it is leaving its CPU in order to wait.
    pub is_blocking: bool,
}

pub(crate) struct Cpu {
    pub active: bool,
    pub thread: Option<Thread>,
    pub tsc: u64,
    /// `pmc_sampled`.
    pub wants_ticks: bool,
    /// `CR4.PCE`.
    pub allows_rdpmc: bool,
    pub pmu: Pmu,
    /// How many more accesses to its registers a late NMI waits for.
    pub accesses_until_nmi: Option<u32>,
    /// The registers before the driver was loaded.
    pub at_boot: Pmu,
}

#[derive(Default)]
pub(crate) struct SoftEvent {
    pub name: String,
    /// `ps_running`.
    pub users: u32,
    /// Whether the driver keeps its module's unload from beginning.
    pub is_held: bool,
    /// Whether that unload has begun.
    pub is_leaving: bool,
}

#[derive(Default)]
pub(crate) struct State {
    pub shape: Shape,
    pub driver: Option<Rc<Driver<SimKernel>>>,
    pub cpus: Vec<Cpu>,
    pub processes: BTreeMap<Pid, Process>,
    pub threads: BTreeMap<Thread, ThreadState>,
    next_thread: u32,
    pub loader: Thread,
    pub events: Vec<SoftEvent>,
    pub random: Option<fastrand::Rng>,

    /// The CPU whose code is executing.
    pub here: u32,
    pub interrupts_off: bool,
    pub locked: bool,
    /// The address and length of all the memory that the calling program has.
    pub user_memory: (usize, usize),

    pub logs: Vec<NonNull<LogFile>>,
    pub writer_is_stalled: bool,
    pub writer_is_called: bool,
    pub watches_all_execs: bool,
    /// The last time stamp that the driver was given.
    pub timestamp: u64,

    pub heap: HashMap<usize, Layout>,
    pub debug_stores: DebugStores,
    /// The microjoules of each package that has used any.
    pub energy_used: BTreeMap<u32, [u64; 3]>,
    /// Each package's shared registers, or none.
    pub uncores: Vec<Uncore>,
    pub wired_pages: usize,
    pub mapped_pages: HashMap<u64, Arc<ThreadPage>>,
    pub faults: Faults,
    pub tally: Tally,
    pub console: Vec<String>,
}

thread_local! {
    // A test that fails leaves the driver loaded, and dropping it then would need this very state.
    static STATE: RefCell<Option<ManuallyDrop<State>>> = const { RefCell::new(None) };
}

pub(crate) fn install(state: State) {
    let earlier = STATE.replace(Some(ManuallyDrop::new(state)));
    drop(earlier.filter(|earlier| earlier.driver.is_none()).map(ManuallyDrop::into_inner));
}

/// Borrows the state. `work` must not call the driver.
pub(crate) fn with<R>(work: impl FnOnce(&mut State) -> R) -> R {
    crate::steps::unmeasured(|| {
        STATE.with_borrow_mut(|state| {
            work(state.as_mut().expect("this thread has booted a machine"))
        })
    })
}

pub(crate) fn driver() -> Rc<Driver<SimKernel>> {
    with(|state| state.driver.clone()).expect("the driver is loaded")
}

impl State {
    pub fn new(shape: &Shape) -> Self {
        // The TSCs disagree, so a difference across two CPUs is plainly wrong.
        let cpu = |cpu| {
            let mut pmu = Pmu::new(shape.model, cpu);
            pmu.set_package(cpu / shape.cpus_per_package);
            shape.headroom.inspect(|&headroom| pmu.set_counters_near_wrap(headroom));
            shape.firmware.inspect(|firmware| firmware(&mut pmu, cpu));
            let at_boot = pmu.clone();
            if shape.frozen {
                pmu.leave_frozen();
            }
            Cpu {
                active: !shape.halted.contains(&cpu),
                thread: None,
                tsc: u64::from(cpu + 1) << 40,
                wants_ticks: false,
                allows_rdpmc: false,
                pmu,
                accesses_until_nmi: None,
                at_boot,
            }
        };
        let mut state = Self {
            shape: shape.clone(),
            cpus: (0..shape.cpus).map(cpu).collect(),
            processes: [(INIT_PID, Process::new(INIT_PID, None, Credentials::ROOT))].into(),
            random: shape.seed.map(fastrand::Rng::with_seed),
            uncores: vec![
                Uncore::RESET;
                usize::from(shape.has_uncore)
                    * shape.cpus.div_ceil(shape.cpus_per_package) as usize
            ],
            ..Self::default()
        };
        state.loader = state.add_process(INIT_PID, Credentials::ROOT);
        for name in
            ["CLOCK.PROF", "LOCK.FAILED", "PAGE_FAULT.ALL", "PAGE_FAULT.READ", "PAGE_FAULT.WRITE"]
        {
            state.define_event(name);
        }
        state
    }

    pub fn add_process(&mut self, parent: Pid, credentials: Credentials) -> Thread {
        let pid = self.processes.last_key_value().map_or(0, |(last, _)| last + 37).max(100);
        let segments = self.process(parent).segments.clone();
        let process = Process { segments, ..Process::new(pid, Some(parent), credentials) };
        self.processes.insert(pid, process);
        self.add_thread(pid)
    }

    pub fn add_thread(&mut self, pid: Pid) -> Thread {
        self.next_thread += 1;
        let wants_return_hook = self.process(pid).watched;
        let thread =
            ThreadState { pid, runnable: true, wants_return_hook, ..ThreadState::default() };
        self.threads.insert(Thread(self.next_thread), thread);
        Thread(self.next_thread)
    }

    pub fn process(&mut self, pid: Pid) -> &mut Process {
        self.processes
            .get_mut(&pid)
            .filter(|process| process.alive)
            .expect("the process has not exited")
    }

    pub fn thread(&mut self, thread: Thread) -> &mut ThreadState {
        self.threads.get_mut(&thread).expect("the thread has not exited")
    }

    /// The thread whose code is executing, unless this CPU is idle.
    pub fn current(&self) -> Option<Thread> {
        self.cpus[self.here as usize].thread
    }

    pub fn caller(&mut self) -> &mut Process {
        let pid = self.thread(self.current().expect("a thread is calling")).pid;
        self.process(pid)
    }

    pub fn set_watched(&mut self, pid: Pid, watched: bool) {
        self.process(pid).watched = watched;
        let threads = self.threads.values_mut().filter(|thread| thread.pid == pid);
        threads.for_each(|thread| thread.wants_return_hook = watched);
    }

    pub fn define_event(&mut self, name: &str) -> u32 {
        self.events.push(SoftEvent { name: name.to_owned(), ..SoftEvent::default() });
        self.event_code(name)
    }

    pub fn event_code(&self, name: &str) -> u32 {
        EVENT_SOFT_FIRST
            + self.events.iter().position(|event| event.name == name).expect(name) as u32
    }

    pub fn event(&mut self, code: u32) -> Option<&mut SoftEvent> {
        self.events.get_mut(code.checked_sub(EVENT_SOFT_FIRST)? as usize)
    }

    pub fn assert_clean(&self) {
        assert_eq!(self.wired_pages, 0, "pages leaked");
        assert!(self.heap.is_empty(), "{} allocations leaked", self.heap.len());
        assert!(self.debug_stores.is_empty(), "a debug store leaked");
        assert!(self.logs.is_empty(), "a log is still open");
        assert!(!self.watches_all_execs, "every exec still calls the hook");
        for (pid, process) in &self.processes {
            assert!(
                !process.watched && process.holds == 0,
                "process {pid} is still watched or held"
            );
        }
        for cpu in self.cpus.iter().filter(|cpu| cpu.active) {
            assert!(!cpu.allows_rdpmc, "a CPU still allows RDPMC");
            assert!(!cpu.wants_ticks, "a CPU still calls the tick hook");
            assert!(cpu.pmu.interrupt_masked(), "a CPU's counters can still raise NMIs");
            assert_eq!(cpu.pmu.control_state(), cpu.at_boot.control_state());
            // Firmware's counters and BERI's have gone on counting.
            if self.shape.firmware.is_none() && self.shape.model != Model::Beri {
                assert_eq!(cpu.pmu.counter_values(), cpu.at_boot.counter_values());
            }
        }
        for event in &self.events {
            assert_eq!(event.users, 0, "{} is still in use", event.name);
        }
    }
}
