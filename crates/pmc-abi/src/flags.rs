//! The bit sets of a request.

bitflags::bitflags! {
    /// What a class can do, and what a request needs of it.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Caps: u32 {
        /// Interrupts on overflow, and so can sample.
        const INTERRUPT = 1 << 0;
        /// Counts in user mode.
        const USER = 1 << 1;
        /// Counts in kernel mode.
        const SYSTEM = 1 << 2;
        /// Counts a condition's rising edges.
        const EDGE = 1 << 3;
        /// Ignores cycles with fewer events than a threshold.
        const THRESHOLD = 1 << 4;
        /// Can be read.
        const READ = 1 << 5;
        /// Can be written.
        const WRITE = 1 << 6;
        /// Inverts the threshold's comparison.
        const INVERT = 1 << 7;
        /// Takes a unit mask.
        const QUALIFIER = 1 << 8;
        /// Samples precisely.
        const PRECISE = 1 << 9;
    }

    /// Options of a counter.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u32 {
        /// Covers each target's present and future descendants.
        const DESCENDANTS = 0x2;
        /// Logs the count at each context switch.
        const LOG_PROCCSW = 0x4;
        /// Logs the count at each exit.
        const LOG_PROCEXIT = 0x8;
        /// Samples carry a call chain.
        const CALLCHAIN = 0x80;
        /// Samples taken in the kernel also carry the user call chain.
        const USERCALLCHAIN = 0x100;
        /// The event number is opaque, and the encoding is in the machine-dependent fields.
        const EV_PMU = 0x200;
        /// Samples carry the last branches.
        const BRANCHES = 1 << 21;
        /// A sampling counter's samples carry the counts of its owner's counting counters that have
        /// this flag too, and the same targets or CPU.
        const SAMPLE_COUNTS = 1 << 22;
        /// Samples carry the energy that their package has used.
        const ENERGY = 1 << 23;
        /// A sampling counter counts its overflows on each CPU, and takes no samples.
        const OVERFLOWS_ONLY = 1 << 24;
        /// Each overflow of a sampling counter ends the turn of its owner's multiplexed counters with
        /// the same targets or CPU, in place of the clock.
        const ROTATES = 1 << 25;
/// Each sample is followed by the thread's registers and the top of its stack, in user mode.
const USER_STACK = 1 << 26;
/// A counter of a software event takes a sample whenever a target's thread blocks, in place of
/// its event's, and logs when that thread runs again. Its period is only passed on to the log.
const OFF_CPU = 1 << 20;
    }
}

impl Flags {
    /// Those that FreeBSD's own module has, and so the only ones that `PMCALLOCATE` takes.
    pub const STOCK: Self = Self::DESCENDANTS
        .union(Self::LOG_PROCCSW)
        .union(Self::LOG_PROCEXIT)
        .union(Self::CALLCHAIN)
        .union(Self::USERCALLCHAIN)
        .union(Self::EV_PMU);
}

impl Caps {
    /// The privilege rings to count in: both, unless the request names one.
    #[must_use]
    pub fn rings(self) -> Self {
        let both = Self::USER | Self::SYSTEM;
        if self.intersects(both) { self & both } else { both }
    }
}
