//! An x86 CPU's model, and what that says about its counters which its table does not.

use pmc_abi::{Class, CpuId};

const VENDORS: [&[u8; 12]; 3] = [b"GenuineIntel", b"AuthenticAMD", b"HygonGenuine"];

/// Models of Intel's family 6.
const CORE_2: &[u32] = &[0x0F, 0x16, 0x17, 0x1D];
const BONNELL: &[u32] = &[0x1C, 0x26, 0x27, 0x35, 0x36];
const SILVERMONT: &[u32] = &[0x37, 0x4A, 0x4C, 0x4D, 0x57, 0x5A, 0x5D, 0x85];
const GOLDMONT: &[u32] = &[0x5C, 0x5F, 0x7A];
const ICE_LAKE: &[u32] = &[0x6A, 0x6C, 0x7D, 0x7E];
const LATE_SKYLAKE: &[u32] = &[0x8E, 0x9E, 0xA5, 0xA6];
/// Lunar Lake, Arrow Lake, Panther Lake and Clearwater Forest.
const EXTENDED_UNIT_MASK: &[u32] = &[0xBD, 0xC5, 0xC6, 0xCC, 0xD5, 0xDD, 0xE5];

/// Nehalem and Westmere, but for their EX parts.
const FIRST_UNCORE: &[u32] = &[0x1A, 0x1E, 0x1F, 0x25, 0x2C];

/// The generations of top-down events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Slots {
    Skylake,
    IceLake,
    GoldenCove,
    /// With the event for the slots that retire on the efficiency cores.
    Hybrid(u64),
    /// Likewise.
    Atom(u64),
    /// With the slots in a cycle.
    Zen(u32),
}

/// Zen's floating-point operations, which can grow by more than one counter takes in a cycle.
const ZEN_FLOPS: u64 = 0x003;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Model {
    pub id: CpuId,
    /// Whether the stepping was given. If not, it is 0.
    pub has_stepping: bool,
}

impl Model {
    /// Reads `GenuineIntel-6-5E`, which a stepping may follow.
    pub fn parse(text: &str) -> Option<Self> {
        let number = |digits: &str, radix, max| {
            u32::from_str_radix(digits, radix)
                .ok()
                .filter(|&n| n <= max && !digits.starts_with('+'))
        };
        let mut parts = text.splitn(4, '-');
        let vendor = parts.next()?.as_bytes();
        let vendor = *VENDORS.into_iter().find(|known| known.eq_ignore_ascii_case(vendor))?;
        let family = number(parts.next()?, 10, 0xF + 0xFF)?;
        let model = number(parts.next()?, 16, 0xFF)?;
        let given = parts.next();
        let stepping = given.map_or(Some(0), |digits| number(digits, 16, 0xF))?;
        Some(Self { id: CpuId { vendor, family, model, stepping }, has_stepping: given.is_some() })
    }

    /// What [`parse`](Self::parse) reads.
    pub fn name(self) -> String {
        let full = self.id.to_string();
        full.rsplit_once('-').filter(|_| !self.has_stepping).map_or(&*full, |it| it.0).to_owned()
    }

    /// The ways in which a map file may name it: FreeBSD pads the model to two digits and Linux
    /// does not, and most rows leave out the stepping.
    pub fn spellings(self) -> Vec<String> {
        let CpuId { vendor, family, model, stepping } = self.id;
        let start = format!("{}-{family}", String::from_utf8_lossy(&vendor));
        let models = [format!("{start}-{model:02X}"), format!("{start}-{model:X}")];
        models.into_iter().flat_map(|model| [format!("{model}-{stepping:X}"), model]).collect()
    }

    pub fn classes(self) -> Vec<Class> {
        let id = self.id;
        // Core 2 was the first with version 2 of the architecture, and family 15 is the Pentium 4.
        if id.is_intel() && (id.family == 6 && id.model >= 0x0F || id.family > 15) {
            let uncore =
                [Class::UCP, Class::UCF].into_iter().filter(|_| self.is_one_of(FIRST_UNCORE));
            [Class::IAP, Class::IAF].into_iter().chain(uncore).collect()
        } else if id.is_amd() && id.family >= 15 {
            vec![Class::K8]
        } else {
            Vec::new()
        }
    }

    /// Whether it is one of these models of Intel's family 6.
    pub fn is_one_of(self, models: &[u32]) -> bool {
        self.id.is_intel() && self.id.family == 6 && models.contains(&self.id.model)
    }

    pub fn is_core_2(self) -> bool {
        self.is_one_of(CORE_2)
    }

    pub fn is_zen(self) -> bool {
        self.id.is_amd() && self.id.family >= 0x17
    }

    pub fn is_zen_4(self) -> bool {
        self.is_zen()
            && self.id.family == 0x19
            && matches!(self.id.model, 0x10..=0x1F | 0x60..=0xAF)
    }

    /// Family 1Ah's other models are Zen 6.
    pub fn is_zen_5(self) -> bool {
        self.is_zen()
            && self.id.family == 0x1A
            && matches!(self.id.model, 0..=0x2F | 0x40..=0x4F | 0x60..=0x7F)
    }

    /// How it tells where its slots went, if it does.
    pub fn slots(self) -> Option<Slots> {
        Some(match self.id.model {
            _ if self.is_zen_4() => Slots::Zen(6),
            _ if self.is_zen_5() => Slots::Zen(8),
            _ if !self.id.is_intel() || self.id.family != 6 => return None,
            0x4E | 0x5E | 0x55 | 0x66 | 0x8E | 0x9E | 0xA5 | 0xA6 => Slots::Skylake,
            0x6A | 0x6C | 0x7D | 0x7E | 0x8C | 0x8D | 0xA7 => Slots::IceLake,
            0x8F | 0xCF | 0xAD | 0xAE => Slots::GoldenCove,
            0x97 | 0x9A | 0xB7 | 0xBA | 0xBF => Slots::Hybrid(0x00C2),
            0xAA | 0xAC | 0xB5 => Slots::Hybrid(0x0072),
            0xBD | 0xC5 | 0xC6 | 0xCC | 0xD5 => Slots::Hybrid(0x02C2),
            0xBE => Slots::Atom(0x00C2),
            0xAF | 0xB6 => Slots::Atom(0x0072),
            0xDD => Slots::Atom(0x02C2),
            _ => return None,
        })
    }

    /// The highest event number.
    pub fn last_event(self) -> u64 {
        if self.id.is_amd() { 0xFFF } else { 0xFF }
    }

    /// The highest unit mask.
    pub fn last_unit_mask(self) -> u64 {
        let is_later = self.id.is_intel() && self.id.family > 15;
        if is_later || self.is_one_of(EXTENDED_UNIT_MASK) { 0xFFFF } else { 0xFF }
    }

    /// Whether the driver, or Linux, counts `event` on a merged pair of counters.
    pub fn merges(self, event: u64) -> bool {
        self.is_zen() && event == ZEN_FLOPS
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
        let early = self.id.is_intel() && self.id.family == 6 && self.id.model < 0x86;
        early && !self.is_core_2() && !self.is_one_of(ICE_LAKE) || self.is_one_of(LATE_SKYLAKE)
    }

    /// Whether the selector has the pin-control bit, which AMD reserves after the K8.
    pub fn has_pin_control(self) -> bool {
        self.id.is_intel() || self.id.family == 15
    }
}
