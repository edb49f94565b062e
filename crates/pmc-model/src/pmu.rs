//! One logical CPU's PMU, as the driver and a test see it.

use crate::arm::{self, Arm, ArmRegister};
use crate::beri::Beri;
use crate::x86::{Design, X86};
use crate::{
    ControlState, Counter, CounterValues, Fault, Model, Reason, Register, Violation, cpuid,
};

/// The performance-monitoring registers of one logical CPU.
///
/// The methods named after instructions and those of the APIC's mask are the driver's. The rest
/// are for tests: they are not accesses, cause no violation, and do nothing on a model that lacks
/// what they set up.
#[derive(Clone, Debug)]
pub struct Pmu {
    model: Model,
    cpu: u32,
    package: u32,
    die: Option<u32>,
    /// A leaf of CPUID, and what it gives in EAX instead.
    disguise: Option<(u32, u32)>,
    accesses: u64,
    /// The mask bit of the local APIC's performance-counter entry.
    masked: bool,
    /// Whether an NMI has been raised and not yet taken.
    latched: bool,
    /// The number of the access after which a cycle passes, or 0.
    stall: u64,
    pub(crate) unit: Unit,
}

// The kernel module builds one on its stack.
const _: () = assert!(size_of::<Pmu>() < 1400);

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "this crate cannot allocate")]
pub(crate) enum Unit {
    X86(X86),
    Beri(Beri),
    Arm(Arm),
    /// Every register faults.
    Absent,
    /// Every MSR and counter reads zero, and writes vanish.
    Fake,
}

impl Unit {
    // Out of line, like `X86::new`, so that no frame in the kernel module has two copies.
    #[inline(never)]
    fn new(model: Model, cpu: u32) -> Unit {
        let x86 = |design| Unit::X86(X86::new(design, cpu));
        let arm = |design| Unit::Arm(Arm::new(design, cpu));
        match model {
            Model::BigLittle if cpu & 1 == 0 => arm(&arm::Design::CORTEX_A53),
            Model::CortexA57 | Model::BigLittle => arm(&arm::Design::CORTEX_A57),
            Model::NeoverseN2 => arm(&arm::Design::NEOVERSE_N2),
            Model::HiddenArmPmu => arm(&arm::Design::WITHOUT_PMU),
            Model::Core2 => x86(&Design::CORE2),
            Model::Nehalem => x86(&Design::NEHALEM),
            Model::Haswell => x86(&Design::HASWELL),
            Model::Skylake => x86(&Design::SKYLAKE),
            Model::SkylakeNoHt => x86(&Design::SKYLAKE_NO_HT),
            Model::SkylakeServer => x86(&Design::SKYLAKE_SERVER),
            Model::IceLake => x86(&Design::ICE_LAKE),
            Model::AlderLake if cpu & 1 == 0 => x86(&Design::GOLDEN_COVE),
            Model::AlderLake => x86(&Design::GRACEMONT),
            Model::ArrowLake if cpu & 1 == 0 => x86(&Design::LION_COVE),
            Model::ArrowLake => x86(&Design::SKYMONT),
            Model::Zen => x86(&Design::ZEN3),
            Model::Zen4 => x86(&Design::ZEN4),
            Model::AmdLegacy => x86(&Design::FAMILY_10),
            Model::Bulldozer => x86(&Design::FAMILY_15),
            Model::FrozenAmdPmu => x86(&Design::FROZEN_ZEN3),
            Model::Beri => Unit::Beri(Beri::new(cpu)),
            Model::HiddenPmu | Model::FaultingPmu => Unit::Absent,
            Model::FakeIntelPmu | Model::FakeAmdPmu => Unit::Fake,
        }
    }
}

impl Pmu {
    /// The PMU of `cpu`, with its control registers as after reset.
    ///
    /// Its counters hold non-zero values below 2^31 that differ from each other and from those of
    /// other CPUs, so that a driver that assumes zero or mixes up CPUs gets a wrong count.
    pub fn new(model: Model, cpu: u32) -> Pmu {
        let unit = Unit::new(model, cpu);
        Pmu {
            model,
            cpu,
            package: 0,
            die: None,
            disguise: None,
            accesses: 0,
            masked: true,
            latched: false,
            stall: 0,
            unit,
        }
    }

    /// Its model.
    pub fn model(&self) -> Model {
        self.model
    }

