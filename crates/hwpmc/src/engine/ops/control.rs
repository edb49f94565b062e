//! Read, write, start and stop, of one counter or of a group. They take no global lock, and
//! interrupt another CPU only if a counter is there.

use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::op::Reading;
use pmc_abi::rules::{Refusal, Start, check_count, check_value};
use pmc_abi::{CounterId, Flags, GROUP_MAX, PERIOD_MAX};

use super::attach::When;
use super::driver::Driver;
use crate::engine::state::{Counter, Needs, find};
use crate::support::{Shared, on_cpus};
use crate::{CpuSet, IrqOff, Kernel, Result, Sleepable};

/// Some counters, and room for more.
type Group<'a, K> = [Option<&'a Counter<K>>];

fn each<'a, K: Kernel>(group: &Group<'a, K>) -> impl Iterator<Item = &'a Counter<K>> {
    group.iter().map_while(|counter| *counter)
}

/// All that a write replaces.
pub(crate) struct Figures {
    pub value: u64,
    waiting: u64,
    running: u64,
}

/// What each CPU that has one of the counters must do.
#[derive(Clone, Copy)]
enum Work {
    Fold,
    /// Start or stop.
    Update,
}

impl<K: Kernel> Driver<K> {
    /// Applies `change` to up to `N` of the caller's counters, has every CPU that has one of them
    /// do `work`, and then calls `finish`.
    #[inline]
    fn operate<const N: usize>(
        &self,
        cx: &mut Sleepable,
        ids: &[CounterId],
        change: impl FnOnce(&IrqOff, &Group<'_, K>) -> Result<()>,
        work: Work,
        mut finish: impl FnMut(&IrqOff, &Group<'_, K>) -> Result<()>,
    ) -> Result<()> {
        let mut remote: [Option<Shared<K, Counter<K>>>; N] = [const { None }; N];
        let is_done = K::irq_off(cx, |irq| {
            let owned =
                self.runtime.processes.current(irq).ok_or(Refusal::NotAnOwner)?.owned.lock(irq);
            let mut group = [None; N];
            for (member, &id) in group.iter_mut().zip(ids) {
                *member = Some(&**find(&owned, id)?);
            }
            change(irq, &group)?;
            let resident = self.runtime.cpus.get(irq).ok_or(Refusal::NoSuchCpu)?.resident();
            // The total of such a counter is up to date, so one read of one needs no other CPU.
            let is_in_memory = |counter: &Counter<K>| {
                N == 1 && matches!(work, Work::Fold) && counter.needs.contains(Needs::EACH_EVENT)
            };
            let is_update = matches!(work, Work::Update);
            if each(&group).any(|it| !is_in_memory(it) && it.is_elsewhere(irq, resident, is_update))
            {
                for (to, &id) in remote.iter_mut().zip(ids) {
                    *to = find(&owned, id).ok().cloned();
                }
                return Ok(false);
            }
            self.work(irq, &group, work);
            finish(irq, &group).map(|()| true)
        })?;
        if is_done {
            return Ok(());
        }
        let group = remote.each_ref().map(Option::as_deref);
        self.work_everywhere(cx, &group, work);
        K::irq_off(cx, |irq| finish(irq, &group))
    }

    #[inline]
    fn work(&self, irq: &IrqOff, group: &Group<'_, K>, work: Work) {
        if let Work::Update = work {
            self.runtime.update(irq);
        }
        // A counter that has stopped is folded in already.
        (each(group).filter(|counter| matches!(work, Work::Fold) || counter.is_raw))
            .for_each(|counter| self.runtime.fold(irq, counter));
    }

    // A target that moves meanwhile needs no call: it is folded in as it leaves one CPU, and sees
    // the counter's state as it arrives on the next.
    #[inline(never)]
    fn work_everywhere(&self, cx: &mut Sleepable, group: &Group<'_, K>, work: Work) {
        let mut cpus = CpuSet::default();
        K::irq_off(cx, |irq| each(group).for_each(|counter| counter.add_cpus(irq, &mut cpus)));
        on_cpus::<K>(cx, &cpus, &|irq| self.work(irq, group, work));
    }

    #[inline]
    fn read_some<const N: usize>(
        &self,
        cx: &mut Sleepable,
        ids: &[CounterId],
        readings: &mut [Reading; N],
    ) -> Result<()> {
        let finish = |_: &IrqOff, group: &Group<'_, K>| {
            readings.iter_mut().zip(each(group)).for_each(|(to, counter)| *to = counter.reading());
            Ok(())
        };
        self.operate::<N>(cx, ids, |_, _| Ok(()), Work::Fold, finish)
    }

    #[inline(never)]
    pub(crate) fn read_group(
        &self,
        cx: &mut Sleepable,
        ids: &[CounterId],
        readings: &mut [Reading; GROUP_MAX],
    ) -> Result<()> {
        self.read_some(cx, ids, readings)
    }

    #[inline(never)]
    pub(crate) fn read(&self, cx: &mut Sleepable, id: CounterId) -> Result<Reading> {
        let mut readings = [Reading::default()];
        match self.read_some(cx, &[id], &mut readings) {
            Err(Refusal::NotAnOwner) => self.read_inherited(cx, id),
            result => result.map(|()| readings[0]),
        }
    }

    /// As in stock, a child may read a counter that covers its owner and that owner's descendants.
    #[cold]
    fn read_inherited(&self, cx: &mut Sleepable, id: CounterId) -> Result<Reading> {
        let counter = K::irq_off(cx, |irq| {
            let target = self.runtime.processes.current(irq)?.as_target.lock(irq);
            target.attachments.iter().find(|a| a.counter.id == id).map(|a| a.counter.clone())
        });
        let counter = counter
            .filter(|counter| counter.flags.contains(Flags::DESCENDANTS))
            .filter(|counter| counter.owner.is_target_of(cx, counter))
            .ok_or(Refusal::NotAnOwner)?;
        self.work_everywhere(cx, &[Some(&counter)], Work::Fold);
        Ok(counter.reading())
    }

    /// Calls `change` on a counter that has stopped on every CPU.
    fn at_rest(
        &self,
        cx: &mut Sleepable,
        id: CounterId,
        mut change: impl FnMut(&IrqOff, &Counter<K>),
    ) -> Result<()> {
        // The first check lets a stop that is under way end. The second keeps a start out.
        let check = |irq: &IrqOff, group: &Group<'_, K>| {
            each(group).try_for_each(Counter::check_process_wide)?;
            each(group).try_for_each(|counter| counter.control.lock(irq).progress.check_idle())
        };
        self.operate::<1>(cx, &[id], check, Work::Update, |irq, group| {
            each(group).try_for_each(|counter| {
                counter.control.lock(irq).progress.check_idle().map(|()| change(irq, counter))
            })
        })
    }

