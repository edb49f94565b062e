//! The CPU whose events are wanted, which need not be this machine's.

use std::fmt;
use std::str::FromStr;

use pmc_abi::{Class, CpuId};

use crate::Error;

const VENDORS: [&[u8; 12]; 3] = [b"GenuineIntel", b"AuthenticAMD", b"HygonGenuine"];

/// Models of Intel's family 6.
const CORE_2: &[u32] = &[0x0F, 0x16, 0x17, 0x1D];
const BONNELL: &[u32] = &[0x1C, 0x26, 0x27, 0x35, 0x36];
const SILVERMONT: &[u32] = &[0x37, 0x4A, 0x4C, 0x4D, 0x57, 0x5A, 0x5D, 0x85];
const GOLDMONT: &[u32] = &[0x5C, 0x5F, 0x7A];
const ICE_LAKE: &[u32] = &[0x6A, 0x6C, 0x7D, 0x7E];
const LATE_SKYLAKE: &[u32] = &[0x8E, 0x9E, 0xA5, 0xA6];

/// A CPU model, written `GenuineIntel-6-5E`, `AuthenticAMD-25-11-1` or `beri`.
///
/// The family is decimal; the model and the stepping are hex. Where the stepping decides between
/// tables and is not given, it is taken to be 0.
///
/// ```
/// let cpu: pmc_events::Cpu = "authenticamd-25-1".parse()?;
/// assert_eq!(cpu.to_string(), "AuthenticAMD-25-01");
/// # Ok::<(), pmc_events::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    X86 { id: CpuId, has_stepping: bool },
    Beri,
}

impl Cpu {
    /// The hardware classes that such a CPU has. A hypervisor may hide them.
    #[must_use]
    pub fn classes(&self) -> Vec<Class> {
        let Kind::X86 { id, .. } = self.0 else { return vec![Class::BERI] };
        // Core 2 was the first with version 2 of the architecture, and family 15 is the Pentium 4.
        if id.is_intel() && (id.family == 6 && id.model >= 0x0F || id.family > 15) {
            vec![Class::IAP, Class::IAF]
        } else if id.is_amd() && id.family >= 15 {
            vec![Class::K8]
        } else {
            Vec::new()
        }
    }

    /// What CPUID says of it, unless it is BERI.
    pub(crate) fn x86(self) -> Option<X86> {
        match self.0 {
            Kind::X86 { id, .. } => Some(X86(id)),
            Kind::Beri => None,
        }
    }
}

impl From<CpuId> for Cpu {
    fn from(id: CpuId) -> Self {
        Self(Kind::X86 { id, has_stepping: true })
    }
}

impl FromStr for Cpu {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text.trim()).map(Self).ok_or_else(|| Error::CpuId(text.to_owned()))
    }
}

fn parse(text: &str) -> Option<Kind> {
    if text.eq_ignore_ascii_case("beri") {
        return Some(Kind::Beri);
    }
    let number = |digits: &str, radix, max| {
        u32::from_str_radix(digits, radix).ok().filter(|&n| n <= max && !digits.starts_with('+'))
    };
    let mut parts = text.splitn(4, '-');
    let vendor = parts.next()?.as_bytes();
    let vendor = *VENDORS.into_iter().find(|known| known.eq_ignore_ascii_case(vendor))?;
    let family = number(parts.next()?, 10, 0xF + 0xFF)?;
    let model = number(parts.next()?, 16, 0xFF)?;
    let given = parts.next();
    let stepping = given.map_or(Some(0), |digits| number(digits, 16, 0xF))?;
    Some(Kind::X86 { id: CpuId { vendor, family, model, stepping }, has_stepping: given.is_some() })
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Kind::X86 { id, has_stepping } = self.0 else { return f.pad("beri") };
        let full = id.to_string();
        f.pad(full.rsplit_once('-').filter(|_| !has_stepping).map_or(&full, |(model, _)| model))
    }
}

/// What an x86 CPU's model says about its counters, and its table does not.
#[derive(Clone, Copy, Debug)]
pub(crate) struct X86(pub CpuId);

impl X86 {
    /// Whether it is one of these models of Intel's family 6.
    pub fn is_one_of(self, models: &[u32]) -> bool {
        self.0.is_intel() && self.0.family == 6 && models.contains(&self.0.model)
    }

    pub fn is_core_2(self) -> bool {
        self.is_one_of(CORE_2)
    }

    pub fn is_zen(self) -> bool {
        self.0.is_amd() && self.0.family >= 0x17
    }

    /// The fewest programmable counters that a core of this model has.
    pub fn fewest_counters(self) -> u32 {
        let two = [CORE_2, BONNELL, SILVERMONT].iter().any(|models| self.is_one_of(models));
        if two { 2 } else { 4 }
    }

    /// Whether its table gives the mark of "PEBS only" to events that merely allow PEBS.
    pub fn overstates_pebs(self) -> bool {
        self.is_one_of(BONNELL) || self.is_one_of(GOLDMONT)
    }

    /// Whether the selector has the any-thread bit, which came after Core 2 and went with Ice Lake.
    pub fn has_any_thread(self) -> bool {
        let early = self.0.is_intel() && self.0.family == 6 && self.0.model < 0x86;
        early && !self.is_core_2() && !self.is_one_of(ICE_LAKE) || self.is_one_of(LATE_SKYLAKE)
    }

    /// Whether the selector has the pin-control bit, which AMD reserves after the K8.
    pub fn has_pin_control(self) -> bool {
        self.0.is_intel() || self.0.family == 15
    }
}
