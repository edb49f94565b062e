//! The events of a CPU that need not be this machine's.

use pmc_abi::Class;
use pmc_events::{Catalog, Cpu};

use crate::error::OrRefuse;
use crate::pmc::{describe, listed};
use crate::{EventInfo, Result};

/// The hardware events of any CPU. It needs no driver.
///
/// ```
/// let skylake = libpmc::CpuEvents::new("GenuineIntel-6-5E")?;
/// assert_eq!(skylake.event("llc-misses,usr")?.selector, Some(0x41412E));
/// # Ok::<(), libpmc::Error>(())
/// ```
pub struct CpuEvents {
    cpu: Cpu,
    catalog: Catalog,
}

impl CpuEvents {
    /// Takes `GenuineIntel-6-5E`, `AuthenticAMD-25-11` or `beri`. A stepping may follow.
    pub fn new(cpu_id: &str) -> Result<Self> {
        let cpu = cpu_id.parse().or_refuse()?;
        Ok(Self { cpu, catalog: Catalog::for_cpu(cpu) })
    }

    /// For the tools: not a stable API.
    #[must_use]
    #[doc(hidden)]
    pub fn cpu(&self) -> Cpu {
        self.cpu
    }

    /// The CPU's hardware classes.
    #[must_use]
    pub fn classes(&self) -> Vec<Class> {
        self.cpu.classes()
    }

    /// The events of `class`.
    #[must_use]
    pub fn events(&self, class: Class) -> Vec<EventInfo> {
        listed(&self.catalog, class).map(describe).collect()
    }

    /// The event that a specifier names.
    pub fn event(&self, specifier: &str) -> Result<EventInfo> {
        self.catalog.resolve(specifier).map(describe).or_refuse()
    }

    /// One message for each event table that has turned out to be damaged, with its file and place.
    #[must_use]
    pub fn table_problems(&self) -> Vec<String> {
        self.catalog.table_problems()
    }
}
