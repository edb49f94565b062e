//! Attaching counters to processes and their descendants, and detaching them.

use core::sync::atomic::Ordering;

use pmc_abi::log::Record;
use pmc_abi::op::THREADS_MAX;
use pmc_abi::rules::{Refusal, check_target, writes_to_log};
use pmc_abi::{CounterId, Flags};

use super::driver::Driver;
use crate::engine::state::{Attachment, Counter, Held, Process, Registry, has_room};
use crate::support::{List, Shared, active_cpus, on_cpus};
use crate::{IrqOff, Kernel, Pid, Result, Signal, Sleepable};

/// When an attach takes effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    Now,
    /// At each target's next exec.
    OnExec,
    /// Now, but only if the counters could then start.
    ToStart,
    /// Now, and only for these threads.
    ForThreads([u32; THREADS_MAX]),
}

/// What an attach has done so far with one counter.
struct Links<K: Kernel> {
    counter: Shared<K, Counter<K>>,
    targets: List<K, Shared<K, Process<K>>>,
    /// Whether a descendant may not be counted.
    has_missed: bool,
}

impl<K: Kernel> Links<K> {
    fn is_owner_alone(&self) -> bool {
        self.targets.iter().all(|target| target.is(&self.counter.owner))
    }

    /// A descendant may have made the counter need a log.
    fn check_start(&self, irq: &IrqOff) -> Result<()> {
        let Counter { id, flags, owner, control, .. } = &*self.counter;
        let mut progress = control.lock(irq).progress;
        progress.attach(self.is_owner_alone());
        progress.check_start(id.mode(), *flags, true, owner.has_log(irq)).map(drop)
    }
}

