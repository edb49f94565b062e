//! The records that give samples their meaning: mappings, forks, execs and exits.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::log::{BUILD_ID_MAX, KERNEL_PID, NO_COUNTER, Record};
use pmc_abi::rules::writes_to_log;
use pmc_abi::{CounterId, Flags, Mode};

use super::driver::Driver;
use crate::engine::log::{Appender, build_id};
use crate::engine::state::{Counter, HIDE_KERNEL, Held, Process};
use crate::support::{active_cpus, on_cpus};
use crate::{IrqOff, Kernel, Mapping, Pid, Result, Sleepable};

const EVERYWHERE: Range<u64> = 0..u64::MAX;
pub(super) const INIT_PID: Pid = 1;

/// Whose logs get a record.
#[derive(Clone, Copy)]
enum Audience<'a, K: Kernel> {
    Owner(&'a Process<K>),
    /// Those that sample the whole system, and those that follow the current process with a counter
    /// that has these flags.
    Followers(Flags),
}

impl<K: Kernel> Driver<K> {
    /// Calls `write` once for each of the audience's logs, with a counter through which it follows.
    fn tell(
        &self,
        irq: &IrqOff,
        audience: &Audience<'_, K>,
        write: &mut dyn FnMut(&mut Appender<'_, K>, CounterId),
    ) {
        let flags = match *audience {
            Audience::Owner(owner) => {
                return owner.with_log(irq, |log| write(log, NO_COUNTER)).unwrap_or(());
            }
            Audience::Followers(flags) => flags,
        };
        // Earlier samples belong before it.
        self.runtime.queues.get(irq).map(|queue| queue.drain(irq));
        let target = self.runtime.processes.current(irq).map(|process| process.as_target.lock(irq));
        let attachments = target.iter().flat_map(|target| target.attachments.iter());
        let counters = attachments
            .map(|a| &*a.counter)
            .filter(|c| c.flags.contains(flags) && writes_to_log(c.id.mode(), c.flags));
        for (index, counter) in counters.clone().enumerate() {
            if !counters.clone().take(index).any(|earlier| earlier.owner.is(&counter.owner)) {
                counter.owner.with_log(irq, |log| write(log, counter.id));
            }
        }
        if self.has_system_logs.load(Relaxed) {
            let owners = self.system_logs.lock(irq);
            for owner in owners.iter().filter(|it| !counters.clone().any(|c| c.owner.is(it))) {
                owner.with_log(irq, |log| write(log, NO_COUNTER));
            }
        }
    }

    /// Whether any log follows the current process.
    pub fn is_traced(&self, irq: &IrqOff) -> bool {
        let mut is_traced = false;
        self.tell(irq, &Audience::Followers(Flags::empty()), &mut |_, _| is_traced = true);
        is_traced
    }

    /// Logs a record about the current process, for those who follow it with these flags.
    pub(crate) fn trace(&self, irq: &IrqOff, flags: Flags, record: &Record<'_>) {
        self.tell(irq, &Audience::Followers(flags), &mut |log, _| log.record(record));
    }

    #[inline(never)]
    fn log_mapping(
        &self,
        cx: &mut Sleepable,
        audience: &Audience<'_, K>,
        pid: Pid,
        mapping: &Mapping<'_>,
    ) {
        let &Mapping { start, length, offset: file_offset, read, .. } = mapping;
        let mut id = [0; BUILD_ID_MAX];
        let build_id =
            build_id(&mut |offset, to| read(cx, offset, to), &mut id).unwrap_or_default();
        K::irq_off(cx, |irq| {
            self.tell(irq, audience, &mut |log, _| {
                log.record(&Record::MapIn { pid, start, path: log.path_of(mapping) });
                log.record(&Record::MappingDetail { pid, start, length, file_offset, build_id });
            });
        });
    }

    fn log_mappings(
        &self,
        cx: &mut Sleepable,
        audience: &Audience<'_, K>,
        process: &K::Process,
        range: Range<u64>,
    ) {
        K::mappings(cx, process, range, &mut |cx, mapping| {
            self.log_mapping(cx, audience, K::pid(process), mapping)
        });
    }

    /// Logs the kernel's mappings for an owner's first sampling counter, and for its first in
    /// system mode every process's, now and from now on.
    pub(crate) fn introduce_system(&self, cx: &mut Sleepable, counter: &Counter<K>) {
        let audience = Audience::Owner(&*counter.owner);
        let sees_kernel = counter.id.mode().is_sampling() && !counter.flags.contains(HIDE_KERNEL);
        if sees_kernel
            && K::irq_off(cx, |irq| counter.owner.with_log(irq, |log| log.first_needs_kernel()))
                == Some(true)
        {
            K::kernel_mappings(cx, &mut |cx, mapping| {
                self.log_mapping(cx, &audience, KERNEL_PID, mapping)
            });
        }
        if counter.id.mode() == Mode::SystemSampling {
            let listed = self.join_system_logs(cx, counter).and_then(|is_new| {
                if !is_new {
                    return Ok(());
                }
                Held::<K>::find(cx, INIT_PID)?.walk(cx, true, |cx, process, _| {
                    self.log_mappings(cx, &audience, process, EVERYWHERE);
                    Ok(())
                })
            });
            if listed.is_err() {
                K::irq_off(cx, |irq| counter.owner.with_log(irq, |log| log.count_lost_record()));
            }
        }
    }

    /// Returns whether the counter's owner is new among those who are told of every process.
    fn join_system_logs(&self, cx: &mut Sleepable, counter: &Counter<K>) -> Result<bool> {
        self.registry.with(cx, |cx, registry| {
            let owner = &counter.owner;
            let is_new = registry.logs.iter().any(|open| open.owner.is(owner))
                && self.system_logs.with(cx, |owners| !owners.iter().any(|it| it.is(owner)));
            if is_new {
                self.system_logs.push(cx, |owners| owners, owner.clone())?;
                if !self.has_system_logs.swap(true, Relaxed) {
                    K::watch_all_execs(cx, true);
                }
            }
            Ok(is_new)
        })
    }

    /// The caller holds the registry.
    pub(crate) fn leave_system_logs(&self, cx: &mut Sleepable, owner: &Process<K>) {
        let (left, is_last) = self
            .system_logs
            .with(cx, |owners| (owners.take(|found| found.is(owner)), owners.is_empty()));
        if left.is_some() && is_last {
            self.has_system_logs.store(false, Relaxed);
            K::watch_all_execs(cx, false);
        }
    }

    /// Logs the program and the mappings of those of a counter's targets that are `new`. The
    /// registry must not be held, since this reads files.
    pub(crate) fn introduce_targets(
        &self,
        cx: &mut Sleepable,
        counter: &Counter<K>,
        is_new: impl Fn(Pid) -> bool,
    ) {
        if !writes_to_log(counter.id.mode(), counter.flags)
            || !K::irq_off(cx, |irq| counter.owner.has_log(irq))
        {
            return;
        }
        // From the end, since a target that exits is replaced by the last.
        for index in (0..counter.control.with(cx, |control| control.targets.len())).rev() {
            let target = counter.control.with(cx, |control| control.targets.get(index).cloned());
            let Some(target) = target.filter(|target| is_new(target.pid)) else { continue };
            let Ok(process) = Held::<K>::find(cx, target.pid) else { continue };
            // A target that waits for its exec still runs the launcher's program, and its next may
            // be one that the owner must not see. So it is logged at its exec.
            if target.as_target.with(cx, |it| {
                it.attachments.iter().any(|a| a.counter.is(counter) && !a.is_dormant)
            }) {
                self.introduce_target(cx, counter, &process);
            }
        }
    }

    /// The target could exec a set-ID program meanwhile, so each finding is logged only if the
    /// owner, who is the caller, may still debug it afterwards.
    pub(super) fn introduce_target(
        &self,
        cx: &mut Sleepable,
        counter: &Counter<K>,
        process: &K::Process,
    ) {
        let (pid, mut is_allowed) = (K::pid(process), true);
        let mut check = |cx: &mut Sleepable| {
            is_allowed = is_allowed && K::caller_may_debug(cx, process);
            is_allowed
        };
        K::program(cx, process, &mut |cx, program| {
            if check(cx) {
                K::irq_off(cx, |irq| {
                    let path = counter.owner.with_log(irq, |log| log.path_of(program))?;
                    counter.log(irq, &Record::Attach { id: counter.id, pid, path });
                    Some(())
                });
            }
        });
        K::mappings(cx, process, EVERYWHERE, &mut |cx, mapping| {
            if check(cx) {
                self.log_mapping(cx, &Audience::Owner(&*counter.owner), pid, mapping);
            }
        });
        if !is_allowed {
            K::irq_off(cx, |irq| counter.owner.with_log(irq, |log| log.count_lost_record()));
        }
    }

    /// Logs the exec that the current process has completed.
    pub(crate) fn trace_exec(
        &self,
        cx: &mut Sleepable,
        process: &K::Process,
        interpreter_base: u64,
        load_bias: u64,
    ) {
        if K::irq_off(cx, |irq| self.is_traced(irq)) {
            let (audience, pid) = (Audience::Followers(Flags::empty()), K::pid(process));
            K::program(cx, process, &mut |cx, program| {
                K::irq_off(cx, |irq| {
                    self.tell(irq, &audience, &mut |log, id| {
                        let path = log.path_of(program);
                        log.record(&Record::ProcExec { id, pid, interpreter_base, load_bias, path })
                    });
                });
            });
            self.log_mappings(cx, &audience, process, EVERYWHERE);
        }
    }

    /// The hook for the current process, if it [is traced](Self::is_traced), when it has mapped a
    /// file for execution at `address`.
    pub fn mapped(&self, cx: &mut Sleepable, process: &K::Process, address: u64) {
        let audience = Audience::Followers(Flags::empty());
        self.log_mappings(cx, &audience, process, address..address.saturating_add(1));
    }

    /// Brings every CPU up to date, and calls `tell` for each owner whose log has the kernel's
    /// mappings.
    fn kernel_changed(&self, cx: &mut Sleepable, tell: &dyn Fn(&mut Sleepable, &Process<K>)) {
        on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| self.runtime.catch_up(irq));
        self.registry.with(cx, |cx, registry| {
            for open in registry.logs.iter() {
                let wants = |irq: &IrqOff| open.log.with(irq, |log| log.has_kernel_mappings());
                if K::irq_off(cx, wants) == Some(true) {
                    tell(cx, &open.owner);
                }
            }
        });
    }

    /// The hook for a module that has been loaded. If that lets the kernel run guests, no CPU writes
    /// precise records once this returns.
    pub fn module_loaded(&self, cx: &mut Sleepable, module: &Mapping<'_>) {
        self.kernel_changed(cx, &|cx, owner| {
            self.log_mapping(cx, &Audience::Owner(owner), KERNEL_PID, module);
        });
    }

    /// The hook for a module that has been unloaded.
    pub fn module_unloaded(&self, cx: &mut Sleepable, range: Range<u64>) {
        let record = Record::MapOut { pid: KERNEL_PID, start: range.start, end: range.end };
        self.kernel_changed(cx, &|cx, owner| {
            K::irq_off(cx, |irq| owner.with_log(irq, |log| log.record(&record)));
        });
    }

    /// The hook for any process that has unmapped something executable.
    pub fn unmapped(&self, irq: &IrqOff, range: Range<u64>) {
        let record = Record::MapOut { pid: K::current_pid(), start: range.start, end: range.end };
        self.trace(irq, Flags::empty(), &record);
    }
}
