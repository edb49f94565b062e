//! What an Arm core's identification registers say of its counters.

use core::fmt;

use crate::CpuType;

/// The code that FreeBSD gives event 0 of the ARMV8 class, in a request without
/// [`EV_PMU`](crate::Flags::EV_PMU). With that flag, the event's number is in
/// [`config`](crate::MdFields::config).
pub const EVENT_FIRST: u32 = 0x14100;
/// How many events have such a code.
pub const EVENT_COUNT: u32 = 0x400;

/// A core's model: the value of `MIDR_EL1`. It displays as `kern.hwpmc.cpuid` and the vendors'
/// tables have it, without its variant and revision: `0x00000000410fd0c0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Midr(pub u32);

impl Midr {
    /// The same without its variant and revision.
    #[must_use]
    pub const fn model(self) -> Self {
        Self(self.0 & !0x00F0_000F)
    }

    /// Its part number, if Arm designed it.
    #[must_use]
    pub const fn arm_part(self) -> Option<u32> {
        if self.0 >> 24 == 0x41 { Some(self.0 >> 4 & 0xFFF) } else { None }
    }

    /// FreeBSD's number for this kind of CPU. It calls every core that it does not know an A53.
    #[must_use]
    pub const fn cpu_type(self) -> CpuType {
        match self.arm_part() {
            Some(0xD07 | 0xD08) => CpuType::ARMV8_CORTEX_A57,
            Some(0xD0B | 0xD0C) => CpuType::ARMV8_CORTEX_A76,
            _ => CpuType::ARMV8_CORTEX_A53,
        }
    }
}

impl fmt::Display for Midr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}", self.model().0)
    }
}

/// `PMCEID0_EL0` and `PMCEID1_EL0`: which of the common events a core has. Their low halves are
/// for events 0x00 to 0x3F, and their high halves for 0x4000 to 0x403F. It can be collected from
/// the numbers of a core's events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pmceid(pub [u64; 2]);

impl Pmceid {
    /// Whether `event` is a common one that the core does not have. The registers say nothing of
    /// any other event.
    #[must_use]
    pub fn lacks(&self, event: u16) -> bool {
        Self::place(event).is_some_and(|(register, bit)| self.0[register] & bit == 0)
    }

    /// The register and the bit of a common event.
    fn place(event: u16) -> Option<(usize, u64)> {
        let bit = event & 0x1F | (event & 0x4000) >> 9;
        (event & !0x403F == 0).then(|| (usize::from(event >> 5 & 1), 1 << bit))
    }
}

impl FromIterator<u16> for Pmceid {
    fn from_iter<I: IntoIterator<Item = u16>>(events: I) -> Self {
        let mut registers = [0; 2];
        for (register, bit) in events.into_iter().filter_map(Self::place) {
            registers[register] |= bit;
        }
        Self(registers)
    }
}

/// One kind of core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Core {
    /// Its model.
    pub midr: Midr,
    /// Its common events, if they are known. They are not for a CPU that is only named.
    pub pmceid: Option<Pmceid>,
}
