//! What each model says of itself through CPUID.
//!
//! Signatures, leaf limits and the PMU leaves are those of real parts. Of the feature flags, only
//! those that bear on counting are set, and a leaf in range that is not modelled is zero. Each of
//! Alder Lake's cores lists its own counters, where silicon lists those that both kinds have.

use crate::Model;

/// EAX, EBX, ECX and EDX.
type Leaf = [u32; 4];

const EXTENDED: u32 = 0x8000_0000;

/// Leaf 1, EDX: the TSC, RDMSR and WRMSR, and the local APIC.
const TSC_MSR_APIC: u32 = 1 << 4 | 1 << 5 | 1 << 9;
/// Leaf 1, ECX: the capabilities MSR exists.
const PDCM: u32 = 1 << 15;
/// Leaf 1, ECX: the debug store has 64-bit fields. It exists if EDX has the second bit.
const DTES64: u32 = 1 << 2;
const DEBUG_STORE: u32 = 1 << 21;
/// Leaf 7, EDX: the cores are of two kinds, and the branch records are architectural.
const HYBRID_AND_ARCHITECTURAL_LBR: u32 = 1 << 15 | 1 << 19;
/// Leaf 7, EBX: transactions. EDX: the MSR that makes them abort.
const RTM: u32 = 1 << 11;
const TSX_FORCE_ABORT: u32 = 1 << 13;
/// The bits of an APIC id that number a CPU within its package.
const PACKAGE_SHIFT: u32 = 10;
const DIE_SHIFT: u32 = 9;
/// Leaf 1, ECX.
const HYPERVISOR: u32 = 1 << 31;
/// Leaf `0x80000001`, EDX.
const LONG_MODE: u32 = 1 << 29;
/// Leaf `0x80000001`, ECX: AMD's six counter pairs exist.
const CORE_COUNTER_EXTENSION: u32 = 1 << 23;
/// There too: the leaves of the topology, and the counters of the data fabric and the L3 cache.
const OUTSIDE: u32 = 1 << 22 | 1 << 24 | 1 << 28;

