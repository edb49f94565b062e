//! The back end over `perf_event_open(2)`. It does in the library what the driver does in FreeBSD.
//!
//! Each folder uses only those before it: `sys`, `target`, `pmu`, `rows`, `record`, `watch`, `log`,
//! `counter`, `owner`, `thread`.

mod counter;
mod log;
mod owner;
mod pmu;
mod record;
mod rows;
mod sys;
mod target;
mod thread;
mod watch;

use std::os::fd::BorrowedFd;
use std::sync::OnceLock;

use pmc_abi::op::{self, Allocate, RowInfo};
use pmc_abi::rules::{Refusal, check_target};
use pmc_abi::{Class, CounterId};
use pmc_events::{Catalog, Event};

use self::counter::Part;
use self::owner::Owner;
use self::owner::current::{self, with_owner};
use self::pmu::machine::Platform;
use self::pmu::soft;
use self::rows::numbering::describe_rows;
pub(crate) use self::sys::fork::during_fork;
pub use self::sys::host::{Host, OpenCall, present};
pub(crate) use self::sys::limit::restore_file_limit;
pub use self::target::stat::ProcessStat;
pub use self::watch::lifetime::Lifetime;
use crate::backend::{Backend, ThreadSource};
use crate::error::{IntoError, OrRefuse};
use crate::{Error, Machine, Reading, Result, Service, Statistics};

pub(crate) struct Linux {
    platform: Platform,
    /// See [`Platform::can_count`].
    allowed: [OnceLock<bool>; 2],
}

impl Linux {
    pub fn open() -> Result<Self> {
        sys::limit::make_room(0);
        Ok(Self { platform: Platform::probe()?, allowed: Default::default() })
    }
}

/// Whether a target of one of this process's counters is known to have had a child. For the project's
/// tools: not a stable API.
#[must_use]
pub fn has_any_target_forked() -> bool {
    current::lock().counters.iter().any(counter::PerfCounter::has_forked)
}

impl Backend for Linux {
    fn machine(&self) -> &Machine {
        &self.platform.machine
    }

    fn soft_events(&self) -> Result<Vec<(String, u32)>> {
        Ok(soft::soft_events())
    }

    fn can_count(&self, event: &Event) -> bool {
        self.platform.can_count(event, &self.allowed)
    }

    fn kernel_event(
        &self,
        specifier: &str,
        catalog: &Catalog,
        known: std::result::Result<&Event, &pmc_events::Error>,
    ) -> Option<Result<Event>> {
        self.platform.resolve(specifier, catalog, known)
    }

    fn domain(&self, event: &Event, cpu: u32) -> Option<crate::Domain> {
        self.platform.domain(event, cpu)
    }

    fn units(&self, event: &Event) -> usize {
        self.platform.units(event)
    }

    fn kernel_events(&self, class: Class) -> Vec<Event> {
        self.platform.list(class)
    }

    fn rows(&self, cpu: u32) -> Result<Vec<RowInfo>> {
        with_owner(|owner| {
            self.platform.machine.cpus().check(cpu).or_refuse()?;
            Ok(describe_rows(&self.platform.machine, &owner.row_table(), cpu))
        })
    }

    fn set_row_enabled(&self, cpu: u32, row: u32, enabled: bool) -> Result<()> {
        with_owner(|owner| {
            self.platform.machine.cpus().check(cpu).or_refuse()?;
            if row >= self.platform.machine.row_count() {
                return Err(Refusal::NoSuchRow.into_error());
            }
            owner.row_table().set_row_enabled(cpu, row, enabled)
        })
    }

    fn statistics(&self) -> Result<Statistics> {
        with_owner(|owner| {
            let (syscalls, syscall_errors) = owner.flush_calls(&owner.row_table());
            Ok(Statistics { syscalls, syscall_errors, ..Statistics::default() })
        })
    }

