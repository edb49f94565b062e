//! The machines that are modelled.

/// A processor, or a hypervisor's imitation of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// Penryn: version 2, with two programmable and three fixed counters of 40 bits.
    Core2,
    /// Bloomfield: version 3, with four programmable counters that over-count unless primed.
    Nehalem,
    /// Client Haswell: version 3, and the first whose precise records have the event's own address.
    Haswell,
    /// Client Skylake with Hyper-Threading on: version 4, with four programmable counters.
    Skylake,
    /// Client Skylake with Hyper-Threading off: eight programmable counters.
    SkylakeNoHt,
    /// Skylake server, with the microcode that lets transactions overwrite counter 3.
    SkylakeServer,
    /// Ice Lake server: version 5, with eight programmable and four fixed counters.
    IceLake,
    /// Alder Lake: version 5. Even CPUs are performance cores, with eight programmable and four
    /// fixed counters, and odd ones efficiency cores, with six and three.
    AlderLake,
    /// Arrow Lake: version 6. Even CPUs are Lion Cove and odd ones Skymont. It has only the counters
    /// that the older MSRs reach: eight programmable ones, and four or three fixed ones.
    ArrowLake,
    /// Zen 3 (Milan): six selector and counter pairs from `0xC0010200`.
    Zen,
    /// Zen 4 (Genoa): adds leaf `0x80000022` and global control and status registers.
    Zen4,
    /// Family 0x10 (Deneb): only the four legacy counters.
    AmdLegacy,
    /// Family 0x15 (Vishera): six pairs, which do not all count every event.
    Bulldozer,
    /// The BERI and CHERI MIPS processors: 56 counters that run freely.
    Beri,
    /// An Intel guest whose leaf 0xA is zero and whose PMU registers fault.
    HiddenPmu,
    /// An Intel guest that advertises version 4, but whose PMU registers fault.
    FaultingPmu,
    /// An Intel guest that advertises version 4, accepts every write and reads zero.
    FakeIntelPmu,
    /// An AMD guest that accepts every write and reads zero, as under QEMU.
    FakeAmdPmu,
    /// A Zen 3 guest whose registers hold what is written, but never count.
    FrozenAmdPmu,
    /// Cortex-A57: PMUv3 with six counters of 32 bits, and the kernel at EL1.
    CortexA57,
    /// Neoverse N2: PMUv3p5 with six counters of 64 bits, and the kernel at EL2.
    NeoverseN2,
    /// Odd CPUs are Cortex-A57. Even ones are Cortex-A53, with four counters and other events.
    BigLittle,
    /// An arm64 guest that has no PMU.
    HiddenArmPmu,
}

impl Model {
    /// The models of arm64 machines.
    pub const ARM64: [Model; 4] =
        [Model::CortexA57, Model::NeoverseN2, Model::BigLittle, Model::HiddenArmPmu];

    /// Every other model.
    pub const ALL: [Model; 19] = [
        Model::Core2,
        Model::Nehalem,
        Model::Haswell,
        Model::Skylake,
        Model::SkylakeNoHt,
        Model::SkylakeServer,
        Model::IceLake,
        Model::AlderLake,
        Model::ArrowLake,
        Model::Zen,
        Model::Zen4,
        Model::AmdLegacy,
        Model::Bulldozer,
        Model::Beri,
        Model::HiddenPmu,
        Model::FaultingPmu,
        Model::FakeIntelPmu,
        Model::FakeAmdPmu,
        Model::FrozenAmdPmu,
    ];

    /// A name for test output and command lines, such as `skylake-no-ht`.
    pub fn name(self) -> &'static str {
        match self {
            Model::Core2 => "core2",
            Model::Nehalem => "nehalem",
            Model::Haswell => "haswell",
            Model::Skylake => "skylake",
            Model::SkylakeNoHt => "skylake-no-ht",
            Model::SkylakeServer => "skylake-server",
            Model::IceLake => "icelake",
            Model::AlderLake => "alderlake",
            Model::ArrowLake => "arrowlake",
            Model::Zen => "zen",
            Model::Zen4 => "zen4",
            Model::AmdLegacy => "amd-legacy",
            Model::Bulldozer => "bulldozer",
            Model::Beri => "beri",
            Model::HiddenPmu => "hidden-pmu",
            Model::FaultingPmu => "faulting-pmu",
            Model::FakeIntelPmu => "fake-intel-pmu",
            Model::FakeAmdPmu => "fake-amd-pmu",
            Model::FrozenAmdPmu => "frozen-amd-pmu",
            Model::CortexA57 => "cortex-a57",
            Model::NeoverseN2 => "neoverse-n2",
            Model::BigLittle => "big-little",
            Model::HiddenArmPmu => "hidden-arm-pmu",
        }
    }
}