    /// Its package.
    pub fn package(&self) -> u32 {
        self.package
    }

    /// Moves the CPU from package 0 to another, as far as CPUID is concerned.
    pub fn set_package(&mut self, package: u32) {
        self.package = package;
    }

    /// Puts an Intel CPU on die 0 or 1 of its package, as on Cascade Lake-AP. Each die counts its own
    /// energy.
    pub fn set_die(&mut self, die: u32) {
        self.die = Some(die);
    }

    /// Has one leaf of CPUID give `eax`, as a related part or a hypervisor would. Nothing else changes.
    pub fn disguise(&mut self, leaf: u32, eax: u32) {
        self.disguise = Some((leaf, eax));
    }

    /// Executes CPUID, giving EAX, EBX, ECX and EDX, or `None` on another architecture.
    ///
    /// A leaf out of range repeats the last basic leaf on Intel, and is zero on AMD.
    pub fn cpuid(&self, leaf: u32, subleaf: u32) -> Option<[u32; 4]> {
        let [eax, ebx, ecx, edx] =
            cpuid::query(self.model, self.cpu, (self.package, self.die), leaf, subleaf)?;
        Some([self.disguise.filter(|it| it.0 == leaf).map_or(eax, |it| it.1), ebx, ecx, edx])
    }

    /// Executes RDMSR.
    pub fn rdmsr(&mut self, msr: u32) -> Result<u64, Fault> {
        self.access(Register::Msr(msr), |unit| match unit {
            Unit::X86(x86) => x86.rdmsr(msr),
            Unit::Fake => Ok(0),
            Unit::Beri(_) | Unit::Arm(_) | Unit::Absent => Err(Reason::Unknown),
        })
    }

    /// Executes WRMSR. A counter that begins to sample with its overflow bit still set interrupts at
    /// once.
    pub fn wrmsr(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        let interrupts = self.access(Register::Msr(msr), |unit| match unit {
            Unit::X86(x86) => x86.wrmsr(msr, value),
            Unit::Fake => Ok(false),
            Unit::Beri(_) | Unit::Arm(_) | Unit::Absent => Err(Reason::Unknown),
        })?;
        if interrupts {
            self.raise_interrupt();
        }
        Ok(())
    }

    /// Executes RDPMC. Bit 30 of `index` selects Intel's fixed counters.
    pub fn rdpmc(&mut self, index: u32) -> Result<u64, Fault> {
        self.access(Register::Pmc(index), |unit| match unit {
            Unit::X86(x86) => x86.rdpmc(index),
            Unit::Fake => Ok(0),
            Unit::Beri(_) | Unit::Arm(_) | Unit::Absent => Err(Reason::Unknown),
        })
    }

    /// Executes RDHWR, which only BERI has.
    pub fn rdhwr(&mut self, register: u32, selector: u32) -> Result<u64, Fault> {
        self.access(Register::Hwr(register, selector), |unit| match unit {
            Unit::Beri(beri) => beri.read(register, selector).ok_or(Reason::Unknown),
            _ => Err(Reason::Unknown),
        })
    }

    /// Executes Arm's MRS.
    pub fn mrs(&mut self, register: ArmRegister) -> Result<u64, Fault> {
        self.access(Register::System(register), |unit| match unit {
            Unit::Arm(arm) => arm.mrs(register),
            _ => Err(Reason::Unknown),
        })
    }

    /// Executes Arm's MSR.
    pub fn msr(&mut self, register: ArmRegister, value: u64) -> Result<(), Fault> {
        self.access(Register::System(register), |unit| match unit {
            Unit::Arm(arm) => arm.msr(register, value),
            _ => Err(Reason::Unknown),
        })
    }

    /// Executes Arm's ISB.
    pub fn isb(&mut self) {
        if let Unit::Arm(arm) = &mut self.unit {
            arm.isb();
        }
    }

    /// Returns and clears the one latched NMI. Stopping or clearing its counter does not withdraw
    /// it, and neither does masking. Arm's interrupt is a level, which stays until the driver has
    /// removed its cause.
    pub fn take_interrupt(&mut self) -> bool {
        match &mut self.unit {
            Unit::Arm(arm) => return arm.asks_for_interrupt() && !self.masked,
            Unit::X86(x86) => x86.is_handling |= self.latched && self.masked,
            _ => {}
        }
        core::mem::take(&mut self.latched)
    }

