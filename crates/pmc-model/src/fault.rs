//! The two ways in which a model objects: at once, or on the record.

use core::fmt;

use crate::{ArmRegister, Ring};

/// An access that raised an exception. It changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// What was accessed.
    pub register: Register,
    /// What was wrong with the access.
    pub reason: Reason,
}

/// A register, as an instruction names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    /// The operand of RDMSR or WRMSR.
    Msr(u32),
    /// The operand of RDPMC.
    Pmc(u32),
    /// The register and selector of RDHWR.
    Hwr(u32, u32),
    /// The operand of MRS or MSR.
    System(ArmRegister),
}

/// Why an access faulted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The model has no such register.
    Unknown,
    /// The value had these reserved bits set.
    ReservedBits(u64),
    /// The register cannot be written.
    ReadOnly,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.register {
            Register::Msr(msr) => write!(f, "MSR {msr:#x}"),
            Register::Pmc(index) => write!(f, "counter {index:#x}"),
            Register::Hwr(register, select) => write!(f, "hardware register {register}.{select}"),
            Register::System(register) => write!(f, "{register:?}"),
        }?;
        match self.reason {
            Reason::Unknown => f.write_str(" does not exist"),
            Reason::ReservedBits(bits) => write!(f, " reserves bits {bits:#x}"),
            Reason::ReadOnly => f.write_str(" is read-only"),
        }
    }
}

impl core::error::Error for Fault {}

/// One of a CPU's counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    /// A counter with a selector.
    Programmable(u32),
    /// One of Intel's counters of a single event, or Arm's cycle counter.
    Fixed(u32),
}

/// A mistake that silicon accepts without complaint. A wrong write takes effect.
///
/// A counter is *running* if it is enabled both locally and, where there is a global control
/// register, globally.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A running counter was given another event and left running. A write that stops the counter
    /// may change the event too, and so may one that starts it.
    EventChangedWhileRunning(Counter),
    /// The extra MSR of a running counter's event was changed.
    ExtraChangedWhileRunning(Counter),
    /// A running counter was written. Even the value just read is stale on silicon.
    ///
    /// Two reloads are allowed: on Intel, of a counter frozen by status bit 59, and on AMD, of one
    /// that has its interrupt bit set and has wrapped since it was last written.
    WrittenWhileRunning(Counter),
    /// A counter ran with an event that it cannot count, or Skylake's counter 3 did while
    /// transactions were allowed, or a Zen counter was wrongly merged or not merged with the next.
    CannotCount {
        /// The counter.
        counter: Counter,
        /// The event bits of its selector.
        event: u64,
    },
    /// A counter that firmware holds was written, its selector or fixed-control field was
    /// changed, or its global enable bit was cleared.
    FirmwareCounterTouched(Counter),
    /// On Arm, with no ISB in between, a counter was given an event and started, or was stopped and
    /// read.
    NotSynchronised(Counter),
    /// The any-thread bit was set on a part whose CPUID deprecates it.
    AnyThreadDeprecated(Counter),
    /// A counter ran with precise sampling on, and an event or qualifiers that give no record.
    CannotBePrecise(Counter),
    /// A running counter's precise sampling was turned on or off, or the debug store or the
    /// records' groups were changed under a precise one.
    PrecisionChangedWhileRunning(Counter),
    /// An efficiency core's handler restarted a sampling counter before it unmasked the interrupt.
    /// Silicon can then hand a stale record to the next handler.
    RestartedWhileMasked(Counter),
    /// A record was due, and the debug store was not mapped in the ring that the CPU was in.
    DebugStoreUnreachable(Ring),
    /// A record was due, and the debug store had no room for it.
    DebugStoreFull,
}
