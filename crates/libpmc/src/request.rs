//! What to allocate.

use std::path::PathBuf;

use pmc_abi::{Flags, Mode};

/// On Linux, with `LOG_PROCEXIT`: logs each thread's whole count as one PROCCSW record.
pub(crate) const LOG_THREADS: Flags = Flags::from_bits_retain(0x8000);

/// An event, and how to count it.
///
/// ```
/// use libpmc::Request;
///
/// let build = Request::process("page-faults,usr").descendants(true);
/// let cpu0 = Request::system("tsc", 0);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    pub(crate) event: String,
    pub(crate) mode: Mode,
    pub(crate) cpu: Option<u32>,
    pub(crate) flags: Flags,
    pub(crate) count: u64,
    pub(crate) multiplex: bool,
    pub(crate) service: Option<Service>,
    pub(crate) turn: Option<u32>,
    pub(crate) on_each_cpu: bool,
}

/// A set of processes that the system keeps, and that others can join at any time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Service {
    /// On Linux, the directory of a cgroup. It includes the cgroups below it.
    Cgroup(PathBuf),
    /// On FreeBSD, the jail with this id. It includes the jails inside it.
    Jail(u32),
}

impl Request {
    /// A counter in any mode. A system mode needs a [`cpu`](Self::cpu).
    pub fn new(event: impl Into<String>, mode: Mode) -> Self {
        let (event, flags) = (event.into(), Flags::empty());
        Self {
            event,
            mode,
            cpu: None,
            flags,
            count: 0,
            multiplex: false,
            service: None,
            turn: None,
            on_each_cpu: false,
        }
    }

    /// Counts `event` in all threads of the counter's targets.
    pub fn process(event: impl Into<String>) -> Self {
        Self::new(event, Mode::ProcessCounting)
    }

    /// Counts `event` on one CPU, whatever runs there.
    ///
    /// ```
    /// use libpmc::{ErrorKind, Pmc, Request};
    ///
    /// let pmc = Pmc::open()?;
    /// match pmc.allocate(&Request::system("page-faults", pmc.machine().active_cpus[0])) {
    ///     Ok(faults) => faults.start()?,
    ///     Err(error) => assert_eq!(error.kind(), ErrorKind::Denied),
    /// }
    /// # Ok::<(), libpmc::Error>(())
    /// ```
    pub fn system(event: impl Into<String>, cpu: u32) -> Self {
        Self::new(event, Mode::SystemCounting).cpu(cpu)
    }

    /// Makes all that runs in `service`, now or later, the targets of a counter in process mode. That
    /// takes the privilege of system mode.
    pub fn service(mut self, service: Service) -> Self {
        self.service = Some(service);
        self
    }

    /// Sets the CPU.
    pub fn cpu(mut self, cpu: u32) -> Self {
        self.cpu = Some(cpu);
        self
    }

    /// Sets whether a target's present and future descendants count too.
    pub fn descendants(mut self, on: bool) -> Self {
        self.flags.set(Flags::DESCENDANTS, on);
        self
    }

    /// Sets whether the counter may share its row in turns with the owner's others that may, so that
    /// there can be more of them than rows. Its value is then an estimate: see
    /// [`Reading::share`](crate::Reading::share). Such a counter can be set only to 0.
    ///
    /// ```
    /// let request = libpmc::Request::process("page-faults").multiplex(true);
    /// let faults = libpmc::Pmc::open()?.allocate(&request)?;
    /// faults.start()?;
    /// let reading = faults.read()?;
    /// println!("{} faults, from {:.0}% of the time", reading.value, 100.0 * reading.share());
    /// assert!(reading.turns.is_some());
    /// # Ok::<(), libpmc::Error>(())
    /// ```
    pub fn multiplex(mut self, on: bool) -> Self {
        self.multiplex = on;
        self
    }

    /// Logs PROCCSW records that add up to each thread's count. For `pmcstat`: not a stable API.
    #[doc(hidden)]
    pub fn log_threads(self) -> Self {
        let on_linux = Flags::LOG_PROCEXIT | LOG_THREADS;
        self.flags(if cfg!(target_os = "linux") { on_linux } else { Flags::LOG_PROCCSW })
    }

    /// Has a multiplexed counter take this turn or none. For the tools: not a stable API.
    #[doc(hidden)]
    pub fn turn(mut self, turn: Option<u32>) -> Self {
        self.turn = turn;
        self
    }

    /// Has a second counter of a shared event in one domain stay at 0, where it would be refused. For
    /// the C library: not a stable API.
    #[doc(hidden)]
    pub fn on_each_cpu(mut self) -> Self {
        self.on_each_cpu = true;
        self
    }

    /// Adds flags.
    pub fn flags(mut self, flags: Flags) -> Self {
        self.flags |= flags;
        self
    }

    /// Sets a counting counter's first value, or a sampling counter's period. The period is otherwise
    /// the event table's, else 65536, and for a clock the one that is nearest to 1 kHz.
    pub fn count(mut self, count: u64) -> Self {
        self.count = count;
        self
    }
}
