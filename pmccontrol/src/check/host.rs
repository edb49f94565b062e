//! This thread, and the machine that it runs on.

use std::io;
use std::time::Duration;

use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{UsageWho, getrusage};
use nix::unistd::Pid;

use super::probes::Work;
use super::{Subject, work};

pub struct Host;

impl Subject for Host {
    fn pin(&self, cpu: u32) -> bool {
        let mut cpus = CpuSet::new();
        cpus.set(cpu as usize).and_then(|()| sched_setaffinity(Pid::from_raw(0), &cpus)).is_ok()
    }

    fn run(&self, work: Work, rounds: u64) -> io::Result<u64> {
        match work {
            Work::Faults => work::touch(rounds),
            Work::Ticks => work::spin(rounds),
            Work::Loop => work::go_round(rounds),
        }
    }

    fn switches(&self) -> u64 {
        getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| {
            (usage.voluntary_context_switches() + usage.involuntary_context_switches()) as u64
        })
    }

    fn nap(&self) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// What CPUID says. On another architecture it is all empty.
#[derive(Default)]
pub struct Processor {
    pub vendor: String,
    /// Its id and its brand.
    pub description: String,
    pub hypervisor: Option<String>,
}

#[cfg(target_arch = "x86_64")]
pub fn processor() -> Processor {
    let cpuid = raw_cpuid::CpuId::new();
    let vendor = cpuid.get_vendor_info().map(|it| it.as_str().to_owned()).unwrap_or_default();
    let Some(info) = cpuid.get_feature_info() else { return Processor::default() };
    let brand = cpuid.get_processor_brand_string().map(|it| it.as_str().trim().to_owned());
    let (family, model, stepping) = (info.family_id(), info.model_id(), info.stepping_id());
    Processor {
        description: format!(
            "{vendor}-{family}-{model:02X}-{stepping:X}, {}",
            brand.unwrap_or_default()
        ),
        hypervisor: cpuid.get_hypervisor_info().map(|it| format!("{:?}", it.identify())),
        vendor,
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn processor() -> Processor {
    Processor::default()
}
