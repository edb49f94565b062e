//! The back end that speaks the `hwpmc` system call, to our module or to stock's.

mod explain;
mod features;
#[cfg(target_os = "freebsd")]
mod module;
mod stock;
mod syscall;
mod thread;

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;

use pmc_abi::arm::{Core, Midr, Pmceid};
use pmc_abi::op::{self, Allocate, EventInfo, EventsHeader, RowInfo, RowsHeader};
use pmc_abi::pmu::Outside;
use pmc_abi::{
    Caps, Class, CounterId, CpuType, EVENT_SOFT_COUNT, Features, GROUP_MAX, NAME_MAX, VERSION,
};
use pmc_events::{Cpu, Event};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use self::explain::explain;
#[cfg(target_os = "freebsd")]
pub use self::module::Module;
pub(crate) use self::stock::stock_cannot;
pub use self::syscall::Syscall;
use crate::backend::{Backend, ThreadSource, text_of};
use crate::{
    Abilities, ClassInfo, Domain, Error, ErrorKind, Machine, NoPmu, Reading, Result, Service,
    Source, Statistics, Turns,
};

pub(crate) struct FreeBsd<S> {
    syscall: Arc<S>,
    machine: Machine,
    /// Whether the module has the operations from 0x100 on, which FreeBSD's own lacks.
    has_extensions: bool,
}

impl<S: Syscall> FreeBsd<S> {
    pub fn open(syscall: S) -> Result<Self> {
        let machine = Machine::new(syscall.cpu_id().and_then(|id| id.parse().ok()), NoPmu::Driver);
        let mut this = Self { syscall: Arc::new(syscall), machine, has_extensions: false };
        let version = this.call(op::GETMODULEVERSION, VERSION)?;
        if version >> 24 != VERSION >> 24 {
            let (its, ours) = (version >> 24, VERSION >> 24);
            let why = format!("hwpmc has interface version {its}, and this needs {ours}");
            return Err(Error::new(ErrorKind::NoDriver, why));
        }
        let level = this.call(op::GETEXTENSIONS, 0u32).unwrap_or(0);
        this.has_extensions = level > 0;
        this.machine.is_stock = !this.has_extensions;
        this.machine.abilities.set(Abilities::all(), this.has_extensions);
        this.machine.abilities.set(
            Abilities::COPY_STACKS | Abilities::SAMPLE_WAITS | Abilities::CHOOSE_TARGETS,
            level >= 3,
        );

        let info = this.call(op::GETCPUINFO, op::CpuInfo::new_zeroed())?;
        this.machine.cpu_type = CpuType(info.cpu_type).to_string();
        this.machine.cpu_count = info.cpus;
        // A class with no rows is another name for one that has some.
        this.machine.classes = (info.classes.iter().take(info.class_count as usize))
            .filter(|class| class.rows > 0)
            .map(|it| {
                ClassInfo::new(Class(it.class), Caps::from_bits_retain(it.caps), it.width, it.rows)
            })
            .collect();
        if this.machine.row_count() != info.rows {
            let why = "hwpmc's classes do not add up to its rows";
            return Err(Error::new(ErrorKind::NoDriver, why));
        }
        this.machine.cpu = this.arm_cpu().or(this.machine.cpu);
        this.machine.active_cpus = (0..info.cpus).filter(|&cpu| this.rows(cpu).is_ok()).collect();
        Ok(this)
    }

    /// An Arm CPU with the events that its cores report, which stock's module does not tell. With
    /// more than two kinds of core, no one table fits the slower ones, so they are left unnamed.
    fn arm_cpu(&self) -> Option<Cpu> {
        self.machine.class(Class::ARMV8)?;
        let ask = |kind| self.call(op::GETARMCORE, op::ArmCore { kind, ..Default::default() }).ok();
        let mut kinds = (0..).map_while(ask).map(|it| (Midr(it.midr), it.pmceid));
        let core = |(midr, events)| Core { midr, pmceid: Some(Pmceid(events)) };
        let first = kinds.next()?;
        let slower = kinds.reduce(|(_, [a, b]), (_, [c, d])| (Midr(0), [a | c, b | d]));
        Some(Cpu::arm(core(first), slower.map(core)))
    }

    /// Makes a call whose argument is one structure, and returns that as the call left it.
    fn call<T: FromBytes + IntoBytes>(&self, operation: u32, mut argument: T) -> Result<T> {
        // SAFETY: each caller in this module passes the structure that `op` documents.
        match unsafe { self.syscall.call(operation, argument.as_mut_bytes()) } {
            Ok(()) => Ok(argument),
            Err(errno) => Err(explain(self, operation, argument.as_mut_bytes(), errno)),
        }
    }

    /// Makes a call whose argument is a header and `len` items, and returns its bytes.
    fn call_with_array<H, T>(&self, operation: u32, first_word: u32, len: u32) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size_of::<H>() + len as usize * size_of::<T>()];
        bytes[..4].copy_from_slice(first_word.as_bytes());
        // SAFETY: each caller in this file passes the header, item and length that `op` documents.
        match unsafe { self.syscall.call(operation, &mut bytes) } {
            Ok(()) => Ok(bytes),
            Err(errno) => Err(explain(self, operation, &bytes, errno)),
        }
    }
}

