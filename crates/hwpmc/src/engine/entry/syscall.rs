//! The system call: copies each operation's arguments in and its results out.

use core::mem::offset_of;

use pmc_abi::op::{
    Allocate, AllocateHybrid, AllocateThread, Attach, AttachThreads, EventInfo, EventsHeader,
    GetCaps, GetMsr, GroupHeader, Overflows, ReadWrite, Reading, RowsHeader, SetCount,
};
use pmc_abi::rules::Refusal;
use pmc_abi::{Class, CounterId, Flags, GROUP_MAX, NAME_MAX, VERSION, VERSION_NEWEST, newer, op};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::class::Classes;
use crate::engine::ops::{Driver, When, Within, machine_cpus};
use crate::engine::state::Counter;
use crate::engine::stats::Statistic;
use crate::{Kernel, Result, Sleepable};

/// An address in the caller's memory.
#[derive(Clone, Copy)]
struct Argument(usize);

impl Argument {
    fn at(self, offset: usize) -> Self {
        Self(self.0.saturating_add(offset))
    }

    fn get<K: Kernel, T: FromBytes + IntoBytes>(self, cx: &mut Sleepable) -> Result<T> {
        let mut value = T::new_zeroed();
        K::copy_in(cx, self.0, value.as_mut_bytes())?;
        Ok(value)
    }

    fn put<K: Kernel>(
        self,
        cx: &mut Sleepable,
        value: &(impl IntoBytes + Immutable + ?Sized),
    ) -> Result<()> {
        K::copy_out(cx, value.as_bytes(), self.0)
    }
}

impl<K: Kernel> Driver<K> {
    /// The system call, for the calling thread.
    #[inline]
    pub fn syscall(&self, cx: &mut Sleepable, operation: u32, address: usize) -> Result<()> {
        let argument = Argument(address);
        if operation == op::PMCRW
            && let Some(value) = self.read_quickly(cx, argument)
        {
            // The first word is in the caller's memory, so this does not wrap.
            let to = address.wrapping_add(offset_of!(ReadWrite, value));
            return K::word_out(cx, value, to).map_err(|refusal| self.refuse(cx, refusal));
        }
        self.any_operation(cx, operation, argument)
    }

    /// Stock's read, where a process counts itself.
    #[inline]
    fn read_quickly(&self, cx: &mut Sleepable, argument: Argument) -> Option<u64> {
        let [flags, id]: [u32; 2] = zerocopy::transmute!(K::word_in(cx, argument.0)?);
        if flags != op::OLD_VALUE {
            return None;
        }
        K::irq_off(cx, |irq| {
            let value = self.runtime.read_here(irq, CounterId(id), |_, value| value)?;
            self.runtime.stats.count(irq, Statistic::Syscalls);
            Some(value)
        })
    }

    #[inline(never)]
    fn any_operation(&self, cx: &mut Sleepable, operation: u32, argument: Argument) -> Result<()> {
        K::irq_off(cx, |irq| self.runtime.stats.count(irq, Statistic::Syscalls));
        let result = match operation {
            op::PMCRW => self.read_write(cx, argument),
            op::READ => self.read_with_status(cx, argument),
            op::PMCSTART => argument.get::<K, _>(cx).and_then(|id| self.start::<1>(cx, &[id])),
            op::PMCSTOP => argument.get::<K, _>(cx).and_then(|id| self.stop::<1>(cx, &[id])),
            op::GROUP => self.group(cx, argument),
            _ => self.other_operation(cx, operation, argument),
        };
        result.map_err(|refusal| self.refuse(cx, refusal))
    }

    #[cold]
    fn refuse(&self, cx: &mut Sleepable, refusal: Refusal) -> Refusal {
        K::irq_off(cx, |irq| {
            self.runtime.stats.count(irq, Statistic::SyscallErrors);
            // A log alone makes an owner, too.
            let has_log =
                || self.runtime.processes.current(irq).is_some_and(|caller| caller.has_log(irq));
            if refusal == Refusal::NotAnOwner && has_log() {
                Refusal::NoSuchCounter
            } else {
                refusal
            }
        })
    }

    fn read_write(&self, cx: &mut Sleepable, argument: Argument) -> Result<()> {
        let request: ReadWrite = argument.get::<K, _>(cx)?;
        let to = argument.at(offset_of!(ReadWrite, value));
        match (request.flags & op::NEW_VALUE != 0, request.flags & op::OLD_VALUE != 0) {
            (false, false) => Err(Refusal::BadFlags),
            (false, true) => self.read(cx, request.id).and_then(|it| to.put::<K>(cx, &it.value)),
            (true, false) => self.write(cx, request.id, request.value).map(drop),
            (true, true) => {
                let old = self.write(cx, request.id, request.value)?;
                // A count that nobody has been told must not be lost.
                to.put::<K>(cx, &old.value)
                    .or_else(|fault| self.exchange(cx, request.id, old).and(Err(fault)))
            }
        }
    }

