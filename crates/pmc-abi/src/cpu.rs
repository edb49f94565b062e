//! How a CPU model is named: `kern.hwpmc.cpuid`, and `enum pmc_cputype`.

use core::fmt;

/// An x86 CPU model. It displays as `GenuineIntel-6-5E-3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuId {
    /// The vendor string of CPUID leaf 0.
    pub vendor: [u8; 12],
    /// The family, with its extension added.
    pub family: u32,
    /// The model, with its extension.
    pub model: u32,
    /// The stepping.
    pub stepping: u32,
}

impl CpuId {
    /// Decodes EBX, EDX and ECX of CPUID leaf 0, and EAX of leaf 1.
    #[must_use]
    pub fn decode(vendor: [u32; 3], signature: u32) -> Self {
        let field = |shift: u32, mask: u32| signature >> shift & mask;
        let family = field(8, 0xF);
        Self {
            vendor: zerocopy::transmute!(vendor.map(u32::to_le)),
            family: family + if family == 0xF { field(20, 0xFF) } else { 0 },
            model: field(4, 0xF) | if family >= 6 { field(16, 0xF) << 4 } else { 0 },
            stepping: field(0, 0xF),
        }
    }

    /// Whether Intel made it.
    #[must_use]
    pub fn is_intel(&self) -> bool {
        &self.vendor == b"GenuineIntel"
    }

    /// Whether it has AMD's counters, as Hygon's CPUs do too.
    #[must_use]
    pub fn is_amd(&self) -> bool {
        matches!(&self.vendor, b"AuthenticAMD" | b"HygonGenuine")
    }

    /// FreeBSD's number for this kind of CPU.
    #[must_use]
    pub fn cpu_type(&self) -> CpuType {
        if self.is_amd() {
            return CpuType::AMD_K8;
        }
        INTEL_TYPES
            .iter()
            .filter(|_| self.is_intel() && self.family == 6)
            .find(|(_, _, models)| models.iter().any(|&model| u32::from(model) == self.model))
            .map_or(CpuType::GENERIC, |&(number, ..)| CpuType(number))
    }
}

impl fmt::Display for CpuId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let vendor = core::str::from_utf8(&self.vendor).unwrap_or("unknown");
        write!(f, "{vendor}-{}-{:02X}-{:X}", self.family, self.model, self.stepping)
    }
}

/// A kind of CPU. It displays as FreeBSD names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuType(pub u32);

impl CpuType {
    /// Every 64-bit AMD CPU.
    pub const AMD_K8: Self = Self(0x01);
    /// The BERI and CHERI MIPS processors.
    pub const BERI: Self = Self(0x203);
    /// A CPU that has no number of its own.
    pub const GENERIC: Self = Self(0x400);
    /// Cortex-A53, and every 64-bit Arm core that has no number of its own.
    pub const ARMV8_CORTEX_A53: Self = Self(0x600);
    /// Cortex-A57 and A72.
    pub const ARMV8_CORTEX_A57: Self = Self(0x601);
    /// Cortex-A76 and Neoverse N1.
    pub const ARMV8_CORTEX_A76: Self = Self(0x602);

    /// Whether it is a 64-bit Arm core.
    #[must_use]
    pub const fn is_armv8(self) -> bool {
        self.0 >> 8 == Self::ARMV8_CORTEX_A53.0 >> 8
    }
}

impl fmt::Display for CpuType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match INTEL_TYPES.iter().find(|entry| entry.0 == self.0) {
            Some((_, name, _)) => name,
            None if *self == Self::AMD_K8 => "AMD_K8",
            None if *self == Self::BERI => "BERI",
            None if *self == Self::ARMV8_CORTEX_A53 => "ARMV8_CORTEX_A53",
            None if *self == Self::ARMV8_CORTEX_A57 => "ARMV8_CORTEX_A57",
            None if *self == Self::ARMV8_CORTEX_A76 => "ARMV8_CORTEX_A76",
            None => "GENERIC",
        })
    }
}

/// Each type's number, its name, and its models of family 6.
const INTEL_TYPES: &[(u32, &str, &[u8])] = &[
    (0x87, "INTEL_CORE", &[0x0E]),
    (0x88, "INTEL_CORE2", &[0x0F]),
    (0x89, "INTEL_CORE2EXTREME", &[0x17, 0x1D]),
    (0x8A, "INTEL_ATOM", &[0x1C, 0x26, 0x27, 0x35, 0x36]),
    (0x8B, "INTEL_COREI7", &[0x1A, 0x1E, 0x1F]),
    (0x8C, "INTEL_WESTMERE", &[0x25, 0x2C]),
    (0x8D, "INTEL_SANDYBRIDGE", &[0x2A]),
    (0x8E, "INTEL_IVYBRIDGE", &[0x3A]),
    (0x8F, "INTEL_SANDYBRIDGE_XEON", &[0x2D]),
    (0x90, "INTEL_IVYBRIDGE_XEON", &[0x3E]),
    (0x91, "INTEL_HASWELL", &[0x3C, 0x45]),
    (0x92, "INTEL_ATOM_SILVERMONT", &[0x37, 0x4A, 0x4D, 0x5A, 0x5D]),
    (0x93, "INTEL_NEHALEM_EX", &[0x2E]),
    (0x94, "INTEL_WESTMERE_EX", &[0x2F]),
    (0x95, "INTEL_HASWELL_XEON", &[0x3F, 0x46]),
    (0x96, "INTEL_BROADWELL", &[0x3D, 0x47]),
    (0x97, "INTEL_BROADWELL_XEON", &[0x4F, 0x56]),
    (0x98, "INTEL_SKYLAKE", &[0x4E, 0x5E, 0x8E, 0x9E, 0xA5, 0xA6]),
    (0x99, "INTEL_SKYLAKE_XEON", &[0x55]),
    (0x9A, "INTEL_ATOM_GOLDMONT", &[0x5C, 0x5F]),
    (0x9B, "INTEL_ICELAKE", &[0x7D, 0x7E, 0x8C, 0x8D, 0xA7]),
    (0x9C, "INTEL_ICELAKE_XEON", &[0x6A, 0x6C]),
    (0x9D, "INTEL_ALDERLAKE", &[0x97, 0x9A]),
    (0x9E, "INTEL_ATOM_GOLDMONT_P", &[0x7A]),
    (0x9F, "INTEL_ATOM_TREMONT", &[0x86, 0x96]),
    // These are only read from logs. The programs of FreeBSD 14 have no names for them.
    (0xA0, "INTEL_EMERALD_RAPIDS", &[]),
    (0xA1, "INTEL_ALDERLAKEN", &[]),
    (0xA2, "INTEL_GRANITE_RAPIDS", &[]),
    (0xA3, "INTEL_METEOR_LAKE", &[]),
    (0xA4, "INTEL_SAPPHIRE_RAPIDS", &[]),
];