fn reading(raw: &op::Reading) -> Reading {
    let is_partial = raw.status & op::PARTIAL != 0;
    let turns = (raw.id.turn() != 0 || is_partial).then_some(Turns {
        counted: raw.value,
        enabled_ns: raw.enabled_ns,
        running_ns: raw.running_ns,
        partial: is_partial,
    });
    let value = turns.map_or(raw.value, |turns| turns.scaled());
    let source = if raw.status & op::DISTURBED != 0 { Source::Disturbed } else { Source::Counter };
    let incomplete = raw.status & op::INCOMPLETE != 0;
    Reading { value, source, incomplete, throttled: false, turns }
}

/// A group operation's argument. It is on the stack, so that a read causes no page fault.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct GroupArgument {
    header: op::GroupHeader,
    entries: [op::Reading; GROUP_MAX],
}

/// The items that follow a header of type `H`.
fn items<H, T: FromBytes>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes[size_of::<H>()..]
        .chunks_exact(size_of::<T>())
        .filter_map(|item| T::read_from_bytes(item).ok())
}

impl<S: Syscall> Backend for FreeBsd<S> {
    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn soft_events(&self) -> Result<Vec<(String, u32)>> {
        let (operation, class, most) = (op::GETDYNEVENTINFO, Class::SOFT.0, EVENT_SOFT_COUNT);
        let bytes = self.call_with_array::<EventsHeader, EventInfo>(operation, class, most)?;
        let count = EventsHeader::read_from_prefix(&bytes).map_or(0, |(header, _)| header.count);
        let events = items::<EventsHeader, EventInfo>(&bytes).take(count as usize);
        Ok(events.map(|event| (text_of(&event.name), event.code)).collect())
    }

    fn can_count(&self, event: &Event) -> bool {
        self.check_stock_can(event, &Allocate::default()).is_ok() && self.has_features_for(event)
    }

    fn rows(&self, cpu: u32) -> Result<Vec<RowInfo>> {
        let rows = self.machine.row_count();
        let bytes = self.call_with_array::<RowsHeader, RowInfo>(op::GETPMCINFO, cpu, rows)?;
        Ok(items::<RowsHeader, _>(&bytes).collect())
    }

    fn set_row_enabled(&self, cpu: u32, row: u32, enabled: bool) -> Result<()> {
        let state = if enabled { op::STATE_FREE } else { op::STATE_DISABLED };
        self.call(op::PMCADMIN, op::Admin { cpu, flags: 0, row, state }).map(drop)
    }

    fn statistics(&self) -> Result<Statistics> {
        let stats = self.call(op::GETDRIVERSTATS, op::DriverStats::default())?;
        Ok(Statistics {
            interrupts_processed: stats.intr_processed,
            interrupts_ignored: stats.intr_ignored,
            sampling_stalls: stats.intr_bufferfull,
            syscalls: stats.syscalls,
            syscall_errors: stats.syscall_errors,
            buffer_requests: stats.buffer_requests,
            buffer_requests_failed: stats.buffer_requests_failed,
            log_sweeps: stats.log_sweeps,
        })
    }

    fn allocate(
        &self,
        event: &Event,
        request: &Allocate,
        service: Option<&Service>,
    ) -> Result<CounterId> {
        service.map(|_| self.require(Abilities::CHOOSE_TARGETS, "count a jail")).transpose()?;
        self.check_features(event, request)?;
        self.check_stock_can(event, request)?;
        if !self.has_extensions {
            return Ok(self.call(op::PMCALLOCATE, *request)?.id);
        }
        let mut name = [0; NAME_MAX];
        name.iter_mut().zip(event.name.bytes()).for_each(|(to, from)| *to = from);
        let named = op::AllocateNamed { request: *request, name };
        let hybrid = op::AllocateHybrid { named, efficient: event.efficient.unwrap_or_default() };
        let named = match (service, event.efficient.is_some()) {
            (Some(&Service::Jail(jail)), is_hybrid) => {
                self.call(
                    op::ALLOCATEJAIL,
                    op::AllocateJail { hybrid, jail, is_hybrid: is_hybrid.into() },
                )?
                .hybrid
                .named
            }
            (Some(Service::Cgroup(_)), _) => {
                return Err(Error::unsupported("FreeBSD has no cgroups", "name a jail"));
            }
            (None, true) => self.call(op::ALLOCATEHYBRID, hybrid)?.named,
            (None, false) => self.call(op::ALLOCATENAMED, named)?,
        };
        Ok(named.request.id)
    }

    fn thread_counter(&self, event: &Event, request: &Allocate) -> Result<Box<dyn ThreadSource>> {
        self.check_features(event, request)?;
        if event.efficient.is_some() {
            let why = "this hybrid CPU's kinds of core differ in the event, so a thread cannot read \
                       it from one register";
            return Err(Error::unsupported(why, "count it in process mode"));
        }
        Ok(Box::new(self.allocate_for_thread(request)?))
    }

