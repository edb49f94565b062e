//! Snapshots of a model, to compare before the driver loads and after it unloads.

/// Every register that configures a PMU or reports its status. One that the model lacks is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ControlState {
    /// The event selectors, or Arm's event types with the cycle counter's filter last.
    pub selectors: [u64; 8],
    /// The four-bit control fields of the fixed counters.
    pub fixed_control: u64,
    /// The global enable bits.
    pub global_control: u64,
    /// The overflow and freeze bits.
    pub global_status: u64,
    /// Intel's debug control.
    pub debug_control: u64,
    /// The filters of events `0x01B7` and `0x01BB`, the threshold of the load-latency event, and the
    /// filter of the front-end event.
    pub extras: [u64; 4],
    /// The counters that sample precisely.
    pub pebs_enable: u64,
    /// The groups of an adaptive record.
    pub pebs_groups: u64,
    /// The address of the debug store.
    pub debug_store: u64,
    /// Arm's PMCR_EL0, without the fields that describe the PMU.
    pub pmcr: u64,
    /// Arm's interrupt enable bits.
    pub interrupt_enable: u64,
    /// The branch records' select register, or their architectural control.
    pub branch_control: u64,
    /// Whether every transaction aborts, which frees counter 3.
    pub tsx_force_abort: u64,
}

/// The value of every counter. One that the model lacks is zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CounterValues {
    /// The counters that have a selector, and last of them Arm's cycle counter.
    pub programmable: [u64; 8],
    /// Intel's fixed counters.
    pub fixed: [u64; 4],
    /// BERI's counters, by register and then by selector.
    pub beri: [u64; 56],
}

impl Default for CounterValues {
    fn default() -> CounterValues {
        CounterValues { programmable: [0; 8], fixed: [0; 4], beri: [0; 56] }
    }
}
