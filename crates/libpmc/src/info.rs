//! Descriptions of the machine, its rows and its events.

use std::fmt;

use pmc_abi::rules::Cpus;
use pmc_abi::{Caps, Class, Disposition, Mode};
use pmc_events::Cpu;

use crate::{Error, ErrorKind};

/// A machine's CPUs and classes of counters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Machine {
    /// FreeBSD's name for the kind of CPU, such as `INTEL_SKYLAKE`.
    pub cpu_type: String,
    /// One more than the highest CPU number.
    pub cpu_count: u32,
    /// The CPUs that are neither halted nor offline.
    pub active_cpus: Vec<u32>,
    /// The classes, in the order of their rows.
    pub classes: Vec<ClassInfo>,
    /// Whether the driver is FreeBSD's own, whose process-mode counts can be stale, and can miss
    /// threads and children. [`can`](Self::can) says what follows from that.
    pub is_stock: bool,
    pub(crate) abilities: Abilities,
    pub(crate) cpu: Option<Cpu>,
    /// Why there is no hardware class, if that is so.
    pub(crate) why_no_pmu: NoPmu,
}

impl Machine {
    /// One with no CPU and no class yet, whose back end has every ability.
    pub(crate) fn new(cpu: Option<Cpu>, why_no_pmu: NoPmu) -> Self {
        let (cpu_type, cpu_count, active_cpus, classes, is_stock) = Default::default();
        let abilities = Abilities::all();
        Self { cpu_type, cpu_count, active_cpus, classes, is_stock, abilities, cpu, why_no_pmu }
    }

    /// How many rows each CPU has.
    #[must_use]
    pub fn row_count(&self) -> u32 {
        self.classes.iter().map(|class| class.rows).sum()
    }

    /// Whether the back end has all of `abilities`. The CPU may still lack what a request needs.
    #[must_use]
    pub fn can(&self, abilities: Abilities) -> bool {
        self.abilities.contains(abilities)
    }

    /// Why no class is a hardware one, if that is so. For the project's tools: not a stable API.
    #[doc(hidden)]
    pub fn no_pmu(&self) -> Option<NoPmu> {
        (!self.has_pmu()).then_some(self.why_no_pmu)
    }

    pub(crate) fn class(&self, class: Class) -> Option<&ClassInfo> {
        self.classes.iter().find(|info| info.class == class)
    }

    /// The error for an event whose class it lacks.
    pub(crate) fn no_class(&self) -> Error {
        let why = self.no_pmu().map(|why| why.to_string());
        let why = why.as_deref().unwrap_or("this machine has no counter of its class");
        let classes = self.classes.iter().filter(|info| info.class != Class::PMU);
        let classes = Vec::from_iter(classes.map(|info| info.class.to_string())).join(" and ");
        Error::new(ErrorKind::Unavailable, why).with_remedy(format!(
            "it can count {classes} events, such as page-faults; `pmccontrol -L` lists them"
        ))
    }

    pub(crate) fn has_pmu(&self) -> bool {
        self.classes.iter().any(|info| info.class.is_hardware())
    }

    pub(crate) fn cpus(&self) -> Cpus<impl Fn(u32) -> bool> {
        Cpus { count: self.cpu_count, is_active: |cpu| self.active_cpus.contains(&cpu) }
    }
}

bitflags::bitflags! {
    /// What a back end can do. Linux and this project's driver have all of these, and FreeBSD's own
    /// driver has none.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Abilities: u32 {
        /// Counts every thread and child of a process, from the exec on.
        const COUNT_WHOLE_PROCESS = 1 << 0;
        /// Gives the present count of a target that is on a CPU, not that of its last context switch.
        const READ_RUNNING_TARGET = 1 << 1;
        /// Counts each thread apart, from the first time that it runs.
        const COUNT_EACH_THREAD = 1 << 2;
        /// Starts, stops and reads a [`Group`](crate::Group) in one step.
        const USE_GROUPS = 1 << 3;
        /// Samples the process that owns the counter.
        const SAMPLE_OWNER = 1 << 4;
        /// Adds the user's call chain to a sample of the kernel, on any kernel.
        const ADD_USER_CALLCHAIN = 1 << 5;
        /// Logs each sampling counter's total and how many samples it lost.
        const LOG_TOTALS = 1 << 6;
        /// Measures energy.
        const MEASURE_ENERGY = 1 << 7;
        /// Offers only hardware counters that exist, also in a virtual machine.
        const VERIFY_COUNTERS = 1 << 8;
/// Adds the top of the thread's stack to a sample.
const COPY_STACKS = 1 << 9;
/// Samples threads as they block.
const SAMPLE_WAITS = 1 << 10;
/// Takes single threads, or a [`Service`](crate::Service), as targets.
const CHOOSE_TARGETS = 1 << 11;
    }
}

