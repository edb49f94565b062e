//! The machine's CPUs and classes.

use pmc_abi::{Caps, Class, CpuType, SOFT_ROWS};

use super::energy;
use crate::arch::x86_pmu;
use crate::linux::sys::host;
use crate::linux::sys::sysfs::{self, PMUS, cpu_list};
use crate::{ClassInfo, Machine, NoPmu, Result};

pub(crate) fn probe() -> Result<Machine> {
    let soft = Caps::READ | Caps::WRITE | Caps::INTERRUPT | Caps::USER | Caps::SYSTEM;
    let (x86, has_pmu) = (host::x86(), |pmu: &str| sysfs::exists(&format!("{PMUS}/{pmu}")));
    let (mut classes, why_no_pmu) =
        x86.map_or((Vec::new(), NoPmu::Architecture), |x86| x86_pmu::classes(&x86, &has_pmu));
    classes.insert(0, ClassInfo::new(Class::SOFT, soft, 64, SOFT_ROWS));
    classes.extend(energy::class());
    Ok(Machine {
        cpu_type: x86.map_or(CpuType::GENERIC, |x86| x86.id.cpu_type()).to_string(),
        cpu_count: cpu_list("present")?.last().map_or(0, |last| last + 1),
        active_cpus: cpu_list("online")?,
        classes,
        ..Machine::new(x86.map(|x86| x86.id.into()), why_no_pmu)
    })
}

/// The type and the id that a log gives for the CPU.
pub(crate) fn identity() -> (CpuType, String) {
    host::x86()
        .map_or((CpuType::GENERIC, String::new()), |x86| (x86.id.cpu_type(), x86.id.to_string()))
}
