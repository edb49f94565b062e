//! Modes, classes, dispositions, and the counter id that packs them.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::{ALL_ROWS_MAX, ROW_MAX, TURN_MAX};

/// Whose events a counter sees, and what it does with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Samples everything on one CPU (SS).
    SystemSampling = 0,
    /// Counts everything on one CPU (SC).
    SystemCounting = 1,
    /// Samples its target processes (TS).
    ProcessSampling = 2,
    /// Counts its target processes (TC).
    ProcessCounting = 3,
}

impl Mode {
    /// The mode with this number, if there is one.
    #[must_use]
    pub const fn from_raw(raw: u32) -> Option<Self> {
        match raw {
            0 => Some(Self::SystemSampling),
            1 => Some(Self::SystemCounting),
            2 => Some(Self::ProcessSampling),
            3 => Some(Self::ProcessCounting),
            _ => None,
        }
    }

    /// Whether the counter belongs to a CPU rather than to processes.
    #[must_use]
    pub const fn is_system(self) -> bool {
        self as u32 & 2 == 0
    }

    /// Whether the counter samples.
    #[must_use]
    pub const fn is_sampling(self) -> bool {
        self as u32 & 1 == 0
    }
}

/// A kind of counter. It displays as FreeBSD names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class(pub u32);

/// Takes each class that we know, by FreeBSD's name for it.
macro_rules! classes {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        $($(#[$doc])* pub const $name: Self = Self($number);)*

        /// FreeBSD's name for it, if it is a class that we know.
        #[must_use]
        pub const fn name(self) -> Option<&'static str> {
            match self {
                $(Self::$name => Some(stringify!($name)),)*
                _ => None,
            }
        }
    };
}

impl Class {
    classes! {
        /// The time-stamp counter.
        TSC = 0x00,
        /// AMD's counters: those of the cores, the L3 cache and the data fabric.
        K8 = 0x02,
        /// AMD's instruction-based sampling, which only FreeBSD's own module has.
        IBS = 0x03,
        /// Intel's fixed counters.
        IAF = 0x06,
        /// Intel's programmable counters.
        IAP = 0x07,
        /// Intel's fixed uncore counters, in Nehalem and Westmere.
        UCF = 0x08,
        /// Intel's programmable uncore counters, in Nehalem and Westmere.
        UCP = 0x09,
        /// Software events.
        SOFT = 0x0F,
        /// The counters of an Arm core: PMUv3.
        ARMV8 = 0x11,
        /// The statistics counters of the BERI and CHERI MIPS processors.
        BERI = 0x14,
        /// FreeBSD's own class for energy, in its newer modules.
        RAPL = 0x19,
        /// The MPERF, APERF and IRPERF registers, which only FreeBSD's own module has.
        PERF = 0x1A,
        /// The energy that a package uses, in microjoules.
        ENERGY = 0x80,
        /// On Linux, the events of every other PMU that the kernel offers, such as `msr/tsc/`.
        PMU = 0x81,
    }

    /// What its counters belong to.
    #[must_use]
    pub const fn scope(self) -> Scope {
        if self.is_uncore() || matches!(self, Self::ENERGY | Self::RAPL) {
            Scope::Package
        } else {
            Scope::Cpu
        }
    }

    /// A machine can have many such rows, so their ids keep all 8 bits for the row.
    const fn is_uncore(self) -> bool {
        matches!(self, Self::UCF | Self::UCP)
    }

    /// One more than the highest row that its ids can hold.
    #[doc(hidden)]
    #[must_use]
    pub const fn row_limit(self) -> u32 {
        (if self.is_uncore() { ALL_ROWS_MAX } else { ROW_MAX }) as u32
    }

    /// The highest turn that its ids can hold.
    pub(crate) const fn turn_limit(self) -> u32 {
        if self.is_uncore() { 3 } else { TURN_MAX }
    }