    fn read_with_status(&self, cx: &mut Sleepable, argument: Argument) -> Result<()> {
        let id = argument.get::<K, _>(cx)?;
        let quick = K::irq_off(cx, |irq| {
            self.runtime.read_here(irq, id, |counter, value| Reading { value, ..counter.reading() })
        });
        let reading = quick.map_or_else(|| self.read(cx, id), Ok)?;
        argument.put::<K>(cx, &reading)
    }

    /// Hands a new counter's id and page over, and only then tells the log of it. If that fails, it
    /// takes the counter back, which would hold its row for nothing.
    fn hand_over(
        &self,
        cx: &mut Sleepable,
        counter: &Counter<K>,
        argument: Argument,
    ) -> Result<()> {
        let put = |cx: &mut Sleepable| {
            argument.at(offset_of!(Allocate, id)).put::<K>(cx, &counter.id)?;
            let Some(thread) = &counter.thread else { return Ok(()) };
            // A mapping cannot be taken back, so the place for its address is tried first.
            let to = argument.at(offset_of!(AllocateThread, page));
            to.put::<K>(cx, &0u64)?;
            let page = K::share_page(cx, &thread.page).ok_or(Refusal::NoMemory)?;
            to.put::<K>(cx, &page)
        };
        put(cx).inspect_err(|_| self.take_back(cx, counter))?;
        self.introduce(cx, counter);
        Ok(())
    }

    #[inline(never)]
    fn group(&self, cx: &mut Sleepable, argument: Argument) -> Result<()> {
        let GroupHeader { action, count } = argument.get::<K, _>(cx)?;
        let (entries, mut ids) =
            (argument.at(size_of::<GroupHeader>()), [CounterId::default(); GROUP_MAX]);
        let ids = ids
            .get_mut(..count as usize)
            .filter(|ids| !ids.is_empty())
            .ok_or(Refusal::BadGroupSize)?;
        for (index, id) in ids.iter_mut().enumerate() {
            *id = entries.at(index * size_of::<Reading>()).get::<K, _>(cx)?;
        }
        match action {
            op::GROUP_START => self.start::<GROUP_MAX>(cx, ids),
            op::GROUP_STOP => self.stop::<GROUP_MAX>(cx, ids),
            op::GROUP_READ => self.group_read(cx, ids, entries),
            _ => Err(Refusal::BadArgument),
        }
    }

    #[inline(never)]
    fn group_read(&self, cx: &mut Sleepable, ids: &[CounterId], entries: Argument) -> Result<()> {
        let mut readings = [Reading::default(); GROUP_MAX];
        self.read_group(cx, ids, &mut readings)?;
        entries.put::<K>(cx, readings.get(..ids.len()).unwrap_or_default())
    }

