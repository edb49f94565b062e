//! The machine's CPUs, classes and PMUs.

use pmc_abi::arm::Core;
use pmc_abi::{Caps, Class, CpuType, SOFT_ROWS};
use pmc_events::Cpu;

use super::cores::{Cores, midr};
use super::energy;
use crate::arch::{arm_pmu, x86_pmu};
use crate::linux::sys::host;
use crate::linux::sys::sysfs::cpu_list;
use crate::{ClassInfo, Machine, NoPmu, Result};

/// The rows for the events of other PMUs than the cores'. Linux does not say what those have.
const PMU_ROWS: u32 = 16;

/// A machine, with the PMUs of its cores.
pub(crate) struct Platform {
    pub machine: Machine,
    pub(super) cores: Cores,
}

impl Platform {
    pub fn probe() -> Result<Self> {
        let (x86, active_cpus) = (host::x86(), cpu_list("online")?);
        let cores = Cores::find(x86);
        let (has_pmu, mut arm) = (!cores.kinds.is_empty(), cores.arm_models());

        let counts = Caps::READ | Caps::WRITE | Caps::USER | Caps::SYSTEM;
        let mut classes =
            vec![ClassInfo::new(Class::SOFT, counts | Caps::INTERRUPT, 64, SOFT_ROWS)];
        classes.extend(x86.iter().flat_map(|x86| x86_pmu::classes(x86, has_pmu)));
        classes.extend((!arm.is_empty()).then(arm_pmu::class));
        classes.extend(energy::class());
        // Cores that have no class of their own are counted and sampled in this one.
        let is_unknown = has_pmu && !classes.iter().any(|info| info.class.is_hardware());
        let caps = if is_unknown { counts | Caps::INTERRUPT } else { counts };
        classes.push(ClassInfo::new(Class::PMU, caps, 64, PMU_ROWS));

        if !has_pmu && x86.is_none() {
            let first = active_cpus.first().and_then(|&cpu| midr(cpu));
            arm.extend(first.map(|midr| Core { midr, pmceid: None }));
        }
        let arm = arm.first().map(|&first| Cpu::arm(first, arm.get(1).copied()));
        let why_no_pmu = match x86 {
            _ if is_unknown => NoPmu::Architecture,
            Some(x86) if x86.has_hypervisor => NoPmu::Hypervisor,
            _ => NoPmu::Kernel,
        };
        let machine = Machine {
            cpu_type: identify(x86).0.to_string(),
            cpu_count: cpu_list("present")?.last().map_or(0, |last| last + 1),
            active_cpus,
            classes,
            ..Machine::new(x86.map(|x86| x86.id.into()).or(arm), why_no_pmu)
        };
        Ok(Self { machine, cores })
    }

    /// The class that takes the cores' events when they are named as perf does, if the cores have a PMU.
    pub(super) fn core_class(&self) -> Option<Class> {
        let class = self.machine.classes.iter().map(|info| info.class).find(|it| it.is_hardware());
        (!self.cores.kinds.is_empty()).then(|| class.unwrap_or(Class::PMU))
    }
}

fn identify(x86: Option<pmc_abi::pmu::X86>) -> (CpuType, String) {
    let arm = || midr(0).map(|midr| (midr.cpu_type(), midr.to_string()));
    let x86 = x86.map(|x86| (x86.id.cpu_type(), x86.id.to_string()));
    x86.or_else(arm).unwrap_or((CpuType::GENERIC, String::new()))
}

/// The type and the id that a log gives for the CPU.
pub(crate) fn identity() -> (CpuType, String) {
    identify(host::x86())
}