/// Why a machine has no hardware class. It displays as a clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoPmu {
    /// FreeBSD's driver found no counter that works.
    Driver,
    /// Linux has no PMU for this CPU.
    Kernel,
    /// The hypervisor hides the PMU.
    Hypervisor,
    /// Linux has a PMU for the cores, and the library knows no class for it.
    Architecture,
}

impl fmt::Display for NoPmu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Driver => {
                "the driver found no hardware counter that works, as is usual in a virtual machine"
            }
            Self::Kernel => "the kernel offers no hardware counter for this CPU",
            Self::Hypervisor => {
                "this is a virtual machine, and its hypervisor passes no hardware counter through"
            }
            Self::Architecture => "this CPU's counters take only perf's names for events",
        })
    }
}

/// One class of counters.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ClassInfo {
    /// Which it is.
    pub class: Class,
    /// What it can do.
    pub caps: Caps,
    /// The bits in its hardware counters. Every count has 64.
    pub width: u32,
    /// How many rows it has.
    pub rows: u32,
}

impl ClassInfo {
    pub(crate) fn new(class: Class, caps: Caps, width: u32, rows: u32) -> Self {
        Self { class, caps, width, rows }
    }
}

/// An event.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EventInfo {
    /// Its own name.
    pub name: String,
    /// Its class.
    pub class: Class,
    /// What it counts.
    pub description: String,
    /// For an Intel or AMD event, its selector register while it counts.
    pub selector: Option<u64>,
}

/// CPUs that share a counter. It displays as in `package 0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Domain {
    /// The package with this number.
    Package(u32),
    /// Those that have the L3 cache of this CPU.
    Cache(u32),
    /// Some other part of a package, such as a die, that has this CPU.
    Part(u32),
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Package(number) => write!(f, "package {number}"),
            Self::Cache(cpu) => write!(f, "L3 cache of CPU {cpu}"),
            Self::Part(cpu) => write!(f, "domain of CPU {cpu}"),
        }
    }
}

/// A counter position, as one CPU has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// Its name, such as `SOFT3`.
    pub name: String,
    /// Its class.
    pub class: Class,
    /// Whether it may be allocated on this CPU.
    pub enabled: bool,
    /// What it is used for, on all CPUs.
    pub disposition: Disposition,
    /// One of the counters that have it.
    pub user: Option<RowUser>,
}

/// A counter that has a row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RowUser {
    /// Its owner.
    pub pid: i32,
    /// Its mode.
    pub mode: Mode,
    /// Its event's name, or its class and number if the name is not known.
    pub event: String,
    /// Its period, if it samples.
    pub period: u64,
}

/// What the driver has done since it was loaded. Each figure wraps at 2^32.
///
/// Linux has no driver, so there the calls are those that this user's programs made to the library.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// Counter interrupts, and software events that were counted.
    pub interrupts_processed: u32,
    /// Interrupts that no counter raised.
    pub interrupts_ignored: u32,
    /// Samples that found their buffer full.
    pub sampling_stalls: u32,
    /// System calls.
    pub syscalls: u32,
    /// System calls that failed.
    pub syscall_errors: u32,
    /// Requests for a log buffer.
    pub buffer_requests: u32,
    /// Those that found none.
    pub buffer_requests_failed: u32,
    /// Passes over the sample buffers.
    pub log_sweeps: u32,
}
