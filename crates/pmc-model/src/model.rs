//! The machines that are modelled.

/// Takes each model with its name, and those of arm64 last.
macro_rules! models {
    ($($(#[$doc:meta])* $model:ident = $name:literal,)*
     @arm64 $($(#[$arm_doc:meta])* $arm:ident = $arm_name:literal,)*) => {
        /// A processor, or a hypervisor's imitation of one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Model {
            $($(#[$doc])* $model,)*
            $($(#[$arm_doc])* $arm,)*
        }

        impl Model {
            /// The models of arm64 machines.
            pub const ARM64: [Model; [$($arm_name),*].len()] = [$(Model::$arm),*];

            /// Every other model.
            pub const ALL: [Model; [$($name),*].len()] = [$(Model::$model),*];

            /// A name for test output and command lines, such as `skylake-no-ht`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Model::$model => $name,)*
                    $(Model::$arm => $arm_name,)*
                }
            }
        }
    };
}

models! {
    /// Penryn: version 2, with two programmable and three fixed counters of 40 bits.
    Core2 = "core2",
    /// Bloomfield: version 3, with four programmable counters that over-count unless primed.
    Nehalem = "nehalem",
    /// Client Haswell: version 3, and the first whose precise records have the event's own address.
    Haswell = "haswell",
    /// Client Skylake with Hyper-Threading on: version 4, with four programmable counters.
    Skylake = "skylake",
    /// Client Skylake with Hyper-Threading off: eight programmable counters.
    SkylakeNoHt = "skylake-no-ht",
    /// Skylake server, with the microcode that lets transactions overwrite counter 3.
    SkylakeServer = "skylake-server",
    /// Ice Lake server: version 5, with eight programmable and four fixed counters.
    IceLake = "icelake",
    /// Alder Lake: version 5. Even CPUs are performance cores, with eight programmable and four
    /// fixed counters, and odd ones efficiency cores, with six and three.
    AlderLake = "alderlake",
    /// Arrow Lake: version 6. Even CPUs are Lion Cove and odd ones Skymont. It has only the counters
    /// that the older MSRs reach: eight programmable ones, and four or three fixed ones.
    ArrowLake = "arrowlake",
    /// Zen 3 (Milan): six selector and counter pairs from `0xC0010200`.
    Zen = "zen",
    /// Zen 4 (Genoa): adds leaf `0x80000022` and global control and status registers.
    Zen4 = "zen4",
    /// Family 0x10 (Deneb): only the four legacy counters.
    AmdLegacy = "amd-legacy",
    /// Family 0x15 (Vishera): six pairs, which do not all count every event.
    Bulldozer = "bulldozer",
    /// The BERI and CHERI MIPS processors: 56 counters that run freely.
    Beri = "beri",
    /// An Intel guest whose leaf 0xA is zero and whose PMU registers fault.
    HiddenPmu = "hidden-pmu",
    /// An Intel guest that advertises version 4, but whose PMU registers fault.
    FaultingPmu = "faulting-pmu",
    /// An Intel guest that advertises version 4, accepts every write and reads zero.
    FakeIntelPmu = "fake-intel-pmu",
    /// An AMD guest that accepts every write and reads zero, as under QEMU.
    FakeAmdPmu = "fake-amd-pmu",
    /// A Zen 3 guest whose registers hold what is written, but never count.
    FrozenAmdPmu = "frozen-amd-pmu",
    @arm64
    /// Cortex-A57: PMUv3 with six counters of 32 bits, and the kernel at EL1.
    CortexA57 = "cortex-a57",
    /// Neoverse N2: PMUv3p5 with six counters of 64 bits, and the kernel at EL2.
    NeoverseN2 = "neoverse-n2",
    /// Odd CPUs are Cortex-A57. Even ones are Cortex-A53, with four counters and other events.
    BigLittle = "big-little",
    /// An arm64 guest that has no PMU.
    HiddenArmPmu = "hidden-arm-pmu",
}