    /// Sets the value, and returns what was there.
    pub(crate) fn write(&self, cx: &mut Sleepable, id: CounterId, value: u64) -> Result<Figures> {
        check_value(id.turn(), value)?;
        self.exchange(cx, id, Figures { value, waiting: 0, running: 0 })
    }

    #[inline(never)]
    pub(crate) fn exchange(
        &self,
        cx: &mut Sleepable,
        id: CounterId,
        mut figures: Figures,
    ) -> Result<Figures> {
        self.at_rest(cx, id, |_, counter| {
            let change = figures.value.wrapping_sub(counter.total.load(Relaxed));
            counter.accounted.fetch_add(change, Relaxed);
            figures = Figures {
                value: counter.total.swap(figures.value, Relaxed),
                waiting: counter.time_waiting.swap(figures.waiting, Relaxed),
                running: counter.time_running.swap(figures.running, Relaxed),
            };
        })?;
        Ok(figures)
    }

    /// Sets a sampling counter's period, or a counting counter's value.
    pub(crate) fn set_count(&self, cx: &mut Sleepable, id: CounterId, count: u64) -> Result<()> {
        if !id.mode().is_sampling() {
            return self.write(cx, id, count).map(drop);
        }
        check_count(id.mode(), id.turn(), count)?;
        self.at_rest(cx, id, |irq, counter| {
            let period = period::<K>(count, counter.config().is_clock);
            if counter.period.swap(period, Relaxed) != period {
                counter.log(irq, &counter.allocation());
            }
        })
    }

