//! Making the kernel's services and the CPU's registers fail, and seeing what a failure leaves.

use std::collections::BTreeSet;

use hwpmc::{Pid, Signal};

use crate::Sim;
use crate::state::{State, with};

/// Something that can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// An allocation of memory, of a page, of a mapping or of a log's thread.
    Allocation,
    /// A copy from or to the caller's memory.
    Copy,
    /// A probe's access to an MSR. One that puts a changed register back is spared: nothing could
    /// make up for it.
    Probe,
}

/// An access to an MSR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// RDMSR.
    Read(u32),
    /// WRMSR.
    Write(u32),
}

/// What the driver has done with the MSRs, on any CPU.
#[derive(Clone, Debug, Default)]
pub struct Accesses {
    /// With a guard, and no fault.
    pub tried: BTreeSet<Access>,
    /// With no guard.
    pub trusted: BTreeSet<Access>,
}

#[derive(Default)]
pub(crate) struct Faults {
    /// What is to fail once, and after how many successes.
    next: Option<(Fault, u32)>,
    /// What fails always.
    pub broken: Vec<Access>,
    pub accesses: Accesses,
}

impl Faults {
    /// Whether this use of a service is the one to fail.
    pub fn strikes(&mut self, fault: Fault) -> bool {
        let Some((_, successes)) = self.next.filter(|&(next, _)| next == fault) else {
            return false;
        };
        self.next = successes.checked_sub(1).map(|successes| (fault, successes));
        successes == 0
    }
}

/// What the driver has of the kernel's, apart from memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// Each process, whether it is watched, its holds and its signals.
    pub processes: Vec<(Pid, bool, u32, Vec<Signal>)>,
    /// The users of each software event.
    pub event_users: Vec<u32>,
    /// The logs that are open.
    pub logs: usize,
    /// Whether every exec calls the hook.
    pub watches_all_execs: bool,
    /// The pages that it holds.
    pub wired_pages: usize,
    /// Those that it has mapped into programs.
    pub mapped_pages: usize,
}

impl State {
    /// Whether the next allocation succeeds.
    pub(crate) fn allocates(&mut self) -> bool {
        let succeeds = !self.faults.strikes(Fault::Allocation);
        self.tally.allocations += u64::from(succeeds);
        succeeds
    }
}

impl Sim {
    /// Runs `work`, in which the `fault` comes after this many `successes`. Also returns whether it came.
    pub fn with_fault<R>(fault: Fault, successes: u32, work: impl FnOnce() -> R) -> (R, bool) {
        with(|state| state.faults.next = Some((fault, successes)));
        (work(), with(|state| state.faults.next.take().is_none()))
    }

    /// Makes an access fault on every CPU from now on, as a hypervisor may.
    pub fn break_msr(&self, access: Access) {
        with(|state| state.faults.broken.push(access));
    }

    /// What the driver has done with the MSRs so far.
    #[must_use]
    pub fn accesses(&self) -> Accesses {
        with(|state| state.faults.accesses.clone())
    }

    /// What the driver has of the kernel's now.
    #[must_use]
    pub fn footprint(&self) -> Footprint {
        with(|state| Footprint {
            processes: (state.processes.iter())
                .map(|(&pid, it)| (pid, it.watched, it.holds, it.signals.clone()))
                .collect(),
            event_users: state.events.iter().map(|event| event.users).collect(),
            logs: state.logs.len(),
            watches_all_execs: state.watches_all_execs,
            wired_pages: state.wired_pages,
            mapped_pages: state.mapped_pages.len(),
        })
    }
}
