//! An allocated counter.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use pmc_abi::rules::Progress;
use pmc_abi::{CounterId, Flags};

use super::info::Name;
use super::process::Process;
use super::sampling::Sampling;
use crate::classes::Config;
use crate::support::{List, Shared, SpinLock};
use crate::{CpuSet, IrqOff, Kernel};

pub(super) struct Counter<K: Kernel> {
    pub id: CounterId,
    pub event: u32,
    pub name: Name,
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
    /// For a multiplexed counter, the clock's ticks while it was started, and while it had its row.
    pub time_enabled: AtomicU64,
    pub time_running: AtomicU64,
    /// The set of its owner's started counters, in process mode or on its CPU. One word holds them,
    /// so that every CPU sees a group start or stop as one.
    pub gate: Shared<K, AtomicU64>,
    /// The set that holds this counter's place there.
    pub gate_bit: u64,
    /// Whether a process that it should cover has gone uncounted.
    pub incomplete: AtomicBool,
    pub sampling: Sampling<K>,
    pub control: SpinLock<K, Control<K>>,
}

pub(super) struct Control<K: Kernel> {
    pub progress: Progress,
    pub targets: List<K, Shared<K, Process<K>>>,
}

impl<K: Kernel> Counter<K> {
    pub fn is_started(&self) -> bool {
        self.gate.load(Ordering::Relaxed) & self.gate_bit != 0
    }

    /// Whether it is in a slot of any CPU but this one.
    pub fn is_elsewhere(&self, irq: &IrqOff, here: *const Process<K>) -> bool {
        match self.id.cpu() {
            Some(cpu) => cpu != irq.cpu(),
            None => self.control.lock(irq).targets.iter().any(|target| {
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
