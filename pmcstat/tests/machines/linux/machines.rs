//! The machines, as CPUID and Linux 6.12 (for Arrow Lake-H, 6.13) describe them.

use std::fs;
use std::path::Path;

pub struct Pmu {
    pub name: &'static str,
    pub number: u32,
    /// For a kind of core, its `cpus`. For a shared unit, its `cpumask`.
    pub cpus: &'static str,
    /// Its other files, as lines of a path and its text.
    files: &'static [&'static str],
}

pub struct Machine {
    pub name: &'static str,
    pub cpus: u32,
    packages: u32,
    /// EAX of leaf 1, and the other leaves that matter. An Arm has none.
    signature: u32,
    leaves: &'static [(u32, [u32; 4])],
    pub cores: &'static [Pmu],
    others: &'static [Pmu],
}

const X86: &str = "format/event config:0-7\nformat/umask config:8-15\nformat/edge config:18\n\
    format/inv config:23\nformat/cmask config:24-31\nevents/instructions event=0xc0";
const INTEL: &str = "format/pc config:19\nformat/offcore_rsp config1:0-63\n\
    format/ldlat config1:0-15\nevents/cpu-cycles event=0x3c\ncaps/max_precise 3\ncaps/branches 32";
const P_CORE: &str =
    "events/mem-loads event=0xcd,umask=0x1,ldlat=3\nevents/slots event=0x00,umask=0x4";
const UMASK2: &str = "format/umask config:8-15,40-47";
const AMD: &str = "format/event config:0-7,32-35\nevents/cpu-cycles event=0x76\ncaps/max_precise 0";
const ARM: &str = "format/event config:0-15\nformat/long config1:0\n\
    events/cpu_cycles event=0x0011\nevents/inst_retired event=0x0008\n\
    events/br_retired event=0x0021\nevents/br_mis_pred_retired event=0x0022\n\
    events/br_mis_pred event=0x0010\n\
    events/l1d_cache event=0x0004\nevents/l1d_cache_refill event=0x0003";
const ARM_BIG: &str = "events/remote_access event=0x0031";

const fn pmu(name: &'static str, number: u32, cpus: &'static str, files: &'static [&str]) -> Pmu {
    Pmu { name, number, cpus, files }
}

const MSR: Pmu = pmu(
    "msr",
    11,
    "",
    &["format/event config:0-63\nevents/tsc event=0x00\n\
    events/aperf event=0x01\nevents/cpu_thermal_margin event=0x07\nevents/cpu_thermal_margin.snapshot 1"],
);
const POWER: &[&str] = &["format/event config:0-7\nevents/energy-pkg event=0x02\n\
    events/energy-pkg.unit Joules\nevents/energy-pkg.scale 2.3283064365386962890625e-10"];
const IMC: &[&str] = &["format/event config:0-7\nformat/umask config:8-15\n\
    events/cas_count_read event=0x05,umask=0xcf\nevents/cas_count_read.unit MiB\n\
    events/cas_count_read.scale 6.103515625e-5"];

const IS_INTEL: (u32, [u32; 4]) = (0, [0x20, 0x756E_6547, 0x6C65_746E, 0x4965_6E69]);
const IS_HYBRID: (u32, [u32; 4]) = (7, [0, 0, 0, 1 << 15]);
const ZEN: &[(u32, [u32; 4])] = &[
    (0, [0x10, 0x6874_7541, 0x444D_4163, 0x6974_6E65]),
    (0x8000_0000, [0x8000_0028, 0, 0, 0]),
    (0x8000_0001, [0, 0, 1 << 23, 0]),
    (0x8000_0022, [7, 0x4106, 0, 0]),
];

