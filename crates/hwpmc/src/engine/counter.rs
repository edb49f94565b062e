//! An allocated counter.

use core::sync::atomic::{AtomicBool, AtomicU64};

use pmc_abi::rules::Progress;
use pmc_abi::{CounterId, Flags};

use super::process::Process;
use crate::classes::Config;
use crate::support::{List, Shared, SpinLock};
use crate::{CpuSet, IrqOff, Kernel};

pub(super) struct Counter<K: Kernel> {
    pub id: CounterId,
    pub event: u32,
    pub flags: Flags,
    pub owner: Shared<K, Process<K>>,
    /// Its class's place in the table.
    pub class: usize,
    pub config: Config,
    /// Whether its value is a shared register's own, rather than a sum of differences.
    pub is_raw: bool,
    /// The sum of the intervals that have been folded in.
    pub total: AtomicU64,
    pub period: AtomicU64,
    /// Whether `control.progress` is running, for CPUs that do not hold that lock.
    pub running: AtomicBool,
    /// Whether a process that it should cover has gone uncounted.
    pub incomplete: AtomicBool,
    pub control: SpinLock<K, Control<K>>,
}

pub(super) struct Control<K: Kernel> {
    pub progress: Progress,
    pub targets: List<K, Shared<K, Process<K>>>,
}

impl<K: Kernel> Counter<K> {
    /// Whether it is in a slot of any CPU but this one.
    pub fn is_elsewhere(
        &self,
        irq: &IrqOff,
        control: &Control<K>,
        here: *const Process<K>,
    ) -> bool {
        match self.id.cpu() {
            Some(cpu) => cpu != irq.cpu(),
            None => control.targets.iter().any(|target| {
                target.as_target.lock(irq).cpu_count > u32::from(core::ptr::eq(&**target, here))
            }),
        }
    }

    /// Adds each CPU on which it is in a slot.
    pub fn add_cpus(&self, irq: &IrqOff, cpus: &mut CpuSet) {
        if let Some(cpu) = self.id.cpu() {
            cpus.insert(cpu);
        }
        for target in self.control.lock(irq).targets.iter() {
            cpus.add_all(&target.as_target.lock(irq).cpus);
        }
    }
}
