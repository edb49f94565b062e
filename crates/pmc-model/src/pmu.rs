//! One logical CPU's PMU, as the driver and a test see it.

use crate::beri::Beri;
use crate::x86::{Design, X86};
use crate::{
    ControlState, Counter, CounterValues, Event, Fault, Model, Reason, Register, Ring, Violation,
    cpuid,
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
    accesses: u64,
    /// The mask bit of the local APIC's performance-counter entry.
    masked: bool,
    /// Whether an NMI has been raised and not yet taken.
    latched: bool,
    unit: Unit,
}

// The kernel module builds one on its stack.
const _: () = assert!(size_of::<Pmu>() < 700);

#[derive(Clone, Debug)]
enum Unit {
    X86(X86),
    Beri(Beri),
    /// Every register faults.
    Absent,
    /// Every MSR and counter reads zero, and writes vanish.
    Fake,
}

impl Pmu {
    /// The PMU of `cpu`, with its control registers as after reset.
    ///
    /// Its counters hold non-zero values below 2^31 that differ from each other and from those of
    /// other CPUs, so that a driver that assumes zero or mixes up CPUs gets a wrong count.
    pub fn new(model: Model, cpu: u32) -> Pmu {
        let x86 = |design| Unit::X86(X86::new(design, cpu));
        let unit = match model {
            Model::Core2 => x86(&Design::CORE2),
            Model::Nehalem => x86(&Design::NEHALEM),
            Model::Skylake => x86(&Design::SKYLAKE),
            Model::SkylakeNoHt => x86(&Design::SKYLAKE_NO_HT),
            Model::IceLake => x86(&Design::ICE_LAKE),
            Model::Zen => x86(&Design::ZEN3),
            Model::Zen4 => x86(&Design::ZEN4),
            Model::AmdLegacy => x86(&Design::FAMILY_10),
            Model::FrozenAmdPmu => x86(&Design::FROZEN_ZEN3),
            Model::Beri => Unit::Beri(Beri::new(cpu)),
            Model::HiddenPmu | Model::FaultingPmu => Unit::Absent,
            Model::FakeIntelPmu | Model::FakeAmdPmu => Unit::Fake,
        };
        Pmu { model, cpu, accesses: 0, masked: true, latched: false, unit }
    }

    /// Executes CPUID, giving EAX, EBX, ECX and EDX, or `None` on BERI.
    ///
    /// A leaf out of range repeats the last basic leaf on Intel, and is zero on AMD.
    pub fn cpuid(&self, leaf: u32, subleaf: u32) -> Option<[u32; 4]> {
        cpuid::query(self.model, self.cpu, leaf, subleaf)
    }

    /// Executes RDMSR.
    pub fn rdmsr(&mut self, msr: u32) -> Result<u64, Fault> {
        self.access(Register::Msr(msr), |unit| match unit {
            Unit::X86(x86) => x86.rdmsr(msr),
            Unit::Fake => Ok(0),
            Unit::Beri(_) | Unit::Absent => Err(Reason::Unknown),
        })
    }

    /// Executes WRMSR.
    pub fn wrmsr(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        self.access(Register::Msr(msr), |unit| match unit {
            Unit::X86(x86) => x86.wrmsr(msr, value),
            Unit::Fake => Ok(()),
            Unit::Beri(_) | Unit::Absent => Err(Reason::Unknown),
        })
    }

    /// Executes RDPMC. Bit 30 of `index` selects Intel's fixed counters.
    pub fn rdpmc(&mut self, index: u32) -> Result<u64, Fault> {
        self.access(Register::Pmc(index), |unit| match unit {
            Unit::X86(x86) => x86.rdpmc(index),
            Unit::Fake => Ok(0),
            Unit::Beri(_) | Unit::Absent => Err(Reason::Unknown),
        })
    }

    /// Executes RDHWR, which only BERI has.
    pub fn rdhwr(&mut self, register: u32, selector: u32) -> Result<u64, Fault> {
        self.access(Register::Hwr(register, selector), |unit| match unit {
            Unit::Beri(beri) => beri.read(register, selector).ok_or(Reason::Unknown),
            _ => Err(Reason::Unknown),
        })
    }