/// The answer to CPUID on `cpu`, if the model has that instruction.
pub(crate) fn query(
    model: Model,
    cpu: u32,
    (package, die): (u32, Option<u32>),
    leaf: u32,
    subleaf: u32,
) -> Option<Leaf> {
    let part = match model {
        Model::Beri => return None,
        Model::CortexA57 | Model::NeoverseN2 | Model::BigLittle | Model::HiddenArmPmu => {
            return None;
        }
        Model::Core2 => Part::Intel(CORE2),
        Model::Nehalem => Part::Intel(NEHALEM),
        Model::Haswell => Part::Intel(HASWELL),
        Model::Skylake => Part::Intel(SKYLAKE),
        Model::SkylakeNoHt => Part::Intel(Intel { pmu: [0x0730_0804, 0, 0, 0x603], ..SKYLAKE }),
        Model::SkylakeServer => Part::Intel(SKYLAKE_SERVER),
        Model::IceLake => Part::Intel(ICE_LAKE),
        Model::AlderLake if cpu & 1 == 0 => Part::Intel(GOLDEN_COVE),
        Model::AlderLake => Part::Intel(GRACEMONT),
        Model::ArrowLake if cpu & 1 == 0 => Part::Intel(LION_COVE),
        Model::ArrowLake => Part::Intel(SKYMONT),
        Model::HiddenPmu => Part::Intel(Intel { features: HYPERVISOR, pmu: [0; 4], ..SKYLAKE }),
        Model::FaultingPmu | Model::FakeIntelPmu => {
            Part::Intel(Intel { features: PDCM | HYPERVISOR, ..SKYLAKE })
        }
        Model::Zen => Part::Amd(ZEN3),
        Model::Zen4 => Part::Amd(ZEN4),
        Model::AmdLegacy => Part::Amd(FAMILY_10),
        Model::Bulldozer => Part::Amd(FAMILY_15),
        Model::FakeAmdPmu => Part::Amd(QEMU64),
        Model::FrozenAmdPmu => Part::Amd(Amd { features: HYPERVISOR, ..ZEN3 }),
    };
    Some(match part {
        Part::Intel(part) => {
            let apic_id = package << PACKAGE_SHIFT | die.unwrap_or(0) << DIE_SHIFT | cpu;
            match (die, leaf, subleaf) {
                (Some(_), 0, _) => Intel { last_basic: 0x1F, ..part }.query(apic_id, 0, 0),
                // Threads, cores and dies.
                (Some(_), 0x1F, 0) => [1, 2, 0x100, apic_id],
                (Some(_), 0x1F, 1) => [DIE_SHIFT, 4, 0x201, apic_id],
                (Some(_), 0x1F, 2) => [PACKAGE_SHIFT, 8, 0x502, apic_id],
                (Some(_), 0x17..=0x1F, _) => [0; 4],
                _ => part.query(apic_id, leaf, subleaf),
            }
        }
        Part::Amd(part) => part.query(cpu, package, leaf, subleaf),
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
    /// Leaf 0x1A, EAX: on a hybrid part, the kind of core and its generation.
    kind: u32,
}

const CORE2: Intel = Intel {
    signature: 0x1_0676,
    last_basic: 0xA,
    features: PDCM | DTES64,
    pmu: [0x0728_0202, 0, 0, 0x503],
    kind: 0,
};
/// EBX disowns two architectural events: reference cycles and branch misses.
const NEHALEM: Intel =
    Intel { signature: 0x1_06A5, last_basic: 0xB, pmu: [0x0730_0403, 0x44, 0, 0x603], ..CORE2 };
const HASWELL: Intel =
    Intel { signature: 0x3_06C3, last_basic: 0xD, pmu: [0x0730_0403, 0, 0, 0x603], ..CORE2 };
const SKYLAKE: Intel =
    Intel { signature: 0x5_06E3, last_basic: 0x16, pmu: [0x0730_0404, 0, 0, 0x603], ..CORE2 };
const SKYLAKE_SERVER: Intel = Intel { signature: 0x5_0654, ..SKYLAKE };
/// EDX bit 15 deprecates any-thread counting.
const ICE_LAKE: Intel =
    Intel { signature: 0x6_06A6, last_basic: 0x1B, pmu: [0x0830_0805, 0, 0xF, 0x8604], ..CORE2 };
const GOLDEN_COVE: Intel =
    Intel { signature: 0x9_0672, last_basic: 0x20, kind: 0x4000_0001, ..ICE_LAKE };
const GRACEMONT: Intel =
    Intel { pmu: [0x0730_0605, 0, 0x7, 0x8603], kind: 0x2000_0001, ..GOLDEN_COVE };
const LION_COVE: Intel = Intel {
    signature: 0xC_0662,
    last_basic: 0x23,
    pmu: [0x0D30_0806, 0, 0x7, 0x8603],
    kind: 0x4000_0003,
    ..CORE2
};
const SKYMONT: Intel = Intel { kind: 0x2000_0003, ..LION_COVE };

impl Intel {
    const LAST_EXTENDED: u32 = 0x8000_0008;

    /// A leaf out of range repeats the last basic one, so each part's last is modelled too: it is
    /// what a driver gets if it does not check the limit.
    fn query(&self, apic_id: u32, leaf: u32, subleaf: u32) -> Leaf {
        let in_range = leaf <= self.last_basic || (EXTENDED..=Self::LAST_EXTENDED).contains(&leaf);
        let leaf = if in_range { leaf } else { self.last_basic };
        match (leaf, subleaf) {
            (0, _) => vendor(self.last_basic, [b"Genu", b"ineI", b"ntel"]),
            (1, _) => {
                let store = if self.features & DTES64 != 0 { DEBUG_STORE } else { 0 };
                [self.signature, apic_id << 24, self.features, TSC_MSR_APIC | store]
            }
            (7, 0) if self.kind != 0 => [1, 0, 0, HYBRID_AND_ARCHITECTURAL_LBR],
            (7, 0) if self.signature == SKYLAKE_SERVER.signature => [0, RTM, 0, TSX_FORCE_ABORT],
            // Leaf 0x23 is valid. Its EBX says that selectors have the extended unit mask, which the
            // model gives to one kind of core only.
            (7, 1) if self.last_basic >= 0x23 => [1 << 8, 0, 0, 0],
            (0x23, 0) => [1, u32::from(self.kind == LION_COVE.kind), 0, 0],
            (0x1A, 0) => [self.kind, 0, 0, 0],
            // A depth of 32; filters by ring and by type; misses, cycles and types.
            (0x1C, 0) => [0x8, 0x3, 0x7, 0],
            (0xA, _) => self.pmu,
            (EXTENDED, _) => [Self::LAST_EXTENDED, 0, 0, 0],
            (0x8000_0001, _) => [0, 0, 0, LONG_MODE],
            // Topology: two threads in each core.
            (0xB, 0) => [1, 2, 0x100, apic_id],
            (0xB, 1) => [PACKAGE_SHIFT, 8, 0x201, apic_id],
            (0xB, _) => [0, 0, subleaf & 0xFF, apic_id],
            _ if leaf != self.last_basic => [0; 4],
            // The state that XSAVE covers.
            (0xD, 0) => [7, 0x340, 0x340, 0],
            // The base, highest and bus frequencies in MHz.
            (0x16, _) => [4000, 4200, 100, 0],
            // The targets of PCONFIG.
            (0x1B, 0) => [1, 1, 0, 0],
            // What HRESET can reset.
            (0x20, 0) => [0, 1, 0, 0],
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
const FAMILY_15: Amd = Amd {
    signature: 0x60_0F20,
    last_basic: 0xD,
    last_extended: 0x8000_001E,
    extended_features: CORE_COUNTER_EXTENSION,
    ..ZEN3
};
const ZEN3: Amd = Amd {
    signature: 0xA0_0F11,
    last_basic: 0x10,
    last_extended: 0x8000_0023,
    extended_features: CORE_COUNTER_EXTENSION | OUTSIDE,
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
    fn query(&self, cpu: u32, package: u32, leaf: u32, subleaf: u32) -> Leaf {
        const NAME: [&[u8; 4]; 3] = [b"Auth", b"enti", b"cAMD"];
        match leaf {
            0 => vendor(self.last_basic, NAME),
            1 => [self.signature, cpu << 24, self.features, TSC_MSR_APIC],
            EXTENDED => vendor(self.last_extended, NAME),
            0x8000_0001 => [self.signature, 0, self.extended_features, TSC_MSR_APIC | LONG_MODE],
            0x8000_0022 => self.pmu,
            _ if self.extended_features & OUTSIDE == 0 => [0; 4],
            // Two CPUs share a unified cache of level 3.
            0x8000_001D if subleaf == 3 => [1 << 14 | 0x63, 0, 0, 0],
            0x8000_001E => [package << PACKAGE_SHIFT | cpu, 0, package, 0],
            _ => [0; 4],
        }
    }
}

/// The first leaf of a range. The name reads through EBX, EDX and ECX.
fn vendor(last: u32, name: [&[u8; 4]; 3]) -> Leaf {
    let [ebx, edx, ecx] = name.map(|part| u32::from_le_bytes(*part));
    [last, ebx, ecx, edx]
}
