//! The system call's operations, as short methods of a simulated thread.

#![allow(dead_code, reason = "each test file uses some of them")]

pub mod payloads;
pub mod sampled;

use pmc_abi::{CPU_ANY, Class, CounterId, EVENT_TSC, Errno, Flags, Mode, NAME_MAX, op};
use pmc_sim::Thread;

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

pub trait Calls: Copy + Into<Thread> {
    fn allocate(self, request: op::Allocate) -> Outcome<CounterId> {
        let named = op::AllocateNamed { request, name: [0; NAME_MAX] };
        self.into().call(op::ALLOCATENAMED, named).map(|named| named.request.id)
    }

    fn simple(self, operation: u32, id: CounterId) -> Outcome {
        self.into().call(operation, id).map(drop)
    }

    fn target(self, operation: u32, id: CounterId, pid: i32) -> Outcome {
        self.into().call(operation, op::Attach { id, pid }).map(drop)
    }

    fn read(self, id: CounterId) -> Outcome<u64> {
        self.into()
            .call(op::PMCRW, op::ReadWrite { flags: op::OLD_VALUE, id, value: 0 })
            .map(|rw| rw.value)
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
