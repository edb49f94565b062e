//! What each model says of itself through CPUID.
//!
//! Signatures, leaf limits and the PMU leaves are those of real parts. Of the feature flags, only
//! those that bear on counting are set, and a leaf in range that is not modelled is zero.

use crate::Model;

/// EAX, EBX, ECX and EDX.
type Leaf = [u32; 4];

const EXTENDED: u32 = 0x8000_0000;

/// Leaf 1, EDX: the TSC, RDMSR and WRMSR, and the local APIC.
const TSC_MSR_APIC: u32 = 1 << 4 | 1 << 5 | 1 << 9;
/// Leaf 1, ECX: the capabilities MSR exists.
const PDCM: u32 = 1 << 15;
/// Leaf 1, ECX.
const HYPERVISOR: u32 = 1 << 31;
/// Leaf `0x80000001`, EDX.
const LONG_MODE: u32 = 1 << 29;
/// Leaf `0x80000001`, ECX: AMD's six counter pairs exist.
const CORE_COUNTER_EXTENSION: u32 = 1 << 23;

/// The answer to CPUID on `cpu`, if the model has that instruction.
pub(crate) fn query(model: Model, cpu: u32, leaf: u32, subleaf: u32) -> Option<Leaf> {
    let part = match model {
        Model::Beri => return None,
        Model::Core2 => Part::Intel(CORE2),
        Model::Nehalem => Part::Intel(NEHALEM),
        Model::Skylake => Part::Intel(SKYLAKE),
        Model::SkylakeNoHt => Part::Intel(Intel { pmu: [0x0730_0804, 0, 0, 0x603], ..SKYLAKE }),
        Model::IceLake => Part::Intel(ICE_LAKE),
        Model::HiddenPmu => Part::Intel(Intel { features: HYPERVISOR, pmu: [0; 4], ..SKYLAKE }),
        Model::FaultingPmu | Model::FakeIntelPmu => {
            Part::Intel(Intel { features: PDCM | HYPERVISOR, ..SKYLAKE })
        }
        Model::Zen => Part::Amd(ZEN3),
        Model::Zen4 => Part::Amd(ZEN4),
        Model::AmdLegacy => Part::Amd(FAMILY_10),
        Model::FakeAmdPmu => Part::Amd(QEMU64),
        Model::FrozenAmdPmu => Part::Amd(Amd { features: HYPERVISOR, ..ZEN3 }),
    };
    Some(match part {
        Part::Intel(part) => part.query(cpu, leaf, subleaf),
        Part::Amd(part) => part.query(cpu, leaf),
    })
}

enum Part {
    Intel(Intel),
    Amd(Amd),
}

struct Intel {
    signature: u32,
    last_basic: u32,
    /// Leaf 1, ECX.
    features: u32,
    /// Leaf 0xA.
    pmu: Leaf,
}

const CORE2: Intel =
    Intel { signature: 0x1_0676, last_basic: 0xA, features: PDCM, pmu: [0x0728_0202, 0, 0, 0x503] };
/// EBX disowns two architectural events: reference cycles and branch misses.
const NEHALEM: Intel =
    Intel { signature: 0x1_06A5, last_basic: 0xB, pmu: [0x0730_0403, 0x44, 0, 0x603], ..CORE2 };
const SKYLAKE: Intel =
    Intel { signature: 0x5_06E3, last_basic: 0x16, pmu: [0x0730_0404, 0, 0, 0x603], ..CORE2 };
/// EDX bit 15 deprecates any-thread counting.
const ICE_LAKE: Intel =
    Intel { signature: 0x6_06A6, last_basic: 0x1B, pmu: [0x0830_0805, 0, 0xF, 0x8604], ..CORE2 };

impl Intel {
    const LAST_EXTENDED: u32 = 0x8000_0008;

    /// A leaf out of range repeats the last basic one, so each part's last is modelled too: it is
    /// what a driver gets if it does not check the limit.
    fn query(&self, cpu: u32, leaf: u32, subleaf: u32) -> Leaf {
        let in_range = leaf <= self.last_basic || (EXTENDED..=Self::LAST_EXTENDED).contains(&leaf);
        let leaf = if in_range { leaf } else { self.last_basic };
        match (leaf, subleaf) {
            (0, _) => vendor(self.last_basic, [b"Genu", b"ineI", b"ntel"]),
            (1, _) => [self.signature, cpu << 24, self.features, TSC_MSR_APIC],
            (0xA, _) => self.pmu,
            (EXTENDED, _) => [Self::LAST_EXTENDED, 0, 0, 0],
            (0x8000_0001, _) => [0, 0, 0, LONG_MODE],
            _ if leaf != self.last_basic => [0; 4],
            // Topology: two threads in each of four cores.
            (0xB, 0) => [1, 2, 0x100, cpu],
            (0xB, 1) => [4, 8, 0x201, cpu],
            (0xB, _) => [0, 0, subleaf & 0xFF, cpu],
            // The base, highest and bus frequencies in MHz.
            (0x16, _) => [4000, 4200, 100, 0],
            // The targets of PCONFIG.
            (0x1B, 0) => [1, 1, 0, 0],
            _ => [0; 4],
        }
    }
}

struct Amd {
    signature: u32,
    last_basic: u32,
    last_extended: u32,
    /// Leaf 1, ECX.
    features: u32,
    /// Leaf `0x80000001`, ECX.
    extended_features: u32,
    /// Leaf `0x80000022`.
    pmu: Leaf,
}

const FAMILY_10: Amd = Amd {
    signature: 0x10_0F42,
    last_basic: 5,
    last_extended: 0x8000_001B,
    features: 0,
    extended_features: 0,
    pmu: [0; 4],
};
const ZEN3: Amd = Amd {
    signature: 0xA0_0F11,
    last_basic: 0x10,
    last_extended: 0x8000_0023,
    extended_features: CORE_COUNTER_EXTENSION,
    ..FAMILY_10
};
/// The number of core counters is EBX bits 3:0. The other fields describe other units.
const ZEN4: Amd =
    Amd { signature: 0xA1_0F11, last_extended: 0x8000_0028, pmu: [7, 0x30_4106, 0xFFF, 0], ..ZEN3 };
const QEMU64: Amd = Amd {
    signature: 0x6_0FB1,
    last_basic: 0xD,
    last_extended: 0x8000_000A,
    features: HYPERVISOR,
    ..FAMILY_10
};

impl Amd {
    /// A leaf out of range is zero.
    fn query(&self, cpu: u32, leaf: u32) -> Leaf {
        const NAME: [&[u8; 4]; 3] = [b"Auth", b"enti", b"cAMD"];
        match leaf {
            0 => vendor(self.last_basic, NAME),
            1 => [self.signature, cpu << 24, self.features, TSC_MSR_APIC],
            EXTENDED => vendor(self.last_extended, NAME),
            0x8000_0001 => [self.signature, 0, self.extended_features, TSC_MSR_APIC | LONG_MODE],
            0x8000_0022 => self.pmu,
            _ => [0; 4],
        }
    }
}

/// The first leaf of a range. The name reads through EBX, EDX and ECX.
fn vendor(last: u32, name: [&[u8; 4]; 3]) -> Leaf {
    let [ebx, edx, ecx] = name.map(|part| u32::from_le_bytes(*part));
    [last, ebx, ecx, edx]
}