    fn allocate(
        &self,
        event: &Event,
        request: &Allocate,
        service: Option<&Service>,
    ) -> Result<CounterId> {
        with_owner(|owner| match service {
            None => owner.allocate(&self.platform, event, request),
            Some(Service::Cgroup(path)) => {
                owner.allocate_for_cgroup(&self.platform, event, request, path)
            }
            Some(Service::Jail(_)) => {
                Err(Error::unsupported("Linux has no jails", "name a cgroup"))
            }
        })
    }

    fn thread_counter(&self, event: &Event, request: &Allocate) -> Result<Box<dyn ThreadSource>> {
        Ok(Box::new(thread::ThreadEvents::open(&self.platform, event, request)?))
    }

    fn release(&self, id: CounterId) -> Result<()> {
        with_owner(|owner| owner.release(id))
    }

    fn attach(&self, id: CounterId, pid: i32) -> Result<()> {
        with_owner(|owner| owner.attach(id, pid, Part::Whole))
    }

    fn attach_threads(&self, id: CounterId, pid: i32, threads: &[i32]) -> Result<()> {
        with_owner(|owner| owner.attach(id, pid, Part::Threads(threads)))
    }

    fn attach_on_exec(&self, id: CounterId, pid: i32) -> Result<()> {
        with_owner(|owner| owner.attach(id, pid, Part::FromExec))
    }

    fn detach(&self, id: CounterId, pid: i32) -> Result<()> {
        with_owner(|owner| {
            check_target(id.mode(), pid).or_refuse()?;
            owner.detach(id, pid)
        })
    }

    fn before_reaping(&self, pid: i32) {
        current::lock().counters.iter_mut().for_each(|counter| counter.settle(pid));
    }

    fn start(&self, id: CounterId) -> Result<()> {
        self.group(op::GROUP_START, &[id], &mut [])
    }

    fn stop(&self, id: CounterId) -> Result<()> {
        self.group(op::GROUP_STOP, &[id], &mut [])
    }

    fn read(&self, id: CounterId) -> Result<Reading> {
        with_owner(|owner| {
            owner.before_read(id)?;
            owner.counter(id)?.read()
        })
    }

    fn overflows(&self, id: CounterId, cpu: u32) -> Result<u64> {
        self.platform.machine.cpus().check(cpu).or_refuse()?;
        with_owner(|owner| {
            if !owner.counter(id)?.counts_overflows() {
                return Err(Refusal::BadFlags.into_error());
            }
            let overflows = owner.log()?.change(|recorder| recorder.overflows(id, cpu));
            overflows.ok_or(Refusal::NoLog).or_refuse()
        })
    }

    fn group(&self, action: u32, ids: &[CounterId], readings: &mut [Reading]) -> Result<()> {
        with_owner(|owner| match action {
            op::GROUP_START => owner.start(&self.platform.machine, ids),
            op::GROUP_STOP => owner.stop(ids),
            _ => owner.read(ids, readings),
        })
    }

    fn write(&self, id: CounterId, value: u64) -> Result<u64> {
        with_owner(|owner| owner.counter(id)?.write(value))
    }

    fn clock_rate(&self, event: &Event) -> Option<u64> {
        soft::clock_rate(event)
    }

    fn open_log(&self, file: BorrowedFd<'_>) -> Result<()> {
        with_owner(|owner| owner.open_log(file, &self.platform.machine))
    }

    fn flush_log(&self) -> Result<()> {
        with_owner(|owner| owner.log()?.flush())
    }

    fn write_log(&self, word: u32) -> Result<()> {
        with_owner(|owner| owner.log()?.write(word))
    }

    fn close_log(&self) -> Result<()> {
        with_owner(Owner::close_log)?.write_out()
    }

    fn drop_log(&self) -> Result<()> {
        with_owner(Owner::take_log).map(log::LogFile::finish)
    }

    fn set_count(&self, id: CounterId, count: u64) -> Result<()> {
        match id.mode().is_sampling() {
            true => with_owner(|owner| owner.set_period(id, count)),
            false => self.write(id, count).map(drop),
        }
    }
}