    /// Whether the class is part of a performance-monitoring unit, which most virtual machines lack.
    #[must_use]
    pub const fn is_hardware(self) -> bool {
        !matches!(self, Self::SOFT | Self::TSC | Self::ENERGY | Self::RAPL | Self::PERF | Self::PMU)
    }
}

/// What one of a class's counters belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A CPU, so it can follow a thread.
    Cpu,
    /// A package, whose CPUs all read the same count.
    Package,
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.pad(name),
            None => write!(f, "{:#x}", self.0),
        }
    }
}

/// What a row is being used for, on all CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// Used by system-mode counters, or disabled on some CPU.
    Standalone = 0,
    /// Unused.
    Free = 1,
    /// Used by process-mode counters.
    Thread = 2,
}

impl Disposition {
    /// The disposition with this number, if there is one.
    #[must_use]
    pub const fn from_raw(raw: u32) -> Option<Self> {
        match raw {
            0 => Some(Self::Standalone),
            1 => Some(Self::Free),
            2 => Some(Self::Thread),
            _ => None,
        }
    }
}

impl fmt::Display for Disposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Standalone => "STANDALONE",
            Self::Free => "FREE",
            Self::Thread => "THREAD",
        })
    }
}

/// Names a counter to its owner: 12 bits of CPU, 4 of mode, 8 of class and 8 of row. A multiplexed
/// counter has its turn in the top two bits of the mode and of the row, or for an uncore class of
/// the mode alone. Counters of a thread or a jail, of which several can have one row, have a serial
/// number in place of the CPU.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(transparent)]
pub struct CounterId(pub u32);

impl CounterId {
    /// Packs an id. A process-mode counter's CPU is [`CPU_ANY`](crate::CPU_ANY).
    #[must_use]
    pub const fn new(cpu: u32, mode: Mode, class: Class, row: u32) -> Self {
        Self((cpu & 0xFFF) << 20 | (mode as u32) << 16 | (class.0 & 0xFF) << 8 | row & 0xFF)
    }

    /// The id of a multiplexed counter that has this one's row in `turn`.
    #[must_use]
    pub const fn in_turn(self, turn: u32) -> Self {
        let turn = if self.class().is_uncore() { turn << 2 } else { turn };
        Self(self.0 | (turn & 0xC) << 16 | (turn & 0x3) << 6)
    }

    /// The turn in which a multiplexed counter has its row, or 0 for a counter that always has it.
    #[must_use]
    pub const fn turn(self) -> u32 {
        let high = self.0 >> 18 & 0x3;
        if self.class().is_uncore() { high } else { high << 2 | self.0 >> 6 & 0x3 }
    }

    /// Whether one owner's two counters can both have their row, since they have it in turns.
    #[must_use]
    pub const fn takes_turns_with(self, turn: u32) -> bool {
        self.turn() != 0 && turn != 0 && self.turn() != turn
    }

    /// The counter's CPU, if it is in system mode.
    #[must_use]
    pub const fn cpu(self) -> Option<u32> {
        if self.mode().is_system() { Some(self.0 >> 20) } else { None }
    }

    /// The serial number of a counter of a thread or a jail.
    #[doc(hidden)]
    #[must_use]
    pub const fn serial(self) -> Option<u32> {
        if self.mode().is_system() || self.0 >> 20 == 0xFFF { None } else { Some(self.0 >> 20) }
    }

    /// The counter's mode.
    #[must_use]
    pub const fn mode(self) -> Mode {
        match Mode::from_raw(self.0 >> 16 & 0x3) {
            Some(mode) => mode,
            None => Mode::ProcessCounting,
        }
    }

    /// The counter's class.
    #[must_use]
    pub const fn class(self) -> Class {
        Class(self.0 >> 8 & 0xFF)
    }

    /// The counter's row.
    #[must_use]
    pub const fn row(self) -> u32 {
        self.0 & (self.class().row_limit() - 1)
    }
}
