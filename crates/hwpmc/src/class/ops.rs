//! What a class of counters does for the engine.

use core::ops::Range;

use pmc_abi::op::{Allocate, ArmCore};
use pmc_abi::rules::{Refusal, members};
use pmc_abi::{Caps, Class, Features, Live, MdFields, NAME_MAX};

use super::payload::{BranchRecords, EnergyMeter, PreciseRecord};
use crate::{IrqOff, Pinned, Pmi, Result, Ring, Sleepable};

/// What does not change about a class.
#[derive(Clone, Copy, Debug)]
pub struct ClassInfo {
    /// Its number.
    pub class: Class,
    /// What it can do.
    pub caps: Caps,
    /// The bits in a counter.
    pub width: u32,
    /// How many rows it has.
    pub rows: u32,
    /// Whether a system-mode counter is the register's own value, which any number of owners may
    /// read and none may stop or write.
    pub shareable: bool,
}

/// A row's name.
#[derive(Clone, Copy, Debug)]
pub enum RowName {
    /// This text alone.
    Plain(&'static str),
    /// This text, then the row's number in its class.
    Numbered(&'static str),
}

/// An event as its class encodes it. Only the class reads `selector` and `extra`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// What to count.
    pub selector: u64,
    /// Whatever else the class needs.
    pub extra: u64,
    /// The bits after which this event's count wraps.
    pub width: u32,
    /// Whether the event's rate is bounded, so that any sampling period is safe.
    pub is_clock: bool,
    /// Whether its samples are precise.
    pub is_precise: bool,
    /// Whether it takes the next row too.
    pub is_pair: bool,
    /// Whether the hardware lets some of its events stray to or from another CPU's counter.
    pub is_disturbed: bool,
}

/// An event on one kind of core.
#[derive(Clone, Copy, Debug, Default)]
pub struct KindEncoding {
    /// What the request asks for, unless the counter never runs on this kind or it lacks the event.
    pub fields: Option<MdFields>,
    /// What the class makes of that.
    pub config: Option<Config>,
}

impl Config {
    /// For a counter that stays at 0, since its owner counts the event on another CPU of the domain.
    /// No event on a shared counter has such a selector.
    pub(crate) const SILENT: Self = Self {
        selector: 0,
        extra: 0,
        width: 64,
        is_clock: false,
        is_precise: false,
        is_pair: false,
        is_disturbed: false,
    };
}

/// Where a row's count can be had, other than from its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    /// Nowhere.
    Hidden,
    /// It changes only in [`ClassOps::software_event`], so the engine can keep a copy up to date.
    Software,
    /// From a register that programs can always read.
    Public(Live),
    /// From a register that programs can read after [`Kernel::allow_user_reads`](crate::Kernel).
    Gated(Live),
}

/// When a row that has overflowed is to interrupt next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// At the end of its period, as usual.
    EachPeriod,
    /// As late as the hardware allows. It goes on counting, and each period that ends meanwhile is
    /// reported as a lost sample.
    Throttled,
}

/// Where a row's sampling stood when it stopped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unfinished {
    /// Periods that have ended, and that no interrupt has reported yet.
    pub due: u64,
    /// The events that are left of the current period.
    pub left: u64,
    /// Whether it has overflowed, and its NMI is still to come.
    pub owes_interrupt: bool,
}

/// What a software event has done, as two sets of rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hit {
    /// Those that counted it.
    pub counted: u64,
    /// Those whose sampling period it has ended.
    pub due: u64,
}

/// The operations of a class. Rows are numbered from 0 within the class, and an operation that
/// takes an [`IrqOff`] acts on that CPU.
///
/// To count, the engine calls `begin` and `start`, then `stop` and `end`. The count is the
/// difference between the two values. To sample, it also calls `arm` before `start` and `disarm`
/// after `stop`, neither of which may change what the row reads as.
pub trait ClassOps: Send + Sync {
    /// Describes the class.
    fn info(&self) -> ClassInfo;
    /// Names its rows.
    fn describe(&self) -> RowName;

    /// The CPU's base frequency, if the class knows it.
    fn base_mhz(&self) -> Option<u32> {
        None
    }

    /// Fills in those of the machine's features that it provides.
    fn features(&self, _cx: &mut Sleepable, _features: &mut Features) {}
    /// The model and the events of a kind of Arm core.
    fn arm_core(&self, _kind: usize) -> Option<ArmCore> {
        None
    }
    /// The CPUs' last branches, if this class keeps them.
    fn branch_records(&self) -> Option<&dyn BranchRecords> {
        None
    }
    /// The packages' energy, if this class counts it.
    fn energy_meter(&self) -> Option<&dyn EnergyMeter> {
        None
    }

    /// Takes over this CPU's counters, at load. Returns the set of rows that are someone else's.
    fn cpu_init(&self, _irq: &IrqOff) -> u64 {
        0
    }
    /// Puts this CPU's registers back as they were, at unload.
    fn cpu_fini(&self, _irq: &IrqOff) {}

