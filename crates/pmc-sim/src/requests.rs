//! Well-formed requests for events of every class, and a workload that causes them all.

use hwpmc::Ring;
use pmc_abi::op::{self, Allocate};
use pmc_abi::{
    ALL_ROWS_MAX, CPU_ANY, Class, CounterId, EVENT_BERI_FIRST, EVENT_ENERGY_FIRST,
    EVENT_SOFT_FIRST, EVENT_TSC, Flags, MdFields, Mode,
};
use pmc_model::Event;
use zerocopy::{FromZeros, IntoBytes};

use crate::Thread;

const fn numbered(class: Class, event: u32) -> Allocate {
    Allocate {
        caps: 0,
        cpu: CPU_ANY,
        class: class.0,
        event,
        flags: 0,
        mode: Mode::ProcessCounting as u32,
        id: CounterId(0),
        padding: 0,
        count: 0,
        md: MdFields::NONE,
    }
}

const fn encoded(class: Class, selector: u64, extra: u64) -> Allocate {
    Allocate {
        flags: Flags::EV_PMU.bits(),
        md: MdFields { auxiliary: extra, ..MdFields::of(selector) },
        ..numbered(class, 0)
    }
}

/// Counts a process's page faults.
pub const PAGE_FAULTS: Allocate = numbered(Class::SOFT, EVENT_SOFT_FIRST + 2);

/// These count its instructions. A machine takes at most two of them.
pub const INSTRUCTIONS: [Allocate; 4] = [
    encoded(Class::IAP, 0xC0, 0),
    encoded(Class::IAF, 0x100, 0),
    encoded(Class::K8, 0xC0, 0),
    numbered(Class::BERI, EVENT_BERI_FIRST + 1),
];

/// These count other things. Intel's are branches, cycles, offcore responses, load latency and the
/// front end's stalls.
pub const OTHERS: [Allocate; 13] = [
    numbered(Class::SOFT, EVENT_SOFT_FIRST),
    numbered(Class::SOFT, EVENT_SOFT_FIRST + 1),
    numbered(Class::TSC, EVENT_TSC),
    encoded(Class::IAP, 0xC4, 0),
    encoded(Class::IAP, 0x3C, 0),
    encoded(Class::IAP, 0x1B7, 0x1001),
    encoded(Class::IAP, 0x1CD, 4),
    encoded(Class::IAP, 0x1C6, 0x11),
    encoded(Class::IAF, 0x200, 0),
    encoded(Class::K8, 0x76, 0),
    numbered(Class::ENERGY, EVENT_ENERGY_FIRST),
    numbered(Class::ENERGY, EVENT_ENERGY_FIRST + 1),
    numbered(Class::ENERGY, EVENT_ENERGY_FIRST + 2),
];

/// All of those.
pub fn all() -> impl Iterator<Item = Allocate> {
    [PAGE_FAULTS].into_iter().chain(INSTRUCTIONS).chain(OTHERS)
}

impl Thread {
    /// Asks for the rows of a CPU that runs threads.
    #[must_use]
    pub fn rows(self, cpu: u32) -> Vec<op::RowInfo> {
        let mut rows = vec![op::RowInfo::new_zeroed(); ALL_ROWS_MAX];
        let header = op::RowsHeader { cpu, padding: 0 };
        let mut memory = [header.as_bytes(), rows.as_bytes()].concat();
        self.syscall(op::GETPMCINFO, &mut memory).expect("the CPU has rows");
        rows.as_mut_bytes().copy_from_slice(&memory[size_of_val(&header)..]);
        rows.retain(|row| row.name[0] != 0);
        rows
    }

    /// Causes this many each of page faults, instructions, branches and ticks of the TSC.
    pub fn work(self, times: u64) {
        const BERI_INSTRUCTIONS: u64 = 0x400;
        let is_beri = crate::state::with(|state| state.shape.model == crate::Model::Beri);
        self.cause(PAGE_FAULTS.event, Ring::User, times);
        self.execute(Event::plain(if is_beri { BERI_INSTRUCTIONS } else { 0xC0 }), times);
        self.execute(Event::plain(0xC4), times);
        self.spin(times);
    }
}
