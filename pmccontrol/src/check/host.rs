//! This thread, and the machine that it runs on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{fs, io};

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

    fn burn(&self) -> Duration {
        let began = Instant::now();
        while began.elapsed() < Duration::from_millis(100) {}
        began.elapsed()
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

/// On Linux, the names of the kernel's PMUs.
pub fn kernel_pmus() -> BTreeSet<String> {
    let entries = fs::read_dir("/sys/bus/event_source/devices").into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

/// On Linux, one of the first CPU's attributes.
fn attribute(name: &str) -> Option<String> {
    Some(fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/{name}")).ok()?.trim().to_owned())
}

/// What the processor says of itself.
#[derive(Default)]
pub struct Processor {
    pub vendor: String,
    /// Its id and its brand.
    pub description: String,
    pub hypervisor: Option<String>,
    pub microcode: Option<String>,
    /// EAX to EDX of the CPUID leaves that describe the counters, in hex. None has a serial number.
    pub cpuid: BTreeMap<String, [String; 4]>,
}

#[cfg(target_arch = "x86_64")]
pub fn processor() -> Processor {
    let cpuid = raw_cpuid::CpuId::new();
    let vendor = cpuid.get_vendor_info().map(|it| it.as_str().to_owned()).unwrap_or_default();
    let Some(info) = cpuid.get_feature_info() else { return Processor::default() };
    let brand = cpuid.get_processor_brand_string().map(|it| it.as_str().trim().to_owned());
    let (family, model, stepping) = (info.family_id(), info.model_id(), info.stepping_id());
    // Power, the PMU, the kind of core, branch records, the PMU's extensions, and AMD's features and PMU.
    let leaves = [0x6u32, 0xA, 0x1A, 0x1C, 0x23, 0x8000_0001, 0x8000_0022].into_iter();
    let read = |leaf| raw_cpuid::native_cpuid::cpuid_count(leaf, 0);
    let registers = |leaf| {
        let raw_cpuid::CpuIdResult { eax, ebx, ecx, edx } = read(leaf);
        (format!("{leaf:#x}"), [eax, ebx, ecx, edx].map(|it| format!("{it:#x}")))
    };
    Processor {
        microcode: attribute("microcode/version"),
        cpuid: leaves.filter(|&leaf| leaf <= read(leaf & 0x8000_0000).eax).map(registers).collect(),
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
    let midr = attribute("regs/identification/midr_el1").map(|midr| format!("MIDR {midr}"));
    Processor { description: midr.unwrap_or(std::env::consts::ARCH.into()), ..Processor::default() }
}
