//! What differs between generations: which counters can count an event, and which extra MSR it
//! needs.

use pmc_abi::CpuId;

use crate::arch::x86::{Msr, msr};
use crate::classes::x86::selector::INVERT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    Core2,
    /// With Westmere.
    Nehalem,
    /// Up to Broadwell.
    SandyBridge,
    /// Up to Comet Lake.
    Skylake,
    /// With Tiger Lake and Rocket Lake.
    IceLake,
    /// With Redwood Cove.
    GoldenCove,
    /// With every model that is not known.
    LionCove,
    /// Up to Tremont.
    Atom,
    /// The later Atoms, which are also the efficiency cores of hybrid CPUs.
    Gracemont,
}

/// The first fixed counter's bit in the global registers.
pub const FIXED_SHIFT: u32 = 32;
const ANY: u64 = u64::MAX;
const FIRST_FOUR: u64 = 0xF;

impl Generation {
    pub fn of(id: &CpuId) -> Self {
        match (id.family, id.model) {
            (6, 0x0F | 0x16 | 0x17 | 0x1D) => Self::Core2,
            (6, 0x1A | 0x1E | 0x1F | 0x2E | 0x25 | 0x2C | 0x2F) => Self::Nehalem,
            (
                6,
                0x2A | 0x2D | 0x3A | 0x3E | 0x3C | 0x3F | 0x45 | 0x46 | 0x3D | 0x47 | 0x4F | 0x56,
            ) => Self::SandyBridge,
            (6, 0x4E | 0x5E | 0x55 | 0x66 | 0x8E | 0x9E | 0xA5 | 0xA6) => Self::Skylake,
            (6, 0x6A | 0x6C | 0x7D | 0x7E | 0x8A | 0x8C | 0x8D | 0x9D | 0xA7) => Self::IceLake,
            (
                6,
                0x8F | 0x97 | 0x9A | 0xAA | 0xAC..=0xAE | 0xB5 | 0xB7 | 0xBA | 0xBF | 0xCF | 0xD7,
            ) => Self::GoldenCove,
            (
                6,
                0x1C | 0x26 | 0x27 | 0x35 | 0x36 | 0x37 | 0x4A | 0x4C | 0x4D | 0x57 | 0x5A | 0x5D
                | 0x85,
            )
            | (6, 0x5C | 0x5F | 0x75 | 0x7A | 0x86 | 0x96 | 0x9C) => Self::Atom,
            (6, 0xAF | 0xB6 | 0xBE | 0xDD) => Self::Gracemont,
            _ => Self::LionCove,
        }
    }

    /// The clock that the base ratio multiplies, where it is always the same.
    pub fn bus_khz(self) -> Option<u32> {
        match self {
            Self::Core2 | Self::Atom | Self::Gracemont => None,
            Self::Nehalem => Some(133_333),
            _ => Some(100_000),
        }
    }