    /// Accepts a request on one of the set of `rows`, and returns that row and the encoding.
    fn allocate(&self, cx: &mut Sleepable, request: &Allocate, rows: u64) -> Result<(u32, Config)>;
    /// Like `allocate`, for an event that has its own fields for each kind of core. It sets the
    /// `config` of each of the `kinds` that has `fields` and can count them, and returns the row.
    fn allocate_by_kind(
        &self,
        _cx: &mut Sleepable,
        _request: &Allocate,
        _kinds: &mut [KindEncoding],
        _rows: u64,
    ) -> Result<u32> {
        Err(Refusal::CannotCount)
    }
    /// Whether the class itself knows which kinds of core have an event. Where there are several
    /// kinds, it is then given every request through `allocate_by_kind`.
    fn knows_each_kind(&self) -> bool {
        false
    }
    /// Whether `row` is one and the same counter on two CPUs.
    fn is_common_to(&self, _row: u32, _cpus: [u32; 2]) -> bool {
        false
    }

    /// The class's events, if the kernel defines them at run time: the range that holds their codes.
    fn dynamic_events(&self) -> Option<Range<u32>> {
        None
    }
    /// Undoes `allocate`. No CPU has the event configured any more.
    fn release(&self, _cx: &mut Sleepable, _row: u32, _config: &Config) {}

    /// Programs a stopped row with an event, or clears it.
    fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>);
    /// The event that a row is programmed with.
    fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config>;
    /// The row's register.
    fn read(&self, irq: &IrqOff, row: u32) -> u64;
    /// Like `read`, but it also works in the overflow interrupt, so that a sample can carry the
    /// count. It gives `None` if the register cannot be read just now, or never in that context.
    fn peek(&self, _cpu: &Pinned, _row: u32, _config: &Config) -> Option<u64> {
        None
    }
    /// Sets a stopped row's register, where and as far as that is possible.
    fn write(&self, _irq: &IrqOff, _row: u32, _value: u64) {}
    /// Lets a set of configured rows count, from the same instant if the hardware can.
    fn start(&self, _irq: &IrqOff, _rows: u64) {}
    /// Stops a set of rows, at the same instant if the hardware can.
    fn stop(&self, _irq: &IrqOff, _rows: u64) {}
    /// Zeroes a set of rows, running or not, at the same instant if the hardware can.
    fn reset(&self, irq: &IrqOff, rows: u64) {
        members(rows).for_each(|row| self.write(irq, row, 0));
    }
    /// Has a configured row hand over a sample after `first` events, and then after every `period`.
    /// A class with [`Caps::INTERRUPT`] must implement this and `disarm`.
    fn arm(&self, _irq: &IrqOff, _row: u32, _first: u64, _period: u64) {}
    /// Undoes `arm` for a row that has stopped.
    fn disarm(&self, _irq: &IrqOff, _row: u32) -> Unfinished {
        Unfinished::default()
    }
    /// Whether some row is armed in a way that is no longer safe. The engine asks at each tick and
    /// after a module has been loaded.
    fn must_rearm(&self, _irq: &IrqOff) -> bool {
        false
    }
    /// Where the event of a precise row's due sample happened. It is known during `interrupt`'s
    /// call of `visit`, and before `disarm`.
    fn precise_record(&self, _cpu: &Pinned, _row: u32) -> Option<PreciseRecord> {
        None
    }
    /// The name of the event with this code, if the class knows one.
    fn event_name(&self, _cx: &mut Sleepable, _event: u32) -> Option<[u8; NAME_MAX]> {
        None
    }
    /// The number by which a program can read the row's register.
    fn msr(&self, _row: u32) -> Option<u32> {
        None
    }
    /// Where else the row's count can be had.
    fn exposure(&self, _row: u32) -> Exposure {
        Exposure::Hidden
    }

    /// Configures a row and reads it. A context switch makes one call where it would make two.
    fn begin(&self, irq: &IrqOff, row: u32, config: &Config) -> u64 {
        self.configure(irq, row, Some(config));
        self.read(irq, row)
    }
    /// Reads a row that has stopped, and clears its event, also in one call.
    fn end(&self, irq: &IrqOff, row: u32) -> u64 {
        let value = self.read(irq, row);
        self.configure(irq, row, None);
        value
    }

    /// A target's thread has come onto this CPU, and these rows are about to start for it.
    fn switch_in(&self, _irq: &IrqOff, _rows: u64) {}
    /// It is leaving, and these rows have stopped.
    fn switch_out(&self, _irq: &IrqOff, _rows: u64) {}
    /// Counts a software event. Returns `None` if such events are another class's business.
    fn software_event(&self, _irq: &IrqOff, _code: u32, _ring: Ring) -> Option<Hit> {
        None
    }
    /// Handles an overflow interrupt, and returns whether one of this class's counters raised it.
    /// It reloads each row that has overflowed, as `pace` says, and calls `visit` with the row and
    /// the number of its periods that have ended.
    fn interrupt(&self, _pmi: &Pmi, _pace: Pace, _visit: &mut dyn FnMut(u32, u64)) -> bool {
        false
    }
    /// Handles an interrupt that arrives after its overflow has been dealt with. The interrupt
    /// itself may have frozen the counters.
    fn late_interrupt(&self, _pmi: &Pmi) {}
}

/// The lowest of a set of rows.
pub(crate) fn first_row(rows: u64) -> Result<u32> {
    members(rows).next().ok_or(Refusal::NoFreeRow)
}
