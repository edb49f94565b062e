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
use pmc_abi::rules::{Refusal, Start, check_target};
use pmc_abi::{Caps, Class, CounterId};
use pmc_events::Event;

use self::counter::PerfCounter;
use self::owner::Owner;
use self::owner::current::{self, with_owner};
use self::pmu::meter::Meter;
use self::pmu::{features, machine, soft};
use self::rows::numbering::describe_rows;
pub(crate) use self::sys::fork::during_fork;
pub use self::sys::host::{Host, OpenCall, present};
pub use self::target::stat::ProcessStat;
pub use self::watch::lifetime::Lifetime;
use crate::backend::{Backend, ThreadSource};
use crate::error::{IntoError, OrRefuse};
use crate::{Machine, Reading, Result, Statistics};

pub(crate) struct Linux {
    machine: Machine,
    may_use_pmu: OnceLock<bool>,
}

impl Linux {
    pub fn open() -> Result<Self> {
        Ok(Self { machine: machine::probe()?, may_use_pmu: OnceLock::new() })
    }
}

impl Backend for Linux {
    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn soft_events(&self) -> Result<Vec<(String, u32)>> {
        Ok(soft::soft_events())
    }

    fn can_count(&self, event: &Event) -> bool {
        // A PMU's events are all allowed or denied alike, and there can be thousands.
        if event.class == Class::ENERGY {
            Meter::choose(event, self.machine.active_cpus.first().copied()).is_ok()
        } else if event.caps.contains(Caps::PRECISE) && features::precision() == 0 {
            false
        } else if event.class.is_hardware() {
            *self.may_use_pmu.get_or_init(|| Meter::choose(event, None).is_ok())
        } else {
            Meter::choose(event, None).is_ok()
        }
    }

    fn rows(&self, cpu: u32) -> Result<Vec<RowInfo>> {
        with_owner(|owner| {
            self.machine.cpus().check(cpu).or_refuse()?;
            Ok(describe_rows(&self.machine, &owner.row_table(), cpu))
        })
    }

    fn set_row_enabled(&self, cpu: u32, row: u32, enabled: bool) -> Result<()> {
        with_owner(|owner| {
            self.machine.cpus().check(cpu).or_refuse()?;
            if row >= self.machine.row_count() {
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

    fn allocate(&self, event: &Event, request: &Allocate) -> Result<CounterId> {
        with_owner(|owner| owner.allocate(&self.machine, event, request))
    }

    fn thread_counter(&self, event: &Event, request: &Allocate) -> Result<Box<dyn ThreadSource>> {
        Ok(Box::new(thread::ThreadEvents::open(&self.machine, event, request)?))
    }

    fn release(&self, id: CounterId) -> Result<()> {
        with_owner(|owner| owner.release(id))
    }

    fn attach(&self, id: CounterId, pid: i32) -> Result<()> {
        with_owner(|owner| owner.attach(id, pid, false))
    }

    fn attach_on_exec(&self, id: CounterId, pid: i32) -> Result<()> {
        with_owner(|owner| owner.attach(id, pid, true))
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
        with_owner(|owner| owner.counter(id)?.read())
    }

    fn overflows(&self, id: CounterId, cpu: u32) -> Result<u64> {
        self.machine.cpus().check(cpu).or_refuse()?;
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
            op::GROUP_START => {
                let has_log = owner.has_open_log();
                for &id in ids {
                    if owner.counter(id)?.check_start(has_log)? == Start::AttachOwner {
                        owner.attach(id, 0, false)?;
                    }
                }
                owner.check_groups(ids)?;
                ids.iter().try_for_each(|&id| owner.if_logging(id, PerfCounter::hook))?;
                ids.iter().try_for_each(|&id| owner.counter(id)?.start())?;
                // A group's members must be counting by its first sample.
                let of_kind =
                    |samples| ids.iter().filter(move |id| id.mode().is_sampling() == samples);
                (of_kind(false).chain(of_kind(true))).try_for_each(|&id| {
                    owner.if_logging(id, |_, recorder| recorder.set_running(id, true))
                })
            }
            op::GROUP_STOP => {
                ids.iter()
                    .try_for_each(|&id| owner.counter(id)?.progress.check_stop().or_refuse())?;
                ids.iter().try_for_each(|&id| {
                    owner.if_logging(id, |_, recorder| recorder.set_running(id, false))
                })?;
                ids.iter().try_for_each(|&id| owner.counter(id)?.stop())
            }
            _ => ids
                .iter()
                .zip(readings)
                .try_for_each(|(&id, to)| owner.counter(id)?.read().map(|reading| *to = reading)),
        })
    }

    fn write(&self, id: CounterId, value: u64) -> Result<u64> {
        with_owner(|owner| owner.counter(id)?.write(value))
    }

    fn clock_rate(&self, event: &Event) -> Option<u64> {
        soft::clock_rate(event)
    }

    fn open_log(&self, file: BorrowedFd<'_>) -> Result<()> {
        with_owner(|owner| owner.open_log(file, &self.machine))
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