    fn release(&self, id: CounterId) -> Result<()> {
        self.call(op::PMCRELEASE, id).map(drop)
    }

    fn attach(&self, id: CounterId, pid: i32) -> Result<()> {
        self.call(op::PMCATTACH, op::Attach { id, pid }).map(drop)
    }

    fn attach_threads(&self, id: CounterId, pid: i32, threads: &[i32]) -> Result<()> {
        self.require(Abilities::CHOOSE_TARGETS, "count single threads")?;
        let threads =
            std::array::from_fn(|at| threads.get(at).map_or(0, |tid| tid.cast_unsigned()));
        self.call(op::ATTACHTHREADS, op::AttachThreads { attach: op::Attach { id, pid }, threads })
            .map(drop)
    }

    fn attach_on_exec(&self, id: CounterId, pid: i32) -> Result<()> {
        let can_wait = self.machine.can(Abilities::COUNT_WHOLE_PROCESS);
        let operation = if can_wait { op::ATTACHONEXEC } else { op::PMCATTACH };
        self.call(operation, op::Attach { id, pid }).map(drop)
    }

    fn detach(&self, id: CounterId, pid: i32) -> Result<()> {
        self.call(op::PMCDETACH, op::Attach { id, pid }).map(drop)
    }

    fn start(&self, id: CounterId) -> Result<()> {
        self.call(op::PMCSTART, id).map(drop)
    }

    fn stop(&self, id: CounterId) -> Result<()> {
        self.call(op::PMCSTOP, id).map(drop)
    }

    fn read(&self, id: CounterId) -> Result<Reading> {
        let mut raw = op::Reading { id, ..op::Reading::default() };
        if self.has_extensions {
            raw = self.call(op::READ, raw)?;
        } else {
            let request = op::ReadWrite { flags: op::OLD_VALUE, id, value: 0 };
            raw.value = self.call(op::PMCRW, request)?.value;
        }
        Ok(reading(&raw))
    }

    fn overflows(&self, id: CounterId, cpu: u32) -> Result<u64> {
        self.require(Abilities::LOG_TOTALS, "count overflows without sampling")?;
        Ok(self.call(op::READOVERFLOWS, op::Overflows { id, cpu, overflows: 0 })?.overflows)
    }

    fn group(&self, action: u32, ids: &[CounterId], readings: &mut [Reading]) -> Result<()> {
        self.require(Abilities::USE_GROUPS, "act on a group of counters at once")?;
        let mut argument = GroupArgument::new_zeroed();
        argument.header = op::GroupHeader { action, count: ids.len() as u32 };
        argument.entries.iter_mut().zip(ids).for_each(|(entry, &id)| entry.id = id);
        let entries = self.call(op::GROUP, argument)?.entries;
        readings.iter_mut().zip(&entries).for_each(|(to, raw)| *to = reading(raw));
        Ok(())
    }

    fn write(&self, id: CounterId, value: u64) -> Result<u64> {
        let flags = op::OLD_VALUE | op::NEW_VALUE;
        Ok(self.call(op::PMCRW, op::ReadWrite { flags, id, value })?.value)
    }

    fn set_count(&self, id: CounterId, count: u64) -> Result<()> {
        self.call(op::PMCSETCOUNT, op::SetCount { count, id, padding: 0 }).map(drop)
    }

    fn domain(&self, event: &Event, cpu: u32) -> Option<Domain> {
        if event.class == Class::K8 && Outside::of(&event.md) == Some(Outside::Cache) {
            return Some(Domain::Cache(cpu));
        }
        let features = || self.call(op::GETFEATURES, Features { cpu, ..Features::default() }).ok();
        (event.is_shared() || event.class == Class::ENERGY)
            .then(features)?
            .map(|it| Domain::Package(it.package))
    }

    fn clock_rate(&self, event: &Event) -> Option<u64> {
        let clocks = ["CLOCK.HARD", "CLOCK.STAT", "CLOCK.PROF"];
        let clock = clocks.iter().position(|&name| name == event.name)?;
        Some(self.syscall.clock_rates()?[clock].into())
    }

    fn open_log(&self, file: BorrowedFd<'_>) -> Result<()> {
        self.call(op::CONFIGURELOG, op::ConfigureLog { flags: 0, fd: file.as_raw_fd() }).map(drop)
    }

    fn flush_log(&self) -> Result<()> {
        self.call(op::FLUSHLOG, ())
    }

    fn write_log(&self, word: u32) -> Result<()> {
        self.call(op::WRITELOG, word).map(drop)
    }

    fn close_log(&self) -> Result<()> {
        // Stock's module can write its closing record ahead of other CPUs' records, which no reader
        // then reaches. A flush puts them first.
        let flushed = self.flush_log();
        self.call(op::CLOSELOG, ()).and(flushed)
    }

    fn drop_log(&self) -> Result<()> {
        self.call(op::CONFIGURELOG, op::ConfigureLog { flags: 0, fd: -1 }).map(drop)
    }
}