impl<K: Kernel> Driver<K> {
    /// Attaches all of the counters, or none of them.
    #[inline(never)]
    pub(crate) fn attach(
        &self,
        cx: &mut Sleepable,
        ids: &[CounterId],
        pid: Pid,
        when: When,
    ) -> Result<()> {
        ids.iter().try_for_each(|id| check_target(id.mode(), pid))?;
        let mut all = List::<K, Links<K>>::new();
        self.registry.with(cx, |cx, registry| {
            for &id in ids {
                let counter = self.callers_counter(cx, id)?;
                counter.check_process_wide()?;
                counter.control.with(cx, |control| control.progress.check_idle())?;
                all.push(cx, Links { counter, targets: List::new(), has_missed: false })?;
            }
            let result = all.iter_mut().try_for_each(|links| {
                self.link_family(cx, registry, links, pid, when)?;
                match when {
                    When::ToStart => K::irq_off(cx, |irq| links.check_start(irq)),
                    _ => Ok(()),
                }
            });
            for links @ Links { counter, targets, has_missed } in all.iter() {
                if result.is_ok() {
                    counter.incomplete.fetch_or(*has_missed, Ordering::Relaxed);
                    let is_owner = links.is_owner_alone();
                    counter.control.with(cx, |control| control.progress.attach(is_owner));
                } else {
                    targets.iter().for_each(|target| self.unlink(cx, registry, counter, target));
                }
            }
            // A target that is running now has had no switch-in, and could be anywhere.
            result
                .map(|()| on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| self.runtime.switch_in(irq)))
        })?;
        for Links { counter, targets, .. } in all.iter() {
            self.introduce_targets(cx, counter, |pid| targets.iter().any(|it| it.pid == pid));
        }
        Ok(())
    }

    /// Links `pid`, and its descendants if the counter covers them.
    fn link_family(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        Links { counter, targets, has_missed }: &mut Links<K>,
        pid: Pid,
        when: When,
    ) -> Result<()> {
        let (is_dormant, threads) = (
            when == When::OnExec,
            if let When::ForThreads(only) = when { Some(only) } else { None },
        );
        let descendants = counter.flags.contains(Flags::DESCENDANTS) && threads.is_none();
        Held::<K>::find(cx, pid)?.walk(cx, descendants, |cx, process, is_first| {
            targets.reserve(cx)?;
            let permitted = K::watch_if_permitted(cx, process);
            match permitted.and_then(|()| self.link(cx, registry, counter, process, is_dormant)) {
                Ok(target) => {
                    // The counter is stopped, so it has counted no other thread meanwhile.
                    target.as_target.with(cx, |target| {
                        let new = target.attachments.iter_mut().find(|it| it.counter.is(counter));
                        new.zip(threads).into_iter().for_each(|(new, only)| new.threads = only);
                    });
                    return targets.push(cx, target);
                }
                Err(Refusal::AlreadyAttached) if !is_first => {}
                Err(Refusal::TargetDenied | Refusal::NoSuchProcess) if !is_first => {
                    *has_missed = true
                }
                Err(refusal) => return Err(refusal),
            }
            Ok(())
        })
    }

    /// Makes a watched process a target. If that fails, it stays watched only if it was in use.
    pub(crate) fn link(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        counter: &Shared<K, Counter<K>>,
        process: &K::Process,
        is_dormant: bool,
    ) -> Result<Shared<K, Process<K>>> {
        let target = self.runtime.processes.get_or_add(cx, registry, process);
        let target = target.inspect_err(|_| K::unwatch(cx, process))?;
        target.as_target.with(cx, |target| {
            let clashes = |other: &Counter<K>| {
                let takes_turns =
                    other.owner.is(&counter.owner) && other.id.takes_turns_with(counter.id.turn());
                (other.has_row(counter.row) || counter.has_row(other.row))
                    && !takes_turns
                    && !other.is_apart_from(counter.confinement())
            };
            match target.attachments.iter().find(|a| clashes(&a.counter)) {
                Some(same) if same.counter.is(counter) => Err(Refusal::AlreadyAttached),
                None if has_room(&target.attachments, counter) => Ok(()),
                _ => Err(Refusal::TargetRowTaken),
            }
        })?;
        if let Some(room) = counter.control.with(cx, |control| control.targets.capacity_needed()) {
            counter
                .pay_for(registry, room)
                .inspect_err(|_| target.unwatch_if_idle(cx, registry))?;
        }
        // The counter learns of the target first, so that a stop finds every CPU that counts for
        // it.
        let attachment = Attachment {
            counter: counter.clone(),
            is_dormant,
            threads: [0; THREADS_MAX],
            events: 0,
        };
        counter
            .control
            .push(cx, |control| &mut control.targets, target.clone())
            .inspect(|()| counter.count_targets(cx))
            .and_then(|()| target.as_target.push(cx, |target| &mut target.attachments, attachment))
            .inspect_err(|_| self.unlink(cx, registry, counter, &target))?;
        Ok(target)
    }

    /// Undoes [`link`](Self::link), folding in what the target has counted.
    pub(crate) fn unlink(
        &self,
        cx: &mut Sleepable,
        registry: &Registry<K>,
        counter: &Counter<K>,
        target: &Process<K>,
    ) {
        let (attachment, cpus) = target.as_target.with(cx, |target| {
            (target.attachments.take(|a| a.counter.is(counter)), target.cpus.clone())
        });
        on_cpus::<K>(cx, &cpus, &|irq| self.runtime.switch_in(irq));
        drop(attachment);
        drop(counter.control.with(cx, |control| control.targets.take(|found| found.is(target))));
        counter.count_targets(cx);
        target.unwatch_if_idle(cx, registry);
    }

    /// Unlinks, and tells the owner if that was the last target.
    pub(crate) fn lose_target(
        &self,
        cx: &mut Sleepable,
        registry: &Registry<K>,
        counter: &Counter<K>,
        target: &Process<K>,
    ) {
        self.unlink(cx, registry, counter, target);
        if counter.jail.is_none() && counter.control.with(cx, |control| control.targets.is_empty())
        {
            K::signal(cx, counter.owner.handle(registry), Signal::Io);
        }
    }

    pub(crate) fn detach(&self, cx: &mut Sleepable, id: CounterId, pid: Pid) -> Result<()> {
        check_target(id.mode(), pid)?;
        self.registry.with(cx, |cx, registry| {
            let counter = self.callers_counter(cx, id)?;
            counter.check_process_wide()?;
            // The walk can run out of memory, so nothing changes until it has ended.
            let mut leaving = List::<K, _>::new();
            let descendants = counter.flags.contains(Flags::DESCENDANTS);
            Held::<K>::find(cx, pid)?.walk(cx, descendants, |cx, process, is_first| {
                let found = self.runtime.processes.get(registry, K::pid(process));
                match found.filter(|found| found.is_target(cx)) {
                    Some(target) if target.is_target_of(cx, &counter) => leaving.push(cx, target),
                    _ if is_first && !K::caller_sees(cx, process) => Err(Refusal::NoSuchProcess),
                    _ if descendants => Ok(()),
                    Some(_) => Err(Refusal::NotAttached),
                    None => Err(Refusal::NotATarget),
                }
            })?;
            for target in leaving.iter() {
                self.lose_target(cx, registry, &counter, target);
                if writes_to_log(id.mode(), counter.flags) {
                    K::irq_off(cx, |irq| counter.log(irq, &Record::Detach { id, pid: target.pid }));
                }
            }
            Ok(())
        })
    }
}
