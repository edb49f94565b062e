//! An allocated counter.

use std::fmt;
use std::sync::Arc;

use pmc_abi::CounterId;

use crate::backend::Backend;
use crate::{Reading, Result};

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
    ///
    /// ```
    /// let pmc = libpmc::Pmc::open()?;
    /// let id = pmc.allocate(&libpmc::Request::process("page-faults"))?.into_id();
    /// pmc.counter(id).release()?;
    /// assert!(pmc.counter(id).read().is_err());
    /// # Ok::<(), libpmc::Error>(())
    /// ```
    #[must_use]
    pub fn into_id(mut self) -> CounterId {
        self.releases = false;
        self.id
    }

    /// Adds process `pid`, or the caller for 0, to the targets of a counter that is not running.
    ///
    /// ```
    /// use libpmc::{ErrorKind, Pmc, Request};
    ///
    /// let faults = Pmc::open()?.allocate(&Request::process("page-faults"))?;
    /// faults.attach(std::process::id().cast_signed())?;
    /// assert_eq!(faults.attach(0).unwrap_err().kind(), ErrorKind::AlreadyAttached);
    /// # Ok::<(), libpmc::Error>(())
    /// ```
    pub fn attach(&self, pid: i32) -> Result<()> {
        self.backend.attach(self.id, pid)
    }

    /// Does the same for 1 to 16 threads of process `pid`. The threads and children that they create
    /// do not count.
    pub fn attach_threads(&self, pid: i32, threads: &[i32]) -> Result<()> {
        if !(1..=pmc_abi::op::THREADS_MAX).contains(&threads.len())
            || threads.iter().any(|&tid| tid <= 0)
        {
            let why = "a counter takes 1 to 16 threads of one process";
            return Err(crate::Error::new(crate::ErrorKind::Invalid, why)
                .with_remedy("attach the whole process"));
        }
        self.backend.attach_threads(self.id, pid, threads)
    }

    /// Removes a target. What it has counted stays in the value.
    ///
    /// ```
    /// let faults = libpmc::Pmc::open()?.allocate(&libpmc::Request::process("page-faults"))?;
    /// faults.start()?;
    /// faults.detach(0)?;
    /// let before = faults.read()?;
    /// std::hint::black_box(vec![1u8; 64 << 20]);
    /// assert_eq!(faults.read()?.value, before.value);
    /// # Ok::<(), libpmc::Error>(())
    /// ```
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

    /// How many periods of a counter with [`OVERFLOWS_ONLY`](crate::Flags::OVERFLOWS_ONLY) have
    /// ended on `cpu`. On Linux such a counter runs, and has this figure, only while the log is open.
    ///
    /// ```
    /// use libpmc::{Flags, Mode, Pmc, Request};
    ///
    /// let pmc = Pmc::open()?;
    /// let _log = pmc.open_log(tempfile::tempfile()?)?;
    /// let request = Request::new("page-faults", Mode::ProcessSampling).count(1000);
    /// let counter = pmc.allocate(&request.flags(Flags::OVERFLOWS_ONLY))?;
    /// counter.start()?;
    /// std::hint::black_box(vec![1u8; 64 << 20]);
    /// counter.stop()?;
    /// let cpus = pmc.machine().active_cpus.iter();
    /// let periods: u64 = cpus.map(|&cpu| counter.overflows(cpu)).sum::<libpmc::Result<_>>()?;
    /// assert!(periods <= counter.read()?.value / 1000);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn overflows(&self, cpu: u32) -> Result<u64> {
        self.backend.overflows(self.id, cpu)
    }

    /// Sets the value of a counter that is not running, and returns the old one.
    ///
    /// ```
    /// let faults = libpmc::Pmc::open()?.allocate(&libpmc::Request::process("page-faults"))?;
    /// faults.write(100)?;
    /// assert_eq!((faults.write(0)?, faults.read()?.value), (100, 0));
    /// # Ok::<(), libpmc::Error>(())
    /// ```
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
