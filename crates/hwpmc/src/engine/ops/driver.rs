//! The driver's state as a whole.

use core::sync::atomic::AtomicBool;

use pmc_abi::rules::Cpus;

use crate::Kernel;
use crate::arch::Identity;
use crate::engine::cpu::Runtime;
use crate::engine::state::{Process, Registry};
use crate::support::{List, Mutex, Shared, SpinLock};

/// A loaded driver.
///
/// To unload it: call [`expect_unload`](Self::expect_unload), end all system calls, call
/// [`shut_down`](Self::shut_down), end all hook calls, and drop it with interrupts on.
pub struct Driver<K: Kernel> {
    pub(crate) runtime: Runtime<K>,
    pub(crate) registry: Mutex<K, Registry<K>>,
    /// The owners whose logs are told of every process, and whether there are any.
    pub(crate) system_logs: SpinLock<K, List<K, Shared<K, Process<K>>>>,
    pub(crate) has_system_logs: AtomicBool,
    /// The CPU's model.
    pub identity: Identity,
}

pub(crate) fn machine_cpus<K: Kernel>() -> Cpus<impl Fn(u32) -> bool> {
    Cpus { count: K::cpu_count(), is_active: K::cpu_is_active }
}