pub const RAPTOR_LAKE: Machine = Machine {
    name: "Raptor Lake",
    cpus: 24,
    packages: 1,
    signature: 0xB_0671,
    leaves: &[IS_INTEL, IS_HYBRID, (0xA, [0x0730_0605, 0, 7, 0x8603])],
    cores: &[
        pmu("cpu_core", 4, "0-15", &[X86, INTEL, P_CORE]),
        pmu("cpu_atom", 10, "16-23", &[X86, INTEL]),
    ],
    others: &[MSR, pmu("power", 12, "0", POWER)],
};
/// The same with its efficiency cores turned off in the firmware.
pub const P_CORES_ONLY: Machine = Machine {
    name: "Raptor Lake without E-cores",
    cpus: 16,
    cores: &[pmu("cpu_core", 4, "0-15", &[X86, INTEL, P_CORE])],
    ..RAPTOR_LAKE
};
pub const ARROW_LAKE: Machine = Machine {
    name: "Arrow Lake",
    cpus: 16,
    signature: 0xC_0652,
    leaves: &[IS_INTEL, IS_HYBRID, (0xA, [0x0D30_0806, 0x280, 7, 0x8603])],
    cores: &[
        pmu("cpu_core", 4, "0-5", &[X86, INTEL, P_CORE, UMASK2]),
        pmu("cpu_atom", 10, "6-13", &[X86, INTEL, UMASK2]),
        pmu("cpu_lowpower", 13, "14-15", &[X86, INTEL]),
    ],
    ..RAPTOR_LAKE
};
pub const SAPPHIRE_RAPIDS: Machine = Machine {
    name: "Sapphire Rapids",
    cpus: 32,
    packages: 2,
    signature: 0x8_06F8,
    leaves: &[IS_INTEL, (0xA, [0x0830_0805, 0, 0xF, 0x8604])],
    cores: &[pmu("cpu", 4, "", &[X86, INTEL, P_CORE])],
    others: &[
        MSR,
        pmu("power", 12, "0,16", POWER),
        pmu("uncore_imc_0", 20, "0,16", IMC),
        pmu("uncore_imc_1", 21, "0,16", IMC),
    ],
};
pub const ZEN_4: Machine = Machine {
    name: "Zen 4",
    cpus: 16,
    packages: 1,
    signature: 0xA6_0F12,
    leaves: ZEN,
    cores: &[pmu("cpu", 4, "", &[X86, AMD])],
    others: &[MSR, pmu("power", 12, "0", POWER)],
};
pub const ZEN_5: Machine = Machine {
    name: "Zen 5",
    cpus: 512,
    packages: 2,
    signature: 0xB0_0F21,
    others: &[MSR, pmu("power", 12, "0,256", POWER)],
    ..ZEN_4
};
/// A Cascade Lake whose hypervisor offers two fixed counters, and no event of the last-level cache.
pub const VIRTUAL: Machine = Machine {
    name: "a virtual machine",
    cpus: 2,
    signature: 0x5_0657,
    leaves: &[IS_INTEL, (1, [0x5_0657, 0, 1 << 31, 0]), (0xA, [0x0730_0402, 0x18, 0, 0x602])],
    cores: &[pmu("cpu", 4, "", &[X86, INTEL])],
    others: &[MSR],
    ..ZEN_4
};
pub const NEOVERSE: Machine = Machine {
    name: "Neoverse N1",
    cpus: 16,
    packages: 1,
    signature: 0,
    leaves: &[],
    cores: &[pmu("armv8_pmuv3_0", 8, "0-15", &[ARM, ARM_BIG, "cpu/midr 0x00000000413fd0c1"])],
    others: &[],
};
/// An RK3588, whose little cores come first.
pub const BIG_LITTLE: Machine = Machine {
    name: "Cortex-A76 and A55",
    cpus: 8,
    cores: &[
        pmu(
            "armv8_cortex_a76",
            9,
            "4-7",
            &[ARM, ARM_BIG, "cpu/midr 0x00000000414fd0b0\ncpu/cpu_capacity 1024"],
        ),
        pmu(
            "armv8_cortex_a55",
            8,
            "0-3",
            &[ARM, "cpu/midr 0x00000000412fd050\ncpu/cpu_capacity 414"],
        ),
    ],
    ..NEOVERSE
};

pub const ALL: [&Machine; 9] = [
    &RAPTOR_LAKE,
    &P_CORES_ONLY,
    &ARROW_LAKE,
    &SAPPHIRE_RAPIDS,
    &ZEN_4,
    &ZEN_5,
    &VIRTUAL,
    &NEOVERSE,
    &BIG_LITTLE,
];

impl Machine {
    pub fn cpuid(&self, leaf: u32) -> Option<[u32; 4]> {
        let listed = self.leaves.iter().find(|(its, _)| *its == leaf).map(|(_, words)| *words);
        let other = [if leaf == 1 { self.signature } else { 0 }, 0, 0, 0];
        (!self.leaves.is_empty()).then(|| listed.unwrap_or(other))
    }

    pub fn cpus_of(&self, kind: &Pmu) -> std::ops::Range<u32> {
        let range =
            |(first, last): (&str, &str)| first.parse().unwrap()..last.parse::<u32>().unwrap() + 1;
        kind.cpus.split_once('-').map_or(0..self.cpus, range)
    }

    pub fn write_sysfs(&self, root: &Path) {
        let write = |path: String, text: &str| {
            fs::create_dir_all(root.join(&path).parent().unwrap()).unwrap();
            fs::write(root.join(path), format!("{text}\n")).unwrap();
        };
        let of_cpu = |cpu: u32, file: &str| format!("sys/devices/system/cpu/cpu{cpu}/{file}");
        for list in ["present", "online"] {
            write(format!("sys/devices/system/cpu/{list}"), &format!("0-{}", self.cpus - 1));
        }
        let size = self.cpus / self.packages;
        for (cpu, first) in (0..self.cpus).map(|cpu| (cpu, cpu - cpu % size)) {
            write(of_cpu(cpu, "topology/physical_package_id"), &(cpu / size).to_string());
            write(
                of_cpu(cpu, "topology/package_cpus_list"),
                &format!("{first}-{}", first + size - 1),
            );
        }
        write("proc/sys/kernel/nmi_watchdog".into(), "1");
        for (pmus, list) in [(self.cores, "cpus"), (self.others, "cpumask")] {
            for pmu in pmus {
                let of_pmu =
                    |file: &str| format!("sys/bus/event_source/devices/{}/{file}", pmu.name);
                write(of_pmu("type"), &pmu.number.to_string());
                if !pmu.cpus.is_empty() {
                    write(of_pmu(list), pmu.cpus);
                }
                let lines = pmu.files.iter().flat_map(|files| files.lines());
                for (path, text) in lines.map(|line| line.split_once(' ').unwrap()) {
                    match path.replace("midr", "regs/identification/midr_el1").strip_prefix("cpu/")
                    {
                        Some(file) => {
                            self.cpus_of(pmu).for_each(|cpu| write(of_cpu(cpu, file), text))
                        }
                        None => write(of_pmu(path), text),
                    }
                }
            }
        }
    }
}