    /// Masks or unmasks the local APIC's performance-counter entry. The interrupt of an overflow
    /// that finds it masked is lost. This does not add to [`Pmu::accesses`].
    pub fn set_interrupt_masked(&mut self, masked: bool) {
        self.masked = masked;
        if let Unit::X86(x86) = &mut self.unit {
            x86.is_handling = false;
        }
    }

    /// Whether the local APIC's performance-counter entry is masked. Reset masks it, and on Intel
    /// so does each interrupt.
    pub fn interrupt_masked(&self) -> bool {
        self.masked
    }

    /// While `on`, a programmable counter that wraps does not set its global status bit. It still
    /// interrupts and freezes.
    pub fn miss_overflow_status(&mut self, on: bool) {
        if let Unit::X86(x86) = &mut self.unit {
            x86.misses_status = on;
        }
    }

    /// Starts a programmable counter on core cycles for firmware. The driver must leave it alone,
    /// also when it primes Nehalem's other counters.
    pub fn hold_for_firmware(&mut self, programmable: u32) {
        self.hold(Counter::Programmable(programmable));
    }

    /// Starts a fixed counter in both rings for firmware. The driver must leave it alone.
    pub fn hold_fixed_for_firmware(&mut self, index: u32) {
        self.hold(Counter::Fixed(index));
    }

    fn hold(&mut self, counter: Counter) {
        match &mut self.unit {
            Unit::X86(x86) => x86.hold_for_firmware(counter),
            Unit::Arm(arm) => arm.hold_for_firmware(counter),
            _ => {}
        }
    }

    /// Sets status bits 58 and 59 on Intel's version 4 and later, as a driver that crashed in its
    /// interrupt handler would leave them. Nothing counts until bit 59 is cleared.
    pub fn leave_frozen(&mut self) {
        if let Unit::X86(x86) = &mut self.unit {
            x86.leave_frozen();
        }
    }

    /// Lets a cycle pass, as [`Pmu::run`] does, right after the `nth` access from now, or none for 0.
    /// Returns whether the last such cycle had yet to come.
    pub fn stall_after(&mut self, nth: u64) -> bool {
        core::mem::replace(&mut self.stall, self.accesses.wrapping_add(nth)) > self.accesses
    }

    /// Sets every counter so that `headroom` more events make it wrap to zero.
    pub fn set_counters_near_wrap(&mut self, headroom: u64) {
        match &mut self.unit {
            Unit::X86(x86) => x86.set_near_wrap(headroom),
            Unit::Arm(arm) => arm.set_near_wrap(headroom),
            Unit::Beri(beri) => beri.set_near_wrap(headroom),
            Unit::Absent | Unit::Fake => {}
        }
    }

    /// Every control and status register.
    pub fn control_state(&self) -> ControlState {
        match &self.unit {
            Unit::X86(x86) => x86.control.clone(),
            Unit::Arm(arm) => arm.control_state(),
            _ => ControlState::default(),
        }
    }

    /// Every counter.
    pub fn counter_values(&self) -> CounterValues {
        let mut values = CounterValues::default();
        match &self.unit {
            Unit::X86(x86) => (values.programmable, values.fixed) = (x86.programmable, x86.fixed),
            Unit::Arm(arm) => values.programmable = arm.values,
            Unit::Beri(beri) => values.beri = beri.values,
            Unit::Absent | Unit::Fake => {}
        }
        values
    }

    /// The first wrong write that silicon would have tolerated.
    pub fn violation(&self) -> Option<Violation> {
        match &self.unit {
            Unit::X86(x86) => x86.violation,
            Unit::Arm(arm) => arm.violation,
            _ => None,
        }
    }

    /// How often a register has been read or written, with or without a fault.
    pub fn accesses(&self) -> u64 {
        self.accesses
    }

    pub(crate) fn raise_interrupt(&mut self) {
        if !self.masked {
            self.latched = true;
            self.masked = matches!(&self.unit, Unit::X86(x86) if x86.masks_on_interrupt());
        }
    }

    fn access<T>(
        &mut self,
        register: Register,
        instruction: impl FnOnce(&mut Unit) -> Result<T, Reason>,
    ) -> Result<T, Fault> {
        self.accesses = self.accesses.wrapping_add(1);
        let result = instruction(&mut self.unit).map_err(|reason| Fault { register, reason });
        if self.stall == self.accesses {
            self.run(1);
        }
        result
    }
}
