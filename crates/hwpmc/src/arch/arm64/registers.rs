//! What the driver needs of an arm64 CPU.

use crate::Pinned;

/// The cycle counter's number, which is also its bit in the registers that hold a set of counters.
pub const CYCLE_COUNTER: u32 = 31;

/// A system register. Those that set and clear bits read as the bits that are set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemRegister {
    /// `MIDR_EL1`.
    MainId,
    /// `ID_AA64DFR0_EL1`, which has the PMU's version. The PMU's registers exist only if it says so.
    DebugFeatures,
    /// `CurrentEL`.
    ExceptionLevel,
    /// `PMCR_EL0`.
    Control,
    /// `PMCEID0_EL0`.
    CommonEvents0,
    /// `PMCEID1_EL0`.
    CommonEvents1,
    /// `PMCNTENSET_EL0`.
    CountEnableSet,
    /// `PMCNTENCLR_EL0`.
    CountEnableClear,
    /// `PMINTENSET_EL1`.
    InterruptEnableSet,
    /// `PMINTENCLR_EL1`.
    InterruptEnableClear,
    /// `PMOVSSET_EL0`.
    OverflowSet,
    /// `PMOVSCLR_EL0`.
    OverflowClear,
    /// `PMEVCNTR<n>_EL0`, or `PMCCNTR_EL0` for [`CYCLE_COUNTER`].
    Counter(u32),
    /// `PMEVTYPER<n>_EL0`, or `PMCCFILTR_EL0` for [`CYCLE_COUNTER`].
    EventType(u32),
}

/// The registers of the current CPU. The class uses only those that its probe has found.
///
/// The overflow interrupt is an ordinary one, so it never comes while there is an
/// [`IrqOff`](crate::IrqOff).
pub trait Registers {
    /// Reads a register.
    fn mrs(cpu: &Pinned, register: SystemRegister) -> u64;
    /// Writes one of the PMU's registers.
    fn msr(cpu: &Pinned, register: SystemRegister, value: u64);
    /// Waits until the writes so far have taken effect.
    fn isb(cpu: &Pinned);
}
