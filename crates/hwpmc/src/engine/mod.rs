//! The engine: rows, owners and targets. It names no class.
//!
//! Locks, outermost first: the registry (sleepable, and never taken by a hot path), an owner's list
//! of counters, a counter's control, a target's attachments, the list of system
//! logs, an owner's log.

mod addenda;
mod allocate;
mod bank;
mod build_id;
mod callchain;
mod control;
mod counter;
mod cpu;
mod extras;
mod hooks;
mod info;
mod joules;
mod kinds;
mod log;
mod logging;
mod process;
mod queue;
mod quota;
mod sampling;
mod stats;
mod syscall;
mod take;
mod targets;
mod thread;
mod throttle;
mod trace;

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub use hooks::Exec;
use pmc_abi::rules::{Cpus, Refusal};
use pmc_abi::{CpuId, CpuType};
pub use stats::Statistic;

use self::counter::Counter;
use self::cpu::Cpu;
use self::logging::OpenLog;
use self::process::{Process, Processes};
use self::queue::Queue;
use self::quota::Quotas;
use self::stats::Stats;
use crate::classes::Classes;
use crate::support::{List, Mutex, PerCpu, Shared, SpinLock, active_cpus, on_cpus};
use crate::{Kernel, MAX_CPUS, Machine, Result, Signal, Sleepable};

/// What the driver's lock guards. A reference to it proves that the lock is held.
struct Registry<K: Kernel> {
    counters: List<K, Shared<K, Counter<K>>>,
    /// For each CPU, the rows that have been disabled.
    disabled: List<K, u64>,
    logs: List<K, OpenLog<K>>,
}

/// A loaded driver.
///
/// To unload it: end all system calls, call [`shut_down`](Self::shut_down), end all hook calls, and
/// drop it with interrupts on.
pub struct Driver<K: Kernel> {
    classes: Classes<K>,
    cpus: PerCpu<K, Cpu<K>>,
    processes: Processes<K>,
    registry: Mutex<K, Registry<K>>,
    quotas: Quotas<K>,
    stats: Shared<K, Stats<K>>,
    queues: PerCpu<K, Queue<K>>,
    /// The owners whose logs are told of every process, and whether there are any.
    system_logs: SpinLock<K, List<K, Shared<K, Process<K>>>>,
    has_system_logs: AtomicBool,
    /// For each CPU, the rows that were someone else's at load.
    reserved: PerCpu<K, AtomicU64>,
    cpu_id: Option<CpuId>,
}

impl<M: Machine> Driver<M> {
    /// Probes the machine and takes over its counters.
    pub fn load(cx: &mut Sleepable) -> Result<Self> {
        if M::cpu_count() > MAX_CPUS {
            return Err(Refusal::NoSuchCpu);
        }
        let disabled = List::filled(cx, M::cpu_count() as usize, |_| Ok(0))?;
        let (classes, mut numbers) = (Classes::probe(cx)?, 0..);
        let driver = Self {
            cpus: PerCpu::new(cx, |cx| {
                Cpu::new(cx, classes.site(numbers.next().unwrap_or(0)).kind())
            })?,
            classes,
            processes: Processes::new(cx)?,
            registry: Mutex::new(Registry { counters: List::new(), disabled, logs: List::new() }),
            quotas: Quotas::new(cx)?,
            stats: Stats::new(cx).and_then(|stats| Shared::new(cx, stats))?,
            queues: PerCpu::new(cx, Queue::new)?,
            system_logs: SpinLock::new(List::new()),
            has_system_logs: AtomicBool::new(false),
            reserved: PerCpu::new(cx, |_| Ok(AtomicU64::new(0)))?,
            cpu_id: M::irq_off(cx, M::x86).map(|x86| x86.id),
        };
        on_cpus::<M>(cx, &active_cpus::<M>(), &|irq| {
            let classes = driver.classes.entries().iter();
            let reserved =
                classes.fold(0, |rows, class| rows | class.ops.cpu_init(irq) << class.first_row);
            driver.reserved.get(irq).inspect(|rows| rows.store(reserved, Ordering::Relaxed));
        });
        M::enable_overflow_interrupts(cx, true);
        Ok(driver)
    }
}

impl<K: Kernel> Driver<K> {
    /// Releases every counter, sends SIGBUS to its owner, and gives the hardware back.
    pub fn shut_down(&self, cx: &mut Sleepable) {
        self.registry.with(cx, |cx, registry| {
            let next_owner = |registry: &Registry<K>| {
                let of_counter = registry.counters.last().map(|counter| &counter.owner);
                of_counter.or(registry.logs.last().map(|log| &log.owner)).cloned()
            };
            // The lock stays held, so that no owner exits while its log's thread can signal it.
            while let Some(owner) = next_owner(registry) {
                self.disown(cx, registry, &owner).into_iter().for_each(|log| log.finish(cx, false));
                K::signal(cx, owner.handle(registry), Signal::Bus);
            }
        });
        K::enable_overflow_interrupts(cx, false);
        on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| {
            K::want_ticks(irq, false);
            self.classes.entries().iter().rev().for_each(|class| class.ops.cpu_fini(irq));
        });
    }

    /// The CPU's model, if it is an x86.
    pub fn cpu_id(&self) -> Option<CpuId> {
        self.cpu_id
    }

    /// The CPU's base frequency, if a class knows it.
    pub fn base_mhz(&self) -> Option<u32> {
        self.classes.entries().iter().find_map(|class| class.ops.base_mhz())
    }

    /// The classes, for tests of their operations.
    pub fn classes(&self) -> &Classes<K> {
        &self.classes
    }

    fn cpu_type(&self) -> CpuType {
        let by_class = self.classes.entries().iter().find_map(|class| class.ops.cpu_type());
        by_class.or(self.cpu_id.map(|id| id.cpu_type())).unwrap_or(CpuType::GENERIC)
    }

    fn reserved_rows(&self, cpu: u32) -> u64 {
        self.reserved.of(cpu).map_or(0, |rows| rows.load(Ordering::Relaxed))
    }
}

fn machine_cpus<K: Kernel>() -> Cpus<impl Fn(u32) -> bool> {
    Cpus { count: K::cpu_count(), is_active: K::cpu_is_active }
}
