//! The system call's operations, as short methods of a simulated thread.

#![allow(dead_code, reason = "each test file uses some of them")]

pub mod payloads;
pub mod sampled;

use libpmc::{Counter, Pmc};
use pmc_abi::{
    CPU_ANY, Class, CounterId, EVENT_TSC, Errno, Features, Flags, MdFields, Mode, NAME_MAX, op,
};
use pmc_sim::{Credentials, Shape, Sim, Thread};

pub type Outcome<T = ()> = Result<T, Errno>;

/// A process-mode counter of a software event or the TSC.
pub fn request(event: u32) -> op::Allocate {
    let class = if event == EVENT_TSC { Class::TSC } else { Class::SOFT };
    op::Allocate {
        cpu: CPU_ANY,
        class: class.0,
        event,
        mode: Mode::ProcessCounting as u32,
        ..Default::default()
    }
}

pub fn with_descendants(request: op::Allocate) -> op::Allocate {
    op::Allocate { flags: request.flags | Flags::DESCENDANTS.bits(), ..request }
}

pub fn on_cpu(request: op::Allocate, cpu: u32) -> op::Allocate {
    op::Allocate { cpu, mode: Mode::SystemCounting as u32, ..request }
}

/// A process-mode counter of a hardware event, by its encoding.
pub fn encoded(class: Class, md: MdFields) -> op::Allocate {
    op::Allocate { class: class.0, flags: Flags::EV_PMU.bits(), md, ..request(123) }
}

/// A machine, a process of root's, and that process's library.
pub fn boot(shape: Shape) -> (Sim, Thread, Pmc) {
    let sim = Sim::boot(&shape);
    let thread = sim.spawn(Credentials::ROOT);
    (sim, thread, Pmc::with_syscall(thread).unwrap())
}

pub fn value(counter: &Counter) -> u64 {
    counter.read().unwrap().value
}

pub trait Calls: Copy + Into<Thread> {
    fn allocate(self, request: op::Allocate) -> Outcome<CounterId> {
        let named = op::AllocateNamed { request, name: [0; NAME_MAX] };
        self.into().call(op::ALLOCATENAMED, named).map(|named| named.request.id)
    }

    /// Allocates one that has other fields on the `efficient` cores.
    fn allocate_hybrid(self, request: op::Allocate, efficient: MdFields) -> Outcome<CounterId> {
        let named = op::AllocateNamed { request, name: [0; NAME_MAX] };
        let hybrid = op::AllocateHybrid { named, efficient };
        Ok(self.into().call(op::ALLOCATEHYBRID, hybrid)?.named.request.id)
    }

    fn simple(self, operation: u32, id: CounterId) -> Outcome {
        self.into().call(operation, id).map(drop)
    }

    fn target(self, operation: u32, id: CounterId, pid: i32) -> Outcome {
        self.into().call(operation, op::Attach { id, pid }).map(drop)
    }

    fn read(self, id: CounterId) -> Outcome<u64> {
        let request = op::ReadWrite { flags: op::OLD_VALUE, id, value: 0 };
        Ok(self.into().call(op::PMCRW, request)?.value)
    }

    fn reading(self, id: CounterId) -> Outcome<op::Reading> {
        self.into().call(op::READ, op::Reading { id, ..Default::default() })
    }

    fn value_and_status(self, id: CounterId) -> Outcome<(u64, u32)> {
        self.reading(id).map(|it| (it.value, it.status))
    }

    fn features(self, cpu: u32) -> Outcome<Features> {
        self.into().call(op::GETFEATURES, Features { cpu, ..Default::default() })
    }

    fn write(self, id: CounterId, value: u64) -> Outcome {
        self.into().call(op::PMCRW, op::ReadWrite { flags: op::NEW_VALUE, id, value }).map(drop)
    }

    /// Allocates a counter, attaches it to `target` if it is in process mode, and starts it.
    fn count(self, request: op::Allocate, target: Thread) -> CounterId {
        let id = self.allocate(request).unwrap();
        if !id.mode().is_system() {
            self.target(op::PMCATTACH, id, target.pid()).unwrap();
        }
        self.simple(op::PMCSTART, id).unwrap();
        id
    }
}

impl Calls for Thread {}