    #[inline(never)]
    fn other_operation(
        &self,
        cx: &mut Sleepable,
        operation: u32,
        argument: Argument,
    ) -> Result<()> {
        match operation {
            op::GETMODULEVERSION => {
                let callers: u32 = argument.get::<K, _>(cx)?;
                if callers >> 16 > VERSION_NEWEST >> 16 {
                    return Err(Refusal::BadVersion);
                }
                argument.put::<K>(cx, &VERSION.max(callers & !0xFFFF))
            }
            op::GETCAPS => {
                let GetCaps { id, .. } = argument.get::<K, _>(cx)?;
                let caps = self.caps(cx, id)?;
                argument.put::<K>(cx, &GetCaps { id, caps })
            }
            op::GETEXTENSIONS => argument.put::<K>(cx, &op::EXTENSION_LEVEL),
            op::GETCPUINFO => argument.put::<K>(cx, &self.cpu_info()),
            op::GETDRIVERSTATS => argument.put::<K>(cx, &self.driver_stats()),
            op::GETPMCINFO => {
                let cpu = argument.get::<K, _>(cx)?;
                let rows = self.row_info(cx, cpu)?;
                argument.at(size_of::<RowsHeader>()).put::<K>(cx, &*rows)
            }
            op::GETDYNEVENTINFO => list_events(cx, &self.runtime.classes, argument),
            op::PMCADMIN => argument.get::<K, _>(cx).and_then(|request| self.admin(cx, &request)),
            op::GETFEATURES => {
                let cpu = argument.get::<K, _>(cx)?;
                machine_cpus::<K>().check(cpu)?;
                let features = self.features(cx, cpu);
                argument.put::<K>(cx, &features)
            }
            op::GETARMCORE => {
                let kind: u32 = argument.get::<K, _>(cx)?;
                let class = self.runtime.classes.ops(Class::ARMV8);
                let core = class.and_then(|class| class.arm_core(kind as usize));
                argument.put::<K>(cx, &core.ok_or(Refusal::BadArgument)?)
            }
            op::READOVERFLOWS => {
                let Overflows { id, cpu, .. } = argument.get::<K, _>(cx)?;
                let overflows = self.overflows(cx, id, cpu)?;
                argument.put::<K>(cx, &Overflows { id, cpu, overflows })
            }
            op::PMCALLOCATE | op::ALLOCATENAMED | op::ALLOCATEHYBRID => {
                let request = newer::translate(argument.get::<K, _>(cx)?);
                let mut name = [0; NAME_MAX];
                if operation != op::PMCALLOCATE {
                    name = argument.at(size_of::<Allocate>()).get::<K, _>(cx)?;
                } else if request.flags & !Flags::STOCK.bits() != 0 {
                    // A later FreeBSD may give our bits another meaning.
                    return Err(Refusal::BadFlags);
                }
                let efficient = argument.at(offset_of!(AllocateHybrid, efficient));
                let efficient = (operation == op::ALLOCATEHYBRID)
                    .then(|| efficient.get::<K, _>(cx))
                    .transpose()?;
                let counter =
                    self.allocate(cx, &request, &name, efficient.as_ref(), Within::Anything)?;
                self.hand_over(cx, &counter, argument)
            }
            op::ALLOCATETHREAD => {
                let AllocateThread { request, .. } = argument.get::<K, _>(cx)?;
                let counter = self.allocate_for_thread(cx, &request)?;
                self.hand_over(cx, &counter, argument)
            }
            op::ALLOCATEJAIL => {
                let request = argument.get::<K, _>(cx)?;
                let counter = self.allocate_for_jail(cx, &request)?;
                self.hand_over(cx, &counter, argument)
                    .map(|()| self.introduce_targets(cx, &counter, |_| true))
            }
            op::ATTACHTHREADS => {
                let AttachThreads { attach: Attach { id, pid }, threads } =
                    argument.get::<K, _>(cx)?;
                self.attach(cx, &[id], pid, When::ForThreads(threads))
            }
            op::PMCRELEASE => argument.get::<K, _>(cx).and_then(|id| self.release(cx, id)),
            op::PMCATTACH | op::ATTACHONEXEC => {
                let Attach { id, pid } = argument.get::<K, _>(cx)?;
                let when = if operation == op::ATTACHONEXEC { When::OnExec } else { When::Now };
                self.attach(cx, &[id], pid, when)
            }
            op::PMCDETACH => {
                let Attach { id, pid } = argument.get::<K, _>(cx)?;
                self.detach(cx, id, pid)
            }
            op::PMCGETMSR => {
                let GetMsr { id, .. } = argument.get::<K, _>(cx)?;
                let msr = self.msr(cx, id)?;
                argument.put::<K>(cx, &GetMsr { msr, id })
            }
            op::PMCSETCOUNT => {
                let SetCount { id, count, .. } = argument.get::<K, _>(cx)?;
                self.set_count(cx, id, count)
            }
            op::CONFIGURELOG => {
                argument.get::<K, _>(cx).and_then(|request| self.configure_log(cx, request))
            }
            op::FLUSHLOG | op::CLOSELOG => self.flush_log(cx, operation == op::CLOSELOG),
            op::WRITELOG => argument.get::<K, _>(cx).and_then(|word| self.write_log(cx, word)),
            _ => Err(Refusal::BadArgument),
        }
    }
}

fn list_events<K: Kernel>(
    cx: &mut Sleepable,
    classes: &Classes<K>,
    argument: Argument,
) -> Result<()> {
    let class = classes.ops(Class(argument.get::<K, _>(cx)?)).ok_or(Refusal::BadArgument)?;
    let (mut count, mut next) = (0u32, argument.at(size_of::<EventsHeader>()));
    for code in class.dynamic_events().ok_or(Refusal::BadArgument)? {
        if let Some(name) = class.event_name(cx, code) {
            next.put::<K>(cx, &EventInfo { name, code })?;
            (count, next) = (count + 1, next.at(size_of::<EventInfo>()));
        }
    }
    argument.at(offset_of!(EventsHeader, count)).put::<K>(cx, &count)
}
