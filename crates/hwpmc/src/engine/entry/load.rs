//! Loading and unloading the driver, and suspending and resuming it.

use core::sync::atomic::AtomicBool;

use pmc_abi::rules::Refusal;

use crate::arch::Identity;
use crate::class::{ClassInfo, Classes, Probe};
use crate::engine::cpu::{Cpu, Runtime};
use crate::engine::ops::Driver;
use crate::engine::quota::Quotas;
use crate::engine::sample::Queue;
use crate::engine::state::{Processes, Registry};
use crate::engine::stats::Stats;
use crate::support::{List, Mutex, PerCpu, Shared, SpinLock, active_cpus, on_cpus};
use crate::{CpuSet, Kernel, MAX_CPUS, Result, Signal, Sleepable};

impl<K: Kernel> Driver<K> {
    /// Probes a machine of the architecture `A`, and takes over its counters.
    pub fn load<A: Probe<K>>(cx: &mut Sleepable) -> Result<Self> {
        if K::cpu_count() > MAX_CPUS {
            return Err(Refusal::NoSuchCpu);
        }
        let (classes, mut numbers) = (Classes::probe::<A>(cx)?, 0..);
        let mut runtime = Runtime {
            cpus: PerCpu::new(cx, |cx| {
                Cpu::new(cx, classes.site(numbers.next().unwrap_or(0)).kind())
            })?,
            classes,
            queues: PerCpu::new(cx, |cx| Queue::new(cx, A::walk))?,
            has_nmi: A::HAS_NMI,
            processes: Processes::new(cx)?,
            stats: Stats::new(cx).and_then(|stats| Shared::new(cx, stats))?,
        };
        let (counters, logs, quotas) = (List::new(), List::new(), Quotas::new(cx)?);
        let registry = Registry { counters, logs, quotas, is_unloading: false };
        on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| runtime.take_hardware(irq));
        if !K::enable_overflow_interrupts(cx, true) {
            runtime.classes.forbid_sampling(cx);
        }
        // Cores can differ, and FreeBSD names a machine after its first.
        let identity = SpinLock::<K, _>::new(Identity::default());
        let first = CpuSet::only(active_cpus::<K>().iter().next().unwrap_or(0));
        on_cpus::<K>(cx, &first, &|irq| *identity.lock(irq) = A::identity(irq));
        Ok(Self {
            runtime,
            registry: Mutex::new(registry),
            system_logs: SpinLock::new(List::new()),
            has_system_logs: AtomicBool::new(false),
            identity: identity.with(cx, |identity| *identity),
        })
    }

    /// Has each log that ends from now on closed, since its owner will have no call to do that with.
    pub fn expect_unload(&self, cx: &mut Sleepable) {
        self.registry.with(cx, |_, registry| registry.is_unloading = true);
    }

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
            for process in self.runtime.processes.all(registry) {
                self.end_late_reads(cx, registry, &process);
            }
        });
        K::enable_overflow_interrupts(cx, false);
        on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| {
            self.runtime.give_back_hardware(irq);
            K::want_ticks(irq, false);
        });
    }

    /// Pauses every counter, before the CPUs lose power. This takes no lock, because the kernel has
    /// frozen the other threads.
    pub fn suspend(&self, cx: &mut Sleepable) {
        on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| self.runtime.give_back_hardware(irq));
    }

    /// Lets the counters go on from their counts.
    pub fn resume(&self, cx: &mut Sleepable) {
        on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| {
            K::unmask_overflow_interrupt(irq);
            self.runtime.take_hardware(irq);
        });
    }

    /// Describes each class that the machine has.
    pub fn class_infos(&self) -> impl Iterator<Item = &ClassInfo> {
        self.runtime.classes.entries().iter().map(|class| &class.info)
    }

    /// The CPU's base frequency, if a class knows it.
    pub fn base_mhz(&self) -> Option<u32> {
        self.runtime.classes.entries().iter().find_map(|class| class.ops.base_mhz())
    }

    /// The classes, for tests of their operations.
    pub fn classes(&self) -> &Classes<K> {
        &self.runtime.classes
    }
}
