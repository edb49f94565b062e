//! Read, write, start and stop. They take no global lock, and interrupt another CPU only if the
//! counter is there.

use core::sync::atomic::Ordering;

use pmc_abi::op::{INCOMPLETE, Reading};
use pmc_abi::rules::{Refusal, Start};
use pmc_abi::{CounterId, Flags};

use super::Driver;
use super::counter::{Control, Counter};
use super::process::find;
use crate::support::on_cpus;
use crate::{CpuSet, IrqOff, Kernel, Result, Sleepable};

impl<K: Kernel> Driver<K> {
    /// Applies `change` to one of the caller's counters, brings every CPU that has the counter up
    /// to date, and then calls `finish`.
    #[inline]
    fn operate<R>(
        &self,
        cx: &mut Sleepable,
        id: CounterId,
        change: impl FnOnce(&Counter<K>, &mut Control<K>) -> Result<()>,
        mut finish: impl FnMut(&IrqOff, &Counter<K>) -> Result<R>,
    ) -> Result<R> {
        let mut remote = None;
        let local = K::irq_off(cx, |irq| {
            let owned = self.processes.current(irq).ok_or(Refusal::NotAnOwner)?.owned.lock(irq);
            let counter = find(&owned, id)?;
            let here = self.cpus.get(irq).ok_or(Refusal::NoSuchCpu)?.resident();
            let mut control = counter.control.lock(irq);
            change(counter, &mut control)?;
            if counter.is_elsewhere(irq, &control, here) {
                remote = Some(counter.clone());
                return Ok(None);
            }
            drop(control);
            self.sync(irq, counter);
            finish(irq, counter).map(Some)
        })?;
        match (local, remote) {
            (Some(result), _) => Ok(result),
            (None, counter) => {
                let counter = counter.ok_or(Refusal::NoSuchCounter)?;
                self.sync_everywhere(cx, &counter);
                K::irq_off(cx, |irq| finish(irq, &counter))
            }
        }
    }

    // A target that moves meanwhile needs no call: it is folded in as it leaves one CPU, and sees
    // the counter's state as it arrives on the next.
    #[inline(never)]
    fn sync_everywhere(&self, cx: &mut Sleepable, counter: &Counter<K>) {
        let mut cpus = CpuSet::default();
        K::irq_off(cx, |irq| counter.add_cpus(irq, &mut cpus));
        on_cpus::<K>(cx, &cpus, &|irq| self.sync(irq, counter));
    }

    pub(super) fn read(&self, cx: &mut Sleepable, id: CounterId) -> Result<Reading> {
        match self.operate(cx, id, |_, _| Ok(()), |_, counter| Ok(reading(counter))) {
            Err(Refusal::NotAnOwner) => self.read_inherited(cx, id),
            result => result,
        }
    }

    /// As in stock, a child may read a counter that covers its owner and that owner's descendants.
    #[cold]
    fn read_inherited(&self, cx: &mut Sleepable, id: CounterId) -> Result<Reading> {
        let counter = K::irq_off(cx, |irq| {
            let target = self.processes.current(irq)?.as_target.lock(irq);
            target.attachments.iter().find(|a| a.counter.id == id).map(|a| a.counter.clone())
        });
        let counter = counter
            .filter(|counter| counter.flags.contains(Flags::DESCENDANTS))
            .filter(|counter| counter.owner.is_target_of(cx, counter))
            .ok_or(Refusal::NotAnOwner)?;
        self.sync_everywhere(cx, &counter);
        Ok(reading(&counter))
    }

    /// Sets the value, and returns the old one.
    pub(super) fn write(&self, cx: &mut Sleepable, id: CounterId, value: u64) -> Result<u64> {
        // The first check lets a stop that is under way end. The second keeps a start out.
        self.operate(
            cx,
            id,
            |_, control| control.progress.check_idle(),
            |irq, counter| {
                let control = counter.control.lock(irq);
                control.progress.check_idle()?;
                Ok(counter.total.swap(value, Ordering::Relaxed))
            },
        )
    }

    /// Sets a sampling counter's period, or a counting counter's value.
    pub(super) fn set_count(&self, cx: &mut Sleepable, id: CounterId, count: u64) -> Result<()> {
        if !id.mode().is_sampling() {
            return self.write(cx, id, count).map(drop);
        }
        let set_period = |counter: &Counter<K>, control: &mut Control<K>| {
            control.progress.check_idle()?;
            counter.period.store(period::<K>(count, counter.config.is_clock), Ordering::Relaxed);
            Ok(())
        };
        self.operate(cx, id, set_period, |_, _| Ok(()))
    }

    pub(super) fn start(&self, cx: &mut Sleepable, id: CounterId) -> Result<()> {
        if self.try_start(cx, id)? == Start::AttachOwner {
            match self.attach(cx, id, 0, false) {
                // Another of the owner's threads may have got there first.
                Ok(()) | Err(Refusal::AlreadyAttached | Refusal::Running) => {}
                Err(refusal) => return Err(refusal),
            }
            self.try_start(cx, id)?;
        }
        Ok(())
    }

    fn try_start(&self, cx: &mut Sleepable, id: CounterId) -> Result<Start> {
        let mut start = Start::Ready;
        let change = |counter: &Counter<K>, control: &mut Control<K>| {
            let has_targets = !control.targets.is_empty();
            start = control.progress.check_start(id.mode(), counter.flags, has_targets)?;
            if start == Start::Ready {
                control.progress.start();
                counter.running.store(true, Ordering::Relaxed);
            }
            Ok(())
        };
        self.operate(cx, id, change, |_, _| Ok(()))?;
        Ok(start)
    }

    pub(super) fn stop(&self, cx: &mut Sleepable, id: CounterId) -> Result<()> {
        let change = |counter: &Counter<K>, control: &mut Control<K>| {
            control.progress.stop()?;
            counter.running.store(false, Ordering::Relaxed);
            Ok(())
        };
        self.operate(cx, id, change, |_, _| Ok(()))
    }
}

fn reading<K: Kernel>(counter: &Counter<K>) -> Reading {
    Reading {
        id: counter.id,
        status: if counter.incomplete.load(Ordering::Relaxed) { INCOMPLETE } else { 0 },
        value: counter.total.load(Ordering::Relaxed),
    }
}

/// The sampling period that a request for `wanted` gets.
pub(super) fn period<K: Kernel>(wanted: u64, is_clock: bool) -> u64 {
    wanted.max(if is_clock { 0 } else { K::min_period() }).max(1)
}