    /// Makes `event` happen `n` times in `ring`.
    ///
    /// On x86 it counts in each running counter that selects the event and the ring. A counter
    /// wraps at its width and sets its overflow bit. BERI ignores the ring, except that INST also
    /// advances INST_USER or INST_KERNEL.
    ///
    /// A counter with its interrupt bit set raises an interrupt when it wraps. With Intel's debug
    /// control bit 12 it also freezes the counters, even if the interrupt is masked: version 4 and
    /// later set status bit 59, and earlier ones clear global control. From version 4, debug
    /// control bit 11 likewise sets status bit 58. All `n` events count before the freeze, so those
    /// beyond [`Pmu::until_interrupt`] are skid.
    ///
    /// A Nehalem counter counts every event twice once it has started on its first event, or on
    /// another than its last, without having been primed in between.
    pub fn cause(&mut self, event: Event, ring: Ring, n: u64) {
        match &mut self.unit {
            Unit::X86(x86) => {
                if x86.cause(event, ring, n) {
                    self.raise_interrupt();
                }
            }
            Unit::Beri(beri) => beri.cause(event.selector, ring, n),
            Unit::Absent | Unit::Fake => {}
        }
    }

    /// Lets time pass in the kernel: `cycles` core cycles, and on Intel as many of the reference
    /// cycles that fixed counter 2 counts. Both count in full before any freeze.
    pub fn run(&mut self, cycles: u64) {
        match &mut self.unit {
            Unit::X86(x86) => {
                if x86.run(cycles) {
                    self.raise_interrupt();
                }
            }
            Unit::Beri(beri) => beri.run(cycles),
            Unit::Absent | Unit::Fake => {}
        }
    }

    /// How many more of `event` in `ring` make the first interrupting counter wrap: at least 1, or
    /// `None` if no such counter now counts it. The APIC's mask makes no difference.
    pub fn until_interrupt(&self, event: Event, ring: Ring) -> Option<u64> {
        match &self.unit {
            Unit::X86(x86) => x86.until_interrupt(event, ring),
            _ => None,
        }
    }

    /// Returns and clears the one latched NMI. Stopping or clearing its counter does not withdraw
    /// it, and neither does masking.
    pub fn take_interrupt(&mut self) -> bool {
        core::mem::take(&mut self.latched)
    }

    /// Masks or unmasks the local APIC's performance-counter entry. The interrupt of an overflow
    /// that finds it masked is lost. This does not add to [`Pmu::accesses`].
    pub fn set_interrupt_masked(&mut self, masked: bool) {
        self.masked = masked;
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
        if let Unit::X86(x86) = &mut self.unit {
            x86.hold_for_firmware(Counter::Programmable(programmable));
        }
    }

    /// Starts a fixed counter in both rings for firmware. The driver must leave it alone.
    pub fn hold_fixed_for_firmware(&mut self, index: u32) {
        if let Unit::X86(x86) = &mut self.unit {
            x86.hold_for_firmware(Counter::Fixed(index));
        }
    }

    /// Sets status bits 58 and 59 on Intel's version 4 and later, as a driver that crashed in its
    /// interrupt handler would leave them. Nothing counts until bit 59 is cleared.
    pub fn leave_frozen(&mut self) {
        if let Unit::X86(x86) = &mut self.unit {
            x86.leave_frozen();
        }
    }

    /// Sets every counter so that `headroom` more events make it wrap to zero.
    pub fn set_counters_near_wrap(&mut self, headroom: u64) {
        match &mut self.unit {
            Unit::X86(x86) => x86.set_near_wrap(headroom),
            Unit::Beri(beri) => beri.set_near_wrap(headroom),
            Unit::Absent | Unit::Fake => {}
        }
    }

    /// Every control and status register.
    pub fn control_state(&self) -> ControlState {
        match &self.unit {
            Unit::X86(x86) => x86.control.clone(),
            _ => ControlState::default(),
        }
    }

    /// Every counter.
    pub fn counter_values(&self) -> CounterValues {
        let mut values = CounterValues::default();
        match &self.unit {
            Unit::X86(x86) => (values.programmable, values.fixed) = (x86.programmable, x86.fixed),
            Unit::Beri(beri) => values.beri = beri.values,
            Unit::Absent | Unit::Fake => {}
        }
        values
    }

    /// The first wrong write that silicon would have tolerated.
    pub fn violation(&self) -> Option<Violation> {
        match &self.unit {
            Unit::X86(x86) => x86.violation,
            _ => None,
        }
    }

    /// How often RDMSR, WRMSR, RDPMC and RDHWR have been executed, with or without a fault.
    pub fn accesses(&self) -> u64 {
        self.accesses
    }

    fn raise_interrupt(&mut self) {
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
        instruction(&mut self.unit).map_err(|reason| Fault { register, reason })
    }
}
