//! An allocated counter, and what reading it gives.

use std::fmt;
use std::sync::Arc;

use pmc_abi::CounterId;

use crate::Result;
use crate::backend::Backend;

/// Where a figure comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A counter that saw all that was asked for.
    Counter,
    /// A counter that saw only user mode, since Linux allows this user no more.
    UserModeOnly,
    /// The kernel's resource usage, since Linux allows this user no counter for it. For a command's
    /// context switches it includes the children that the command waited for.
    ResourceUsage,
}

/// A counter's value, with what is known of its quality.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reading {
    /// The count, modulo 2^64. For the TSC in system mode, the register itself.
    pub value: u64,
    /// Where it comes from.
    pub source: Source,
    /// Whether a process that the counter should cover was not counted: one that gained privilege
    /// by exec, or a descendant that the owner may not debug.
    pub incomplete: bool,
}

/// A counter that this process owns. It is released when dropped, and when the process execs or
/// exits.
///
/// When a call returns, it has taken effect on every CPU, also for a target that is running.
pub struct Counter {
    pub(crate) backend: Arc<dyn Backend>,
    id: CounterId,
    releases: bool,
}

impl Counter {
    pub(crate) fn new(backend: Arc<dyn Backend>, id: CounterId) -> Self {
        Self { backend, id, releases: true }
    }

    /// Its id, which also gives its CPU, mode, class and row.
    #[must_use]
    pub fn id(&self) -> CounterId {
        self.id
    }

    /// Gives up the counter without releasing it. [`Pmc::counter`](crate::Pmc::counter) takes it
    /// back.
    #[must_use]
    pub fn into_id(mut self) -> CounterId {
        self.releases = false;
        self.id
    }

    /// Adds process `pid`, or the caller for 0, to the targets of a counter that is not running.
    pub fn attach(&self, pid: i32) -> Result<()> {
        self.backend.attach(self.id, pid)
    }

    /// Removes a target. What it has counted stays in the value.
    pub fn detach(&self, pid: i32) -> Result<()> {
        self.backend.detach(self.id, pid)
    }

    /// Starts counting. A process-mode counter that has never had a target attaches to the caller.
    pub fn start(&self) -> Result<()> {
        self.backend.start(self.id)
    }

    /// Stops counting. The value stays.
    pub fn stop(&self) -> Result<()> {
        self.backend.stop(self.id)
    }

    /// Reads the value, which includes every event up to this call.
    pub fn read(&self) -> Result<Reading> {
        self.backend.read(self.id)
    }

    /// Sets the value of a counter that is not running, and returns the old one.
    pub fn write(&self, value: u64) -> Result<u64> {
        self.backend.write(self.id, value)
    }

    /// Sets a sampling counter's period, or a counting counter's value. It must not be running.
    pub fn set_count(&self, count: u64) -> Result<()> {
        self.backend.set_count(self.id, count)
    }

    /// Releases the counter, as dropping it does, and reports a failure.
    pub fn release(mut self) -> Result<()> {
        self.releases = false;
        self.backend.release(self.id)
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        if self.releases {
            // It fails only if the counter is gone already.
            let _ = self.backend.release(self.id);
        }
    }
}

impl fmt::Debug for Counter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Counter({:#010x})", self.id.0)
    }
}
