//! Counters of a jail. Each of its processes is a target, so a context switch looks only at the
//! counters of the jails that its own process is in.

use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::Flags;
use pmc_abi::op::AllocateJail;
use pmc_abi::rules::Refusal;

use super::allocate::Within;
use super::driver::Driver;
use super::trace::INIT_PID;
use crate::engine::state::{Counter, Held, Jail, Registry};
use crate::support::{List, Shared, active_cpus, on_cpus};
use crate::{Kernel, Result, Sleepable};

impl<K: Kernel> Driver<K> {
    /// Allocates a counter, and attaches it to each process that is in the jail now.
    #[inline(never)]
    pub(crate) fn allocate_for_jail(
        &self,
        cx: &mut Sleepable,
        argument: &AllocateJail,
    ) -> Result<Shared<K, Counter<K>>> {
        let (id, named) = (argument.jail, &argument.hybrid.named);
        let mut request = named.request;
        request.flags |= Flags::DESCENDANTS.bits();
        let efficient = (argument.is_hybrid != 0).then_some(&argument.hybrid.efficient);
        let jail = Jail { id, outermost: K::outermost_jail(cx, id).ok_or(Refusal::NoSuchJail)? };
        let counter = self.allocate(cx, &request, &named.name, efficient, Within::Jail(jail))?;
        let linked = self.registry.with(cx, |cx, registry| {
            counter.control.with(cx, |control| {
                control.progress.check_idle().map(|()| control.progress.attach(false))
            })?;
            Held::<K>::find(cx, INIT_PID)?.walk(cx, true, |cx, process, _| {
                self.link_if_inside(cx, registry, &counter, process).map(drop)
            })?;
            on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| self.runtime.switch_in(irq));
            Ok(())
        });
        linked.inspect_err(|_| self.take_back(cx, &counter)).map(|()| counter)
    }

    /// Returns whether `process` is a new target.
    fn link_if_inside(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        counter: &Shared<K, Counter<K>>,
        process: &K::Process,
    ) -> Result<bool> {
        if !counter.jail.is_some_and(|jail| K::is_in_jail(cx, process, jail.id)) {
            return Ok(false);
        }
        K::watch(cx, process);
        match self.link(cx, registry, counter, process, false) {
            Err(Refusal::AlreadyAttached) => Ok(false),
            result => result.map(|_| true),
        }
    }

    /// Makes the current process a target of the counters of each jail that it is in.
    pub(crate) fn join_jails(&self, cx: &mut Sleepable, current: &K::Process) {
        let mut joined = List::<K, Shared<K, Counter<K>>>::new();
        self.registry.with(cx, |cx, registry| {
            for index in 0.. {
                let Some(counter) = registry.counters.get(index).cloned() else { break };
                let linked = self.link_if_inside(cx, registry, &counter, current);
                if linked
                    .and_then(
                        |is_new| if is_new { joined.push(cx, counter.clone()) } else { Ok(()) },
                    )
                    .is_err()
                {
                    counter.incomplete.store(true, Relaxed);
                }
            }
            if !joined.is_empty() {
                on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| self.runtime.switch_in(irq));
            }
        });
        for counter in joined.iter().filter(|counter| counter.is_logged()) {
            self.introduce_target(cx, counter, current);
        }
    }
}