    /// The counters that are safe for an event, for a request that does not say. Where Intel's
    /// tables and Linux's rules differ within a generation, this has the stricter rule.
    pub fn counters(self, selector: u64) -> u64 {
        let [event, unit_mask, ..] = selector.to_le_bytes();
        match self {
            Self::Core2 => match event {
                0x10 | 0x14 | 0x18 | 0xA1 | 0xC9 | 0xCB => 0b01,
                0x11..=0x13 | 0x19 => 0b10,
                _ => ANY,
            },
            Self::Nehalem => match event {
                0x60 | 0xB3 => 0b01,
                0x40..=0x43 | 0x48 | 0x4C | 0x4E | 0x51..=0x53 | 0x63 => 0b11,
                _ => ANY,
            },
            Self::SandyBridge => match (event, unit_mask) {
                (0x48, _) | (0xA3, 0x02 | 0x06) => 0b0100,
                (0xA3, _) if unit_mask & 0x08 != 0 => 0b0100,
                (0xCD, _) => 0b1000,
                (0x0E | 0x9C | 0xB1 | 0xC2, 0x01) | (0x3C | 0x79, 0x02) => FIRST_FOUR,
                (0xA0 | 0xBC | 0xC7 | 0xC9 | 0xCA, _) => FIRST_FOUR,
                _ => Self::Skylake.counters(selector),
            },
            Self::Skylake => match (event, unit_mask) {
                (0xC0, 0x01) if selector & INVERT != 0 => 0b1101,
                (0xC0, 0x01) => 0b0010,
                (0xA3 | 0xB7 | 0xBB | 0xC6 | 0xCD | 0xD0..=0xD4, _) | (0xC4 | 0xC5, 0x04) => {
                    FIRST_FOUR
                }
                _ => ANY,
            },
            Self::IceLake => match event {
                0x0D | 0x0E | 0x14 | 0x2E | 0x3C | 0x5E => ANY,
                ..0x90 | 0xA3 | 0xA8..=0xB0 | 0xB7..=0xBD | 0xD0..=0xE6 | 0xEF..=0xF4 => FIRST_FOUR,
                _ => ANY,
            },
            Self::GoldenCove => match (event, unit_mask) {
                (0x2E | 0x3C, _) => ANY,
                (0xA4, 0x04 | 0x08) | (0xCD, 0x02) | (0xCE, _) => 0b0001,
                (0xCD, _) => !0b0001,
                (..0x90 | 0xA3 | 0xD0..=0xDF, _) => FIRST_FOUR,
                _ => ANY,
            },
            Self::LionCove => match (event, unit_mask) {
                (0xA4, 0x04 | 0x08) => 0b0001,
                (0x48 | 0x75, 0x01) | (0xA3, 0x08 | 0x0C) => 0b0100,
                (0xA4, 0x10) | (0xB1, 0x01) => 0b1000,
                (0xCD, 0x02) => 0b0011,
                (0xCD, _) => !0b0011,
                (0x20 | 0xD0..=0xDF, _) | (0xE0, 0x00) => FIRST_FOUR,
                _ => ANY,
            },
            Self::Gracemont => match (event, unit_mask) {
                (0xD0, 0x05) => 0b11,
                // These need the snoop-response MSRs, which the driver does not program.
                (0x27, 0x01 | 0x02) => 0,
                _ => ANY,
            },
            Self::Atom => ANY,
        }
    }

    /// The MSRs that qualify certain events. Each belongs to the row with its index here, which can
    /// count those events. So two events that count at once can never want different values in one.
    pub fn extra_msrs(self) -> [Msr; 4] {
        match self {
            Self::Gracemont => {
                [msr::OFFCORE, msr::LOAD_LATENCY, msr::SECOND_OFFCORE, msr::FRONT_END]
            }
            _ => [msr::OFFCORE, msr::FRONT_END, msr::SECOND_OFFCORE, msr::LOAD_LATENCY],
        }
    }

    /// The extra MSR without which an event means nothing.
    pub fn extra_msr(self, selector: u64) -> Option<Msr> {
        use Generation::{
            Atom, Core2, GoldenCove, Gracemont, IceLake, LionCove, Nehalem, SandyBridge, Skylake,
        };
        match (self, selector & 0xFFFF) {
            (Core2, _) => None,
            (GoldenCove | LionCove, 0x012A | 0x012B)
            | (Atom | Gracemont, 0x02B7)
            | (_, 0x01B7 | 0x01BB) => Some(msr::OFFCORE),
            (Skylake | IceLake | GoldenCove | LionCove, 0x01C6)
            | (GoldenCove | LionCove, 0x02C6 | 0x03C6 | 0x04C2 | 0x40AD) => Some(msr::FRONT_END),
            (Nehalem, 0x100B)
            | (Gracemont, 0x05D0)
            | (SandyBridge | Skylake | IceLake | GoldenCove | LionCove, 0x01CD) => {
                Some(msr::LOAD_LATENCY)
            }
            _ => None,
        }
    }

    /// The unit mask and event of the offcore event that belongs to the first or the second MSR.
    pub fn offcore_event(self, asked: u64, second: bool) -> u64 {
        match (self, asked & 0xFF, second) {
            (_, 0x2A | 0x2B, false) => 0x012A,
            (_, 0x2A | 0x2B, true) => 0x012B,
            (_, _, false) => 0x01B7,
            (Self::Atom | Self::Gracemont, _, true) => 0x02B7,
            (_, _, true) => 0x01BB,
        }
    }
}
