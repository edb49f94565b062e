//! The operations on an owner's log: configure, flush, write and close.

use core::sync::atomic::Ordering;

use pmc_abi::VERSION;
use pmc_abi::log::{FORMAT_VERSION, Record};
use pmc_abi::op::ConfigureLog;
use pmc_abi::rules::Refusal;

use super::driver::Driver;
use crate::engine::log::{Log, Room};
use crate::engine::sample::depth;
use crate::engine::state::{Counter, Held, OpenLog, Process, Registry};
use crate::support::{Shared, active_cpus, on_cpus};
use crate::{Kernel, LogSource, Result, Sleepable};

impl<K: Kernel> Driver<K> {
    pub(crate) fn configure_log(&self, cx: &mut Sleepable, request: ConfigureLog) -> Result<()> {
        if request.flags != 0 {
            return Err(Refusal::BadFlags);
        }
        let owner = self.registry.with(cx, |cx, registry| {
            let caller = Held::<K>::find(cx, 0)?;
            self.runtime.processes.get_or_add(cx, registry, &caller)
        })?;
        if request.fd >= 0 {
            self.open_log(cx, &owner, request.fd)
        } else {
            self.drop_log(cx, &owner)
        }
    }

    #[inline(never)]
    fn open_log(&self, cx: &mut Sleepable, owner: &Shared<K, Process<K>>, fd: i32) -> Result<()> {
        if K::irq_off(cx, |irq| owner.has_log(irq)) {
            return Err(Refusal::LogExists);
        }
        let log = Log::new(cx, self.runtime.stats.clone(), |cx, bytes| {
            self.registry.with(cx, |cx, registry| registry.quotas.charge(cx, 0, bytes))
        })?;
        let log = Shared::<K, _>::new(cx, log)?;
        let source: &dyn LogSource = &*log;
        // SAFETY: `OpenLog` keeps the source, and every way out of here or of the registry's list
        // goes through `finish`. The exit hook is one of them.
        let file = unsafe { K::log_open(cx, fd, source.into()) }?;
        let mut open = Some(OpenLog { owner: owner.clone(), log: log.clone(), file });
        let result = self.registry.with(cx, |cx, registry| {
            if K::irq_off(cx, |irq| owner.has_log(irq)) {
                return Err(Refusal::LogExists);
            }
            registry.logs.reserve(cx)?;
            open = open.take().and_then(|open| registry.logs.push_reserved(open).err());
            self.write_preamble(cx, &log);
            K::watch(cx, owner.handle(registry));
            drop(owner.log.with(cx, |place| place.replace(log)));
            Ok(())
        });
        open.into_iter().for_each(|refused| refused.finish(cx, false));
        result?;
        for index in 0.. {
            let Some(counter) = owner.owned.with(cx, |owned| owned.get(index).cloned()) else {
                break;
            };
            self.introduce(cx, &counter);
            self.introduce_targets(cx, &counter, |_| true);
        }
        Ok(())
    }

    fn write_preamble(&self, cx: &mut Sleepable, log: &Log<K>) {
        let (tsc_frequency, seconds, nanoseconds) = K::time_base(cx);
        let (cpu_type, cpuid) = (self.identity.cpu_type, self.identity.name.text());
        let version = VERSION;
        let records = [
            Record::Initialize { version, cpu_type, tsc_frequency, seconds, nanoseconds, cpuid },
            Record::Format { version: FORMAT_VERSION },
            Record::Depth { addresses: depth::<K>() as u32 },
        ];
        K::irq_off(cx, |irq| {
            log.with(irq, |log| records.iter().for_each(|record| log.record(record)))
        });
    }

    /// Logs what a reader needs before a counter's own records. The registry must not be held.
    pub(crate) fn introduce(&self, cx: &mut Sleepable, counter: &Counter<K>) {
        if counter.is_logged()
            && K::irq_off(cx, |irq| counter.owner.with_log(irq, |log| counter.announce(log)))
                .is_some()
        {
            self.introduce_system(cx, counter);
        }
    }

    fn drop_log(&self, cx: &mut Sleepable, owner: &Process<K>) -> Result<()> {
        // A write that has failed must not keep the log from going.
        let _ = self.flush_log(cx, true);
        let open = self.registry.with(cx, |cx, registry| self.take_log(cx, registry, owner));
        open.ok_or(Refusal::NoLogToUse)?.finish(cx, true);
        Ok(())
    }

    /// Stops the counters that need `owner`'s log, and takes it from the owner.
    pub(crate) fn take_log(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        owner: &Process<K>,
    ) -> Option<OpenLog<K>> {
        let open = registry.logs.take(|open| open.owner.is(owner))?;
        drop(owner.log.with(cx, Option::take));
        K::irq_off(cx, |irq| {
            if registry.is_unloading {
                open.log.with(irq, |log| log.close());
            }
            for counter in owner.owned.lock(irq).iter() {
                let progress = &mut counter.control.lock(irq).progress;
                if progress.is_running() && progress.needs_log(counter.id.mode(), counter.flags) {
                    progress.stop();
                    counter.gate.fetch_and(!counter.gate_bit, Ordering::Relaxed);
                }
                counter.forget_log();
            }
        });
        on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| self.runtime.update(irq));
        self.leave_system_logs(cx, owner);
        owner.unwatch_if_idle(cx, registry);
        Some(open)
    }

    /// Moves every CPU's samples into the caller's log, perhaps closes it, and wakes its thread.
    pub(crate) fn flush_log(&self, cx: &mut Sleepable, close: bool) -> Result<()> {
        self.registry.with(cx, |cx, registry| {
            let caller = K::current_pid();
            let Some(open) = registry.logs.iter().find(|open| open.owner.pid == caller) else {
                // Stock lets any owner close, and its `pmc stat` does so with no log.
                let is_owner = registry.counters.iter().any(|it| it.owner.pid == caller);
                return if close && is_owner { Ok(()) } else { Err(Refusal::NoLogToUse) };
            };
            on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| self.runtime.catch_up(irq));
            if close {
                K::irq_off(cx, |irq| {
                    let owned = open.owner.owned.lock(irq);
                    owned.iter().for_each(|counter| counter.log_rest(irq, counter.survivors(irq)));
                    open.log.with(irq, |log| {
                        owned.iter().for_each(|counter| counter.sign_off(irq, log));
                        log.close();
                    })
                });
            }
            // SAFETY: by `OpenLog`'s invariant the file is open, and it stays so while we hold the
            // registry.
            K::log_wake(cx, unsafe { open.file.as_ref() });
            open.log.check(cx)
        })
    }

    pub(crate) fn write_log(&self, cx: &mut Sleepable, value: u32) -> Result<()> {
        let log = K::irq_off(cx, |irq| self.runtime.processes.current(irq)?.log.lock(irq).clone())
            .ok_or(Refusal::NoLogToUse)?;
        log.check(cx)?;
        let is_logged = K::irq_off(cx, |irq| {
            log.with(irq, |log| log.append(&Record::UserData { value }, Room::AndKeep(0)))
        });
        is_logged.ok_or(Refusal::NoLogToUse)?.then_some(()).ok_or(Refusal::NoMemory)
    }
}