    /// Starts up to `N` counters, or none of them.
    pub(crate) fn start<const N: usize>(
        &self,
        cx: &mut Sleepable,
        ids: &[CounterId],
    ) -> Result<()> {
        let mut unattached = [CounterId::default(); N];
        while let count @ 1.. = self.try_start(cx, ids, &mut unattached)? {
            match self.attach(cx, unattached.get(..count).unwrap_or_default(), 0, When::ToStart) {
                // Another of the owner's threads may have got there first, and then the counter has
                // a target, so this loop ends.
                Ok(()) | Err(Refusal::AlreadyAttached | Refusal::Running) => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(())
    }

    /// Starts the counters, unless some must be attached to their owner first. Lists each of those
    /// once, and returns how many they are.
    fn try_start<const N: usize>(
        &self,
        cx: &mut Sleepable,
        ids: &[CounterId],
        unattached: &mut [CounterId; N],
    ) -> Result<usize> {
        let mut count = 0;
        let change = |irq: &IrqOff, group: &Group<'_, K>| {
            for counter in each(group) {
                let control = counter.control.lock(irq);
                let (mode, has_log) = (counter.id.mode(), counter.owner.has_log(irq));
                let has_targets = !control.targets.is_empty() || counter.jail.is_some();
                if control.progress.check_start(mode, counter.flags, has_targets, has_log)?
                    == Start::AttachOwner
                    && !unattached.iter().take(count).any(|&id| id == counter.id)
                    && let Some(place) = unattached.get_mut(count)
                {
                    (*place, count) = (counter.id, count + 1);
                }
            }
            if count == 0 {
                each(group).for_each(|counter| counter.control.lock(irq).progress.start());
                set_gates(group, true);
            }
            Ok(())
        };
        self.operate::<N>(cx, ids, change, Work::Update, |_, _| Ok(()))?;
        Ok(count)
    }

    /// Stops up to `N` counters, or none of them.
    pub(crate) fn stop<const N: usize>(&self, cx: &mut Sleepable, ids: &[CounterId]) -> Result<()> {
        let change = |irq: &IrqOff, group: &Group<'_, K>| {
            each(group).try_for_each(Counter::check_process_wide)?;
            each(group).try_for_each(|counter| counter.control.lock(irq).progress.check_stop())?;
            each(group).for_each(|counter| counter.control.lock(irq).progress.stop());
            set_gates(group, false);
            Ok(())
        };
        self.operate::<N>(cx, ids, change, Work::Update, |_, _| Ok(()))
    }
}

/// Opens or closes each counter's place in its gate, with one change for all that share a gate.
fn set_gates<K: Kernel>(group: &Group<'_, K>, open: bool) {
    for counter in each(group) {
        let sharing = each(group).filter(|other| other.gate.is(&counter.gate));
        let places = sharing.fold(0, |places, other| places | other.gate_bit);
        if open {
            counter.gate.fetch_or(places, Relaxed);
        } else {
            counter.gate.fetch_and(!places, Relaxed);
        }
    }
}

/// The sampling period that a request for `wanted` gets.
pub(crate) fn period<K: Kernel>(wanted: u64, is_clock: bool) -> u64 {
    wanted.max(if is_clock { 0 } else { K::min_period() }).clamp(1, PERIOD_MAX)
}
