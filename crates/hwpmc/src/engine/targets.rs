//! Attaching counters to processes and their descendants, and detaching them.

use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use pmc_abi::log::Record;
use pmc_abi::rules::{Refusal, check_target, writes_to_log};
use pmc_abi::{CounterId, Flags};

use super::counter::Counter;
use super::process::{Attachment, Process};
use super::thread::has_room;
use super::{Driver, Registry};
use crate::support::{List, Shared, active_cpus, on_cpus};
use crate::{IrqOff, Kernel, Pid, Result, Signal, Sleepable};

/// A process that cannot reach its exit hook.
///
/// Invariant: this has one of the kernel's holds on it.
pub(super) struct Held<K: Kernel>(NonNull<K::Process>);

impl<K: Kernel> Held<K> {
    /// Holds process `pid`, or the caller for 0.
    pub fn find(cx: &mut Sleepable, pid: Pid) -> Result<Self> {
        let pid = if pid == 0 { K::current_pid() } else { pid };
        K::hold(cx, pid).map(Self).ok_or(Refusal::NoSuchProcess)
    }

    /// Visits this process and, if asked to, its descendants. The second argument of
    /// `visit` says whether it has the first.
    ///
    /// A process is visited before its children are listed. So a child that is forked meanwhile is
    /// either on that list, or goes through the fork hook after the visit.
    pub fn walk(
        self,
        cx: &mut Sleepable,
        descendants: bool,
        mut visit: impl FnMut(&mut Sleepable, &K::Process, bool) -> Result<()>,
    ) -> Result<()> {
        visit(cx, &self, true)?;
        let mut waiting = List::<K, Self>::new();
        let mut next = descendants.then_some(self);
        while let Some(parent) = next {
            let mut result = Ok(());
            K::hold_children(cx, &parent, &mut |cx, child| {
                result = result.and(waiting.push(cx, Self(child)));
            });
            result?;
            next = waiting.take(|_| true);
            if let Some(child) = &next {
                visit(cx, child, false)?;
            }
        }
        Ok(())
    }
}

impl<K: Kernel> Deref for Held<K> {
    type Target = K::Process;

    fn deref(&self) -> &K::Process {
        // SAFETY: by the invariant, the process is held, so its record stays put.
        unsafe { self.0.as_ref() }
    }
}

impl<K: Kernel> Drop for Held<K> {
    fn drop(&mut self) {
        // SAFETY: by the invariant, this has a hold.
        unsafe { K::unhold(self.0) };
    }
}

/// When an attach takes effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum When {
    Now,
    /// At each target's next exec.
    OnExec,
    /// Now, but only if the counters could then start.
    ToStart,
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
    pub(super) fn attach(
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
                self.link_family(cx, registry, links, pid, when == When::OnExec)?;
                if when == When::ToStart {
                    K::irq_off(cx, |irq| links.check_start(irq))
                } else {
                    Ok(())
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
            result.map(|()| on_cpus::<K>(cx, &active_cpus::<K>(), &|irq| self.switch_in(irq)))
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
        is_dormant: bool,
    ) -> Result<()> {
        let descendants = counter.flags.contains(Flags::DESCENDANTS);
        Held::<K>::find(cx, pid)?.walk(cx, descendants, |cx, process, is_first| {
            targets.reserve(cx)?;
            match self.link_if_permitted(cx, registry, counter, process, is_dormant) {
                Ok(target) => return targets.push(cx, target),
                Err(Refusal::AlreadyAttached) if !is_first => {}
                Err(Refusal::TargetDenied | Refusal::NoSuchProcess) if !is_first => {
                    *has_missed = true
                }
                Err(refusal) => return Err(refusal),
            }
            Ok(())
        })
    }

    fn link_if_permitted(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        counter: &Shared<K, Counter<K>>,
        process: &K::Process,
        is_dormant: bool,
    ) -> Result<Shared<K, Process<K>>> {
        K::watch_if_permitted(cx, process)?;
        self.link(cx, registry, counter, process, is_dormant)
    }

    /// Makes a watched process a target. If that fails, it stays watched only if it was in use.
    pub(super) fn link(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        counter: &Shared<K, Counter<K>>,
        process: &K::Process,
        is_dormant: bool,
    ) -> Result<Shared<K, Process<K>>> {
        let target = self
            .processes
            .get_or_add(cx, registry, process)
            .inspect_err(|_| K::unwatch(cx, process))?;
        target.as_target.with(cx, |target| {
            let clashes = |other: &Counter<K>| {
                let takes_turns =
                    other.owner.is(&counter.owner) && other.id.takes_turns_with(counter.id.turn());
                other.id.row() == counter.id.row()
                    && !takes_turns
                    && !other.is_apart_from(counter.tid())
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
        // The counter learns of the target first, so that a stop finds every CPU that counts for it.
        let attachment = Attachment { counter: counter.clone(), is_dormant, events: 0 };
        counter
            .control
            .push(cx, |control| &mut control.targets, target.clone())
            .inspect(|()| counter.count_targets(cx))
            .and_then(|()| target.as_target.push(cx, |target| &mut target.attachments, attachment))
            .inspect_err(|_| self.unlink(cx, registry, counter, &target))?;
        Ok(target)
    }

    /// Undoes [`link`](Self::link), folding in what the target has counted.
    pub(super) fn unlink(
        &self,
        cx: &mut Sleepable,
        registry: &Registry<K>,
        counter: &Counter<K>,
        target: &Process<K>,
    ) {
        let (attachment, cpus) = target.as_target.with(cx, |target| {
            (target.attachments.take(|a| a.counter.is(counter)), target.cpus.clone())
        });
        on_cpus::<K>(cx, &cpus, &|irq| self.switch_in(irq));
        drop(attachment);
        drop(counter.control.with(cx, |control| control.targets.take(|found| found.is(target))));
        counter.count_targets(cx);
        target.unwatch_if_idle(cx, registry);
    }

    /// Unlinks, and tells the owner if that was the last target.
    pub(super) fn lose_target(
        &self,
        cx: &mut Sleepable,
        registry: &Registry<K>,
        counter: &Counter<K>,
        target: &Process<K>,
    ) {
        self.unlink(cx, registry, counter, target);
        if counter.control.with(cx, |control| control.targets.is_empty()) {
            K::signal(cx, counter.owner.handle(registry), Signal::Io);
        }
    }

    pub(super) fn detach(&self, cx: &mut Sleepable, id: CounterId, pid: Pid) -> Result<()> {
        check_target(id.mode(), pid)?;
        self.registry.with(cx, |cx, registry| {
            let counter = self.callers_counter(cx, id)?;
            counter.check_process_wide()?;
            // The walk can run out of memory, so nothing changes until it has ended.
            let mut leaving = List::<K, _>::new();
            Held::<K>::find(cx, pid)?.walk(
                cx,
                counter.flags.contains(Flags::DESCENDANTS),
                |cx, process, is_first| match self
                    .processes
                    .get(registry, K::pid(process))
                    .filter(|found| found.is_target(cx))
                {
                    Some(target) if target.is_target_of(cx, &counter) => leaving.push(cx, target),
                    _ if is_first && !K::caller_sees(cx, process) => Err(Refusal::NoSuchProcess),
                    _ if counter.flags.contains(Flags::DESCENDANTS) => Ok(()),
                    Some(_) => Err(Refusal::NotAttached),
                    None => Err(Refusal::NotATarget),
                },
            )?;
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
