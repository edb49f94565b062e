//! The driver's record of a process, and the table that finds it without a lock.

use core::ptr::{self, NonNull};
use core::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use pmc_abi::CounterId;
use pmc_abi::rules::Refusal;

use super::Registry;
use super::counter::Counter;
use super::log::{Appender, Log};
use crate::support::{Boxed, List, Shared, SpinLock};
use crate::{CpuSet, IrqOff, Kernel, Pid, Result, Sleepable};

/// A process that is or has been an owner or a target.
///
/// Invariant: the exit hook, holding the registry, takes the record out of the table and out of
/// every registered counter. So a record that is reached from those has a live `handle`.
pub(super) struct Process<K: Kernel> {
    pub pid: Pid,
    handle: NonNull<K::Process>,
    pub owned: SpinLock<K, List<K, Shared<K, Counter<K>>>>,
    pub as_target: SpinLock<K, Target<K>>,
    /// How many CPUs `as_target` lists. It falls only after that CPU's counts are folded in.
    cpu_count: AtomicU32,
    pub log: SpinLock<K, Option<Shared<K, Log<K>>>>,
}

// SAFETY: the kernel's process may be used from any thread, and the rest is behind locks.
unsafe impl<K: Kernel> Send for Process<K> {}
// SAFETY: as for `Send`.
unsafe impl<K: Kernel> Sync for Process<K> {}

pub(super) struct Target<K: Kernel> {
    pub attachments: List<K, Attachment<K>>,
    /// The CPUs whose slots hold its attachments.
    pub cpus: CpuSet,
}

pub(super) struct Attachment<K: Kernel> {
    pub counter: Shared<K, Counter<K>>,
    /// Not counted until the process execs, or no longer since it or the counter's thread is exiting.
    pub is_dormant: bool,
    /// What this process has added to the counter, up to each thread's last switch-out.
    pub events: u64,
}

impl<K: Kernel> Process<K> {
    pub fn handle<'a>(&'a self, _: &'a Registry<K>) -> &'a K::Process {
        // SAFETY: by the invariant, the process cannot pass its exit hook while the lock is held.
        unsafe { self.handle.as_ref() }
    }

    #[inline]
    pub fn cpu_count(&self) -> u32 {
        self.cpu_count.load(Ordering::Acquire)
    }

    /// Adds this CPU to those in `target`, which is its own, or takes it out.
    #[inline]
    pub fn set_here(&self, irq: &IrqOff, target: &mut Target<K>, is_here: bool) {
        let count = self.cpu_count.load(Ordering::Relaxed);
        if is_here {
            target.cpus.insert(irq.cpu());
        } else {
            target.cpus.remove(irq.cpu());
        }
        self.cpu_count.store(if is_here { count + 1 } else { count - 1 }, Ordering::Release);
    }

    /// The counter with this id that it owns.
    pub fn counter(&self, irq: &IrqOff, id: CounterId) -> Result<Shared<K, Counter<K>>> {
        find(&self.owned.lock(irq), id).cloned()
    }

    /// Its attachment at `index`, as the counter and whether it is dormant.
    pub fn attachment(
        &self,
        cx: &mut Sleepable,
        index: usize,
    ) -> Option<(Shared<K, Counter<K>>, bool)> {
        self.as_target.with(cx, |target| {
            target.attachments.get(index).map(|found| (found.counter.clone(), found.is_dormant))
        })
    }

    pub fn is_target_of(&self, cx: &mut Sleepable, counter: &Counter<K>) -> bool {
        self.as_target.with(cx, |target| target.attachments.iter().any(|a| a.counter.is(counter)))
    }

    pub fn is_target(&self, cx: &mut Sleepable) -> bool {
        self.as_target.with(cx, |target| !target.attachments.is_empty())
    }

    pub fn has_log(&self, irq: &IrqOff) -> bool {
        self.log.lock(irq).is_some()
    }

    /// Runs `work` on its log, if it has one that is not closed.
    pub fn with_log<R>(
        &self,
        irq: &IrqOff,
        work: impl FnOnce(&mut Appender<'_, K>) -> R,
    ) -> Option<R> {
        self.log.lock(irq).as_ref()?.with(irq, work)
    }

    /// Turns its hooks off if it is neither an owner nor a target.
    pub fn unwatch_if_idle(&self, cx: &mut Sleepable, registry: &Registry<K>) {
        if !self.is_target(cx)
            && K::irq_off(cx, |irq| self.owned.lock(irq).is_empty() && !self.has_log(irq))
        {
            K::unwatch(cx, self.handle(registry));
        }
    }
}

/// Looks for `id` among an owner's counters.
#[inline]
pub(super) fn find<K: Kernel>(
    owned: &[Shared<K, Counter<K>>],
    id: CounterId,
) -> Result<&Shared<K, Counter<K>>> {
    let missing = if owned.is_empty() { Refusal::NotAnOwner } else { Refusal::NoSuchCounter };
    owned.iter().find(|counter| counter.id == id).ok_or(missing)
}

const LEAF_PIDS: usize = 128;
/// Enough for FreeBSD's largest pid, 99999.
const LEAVES: usize = 1024;

type Record<K> = Shared<K, Process<K>>;
type Leaf<K> = List<K, AtomicPtr<Record<K>>>;

/// Records by pid, in two levels, so that a look-up costs the same however many there are.
///
/// Invariant: each pointer that is not null is from `Boxed::into_raw`. Only the registry's holder
/// changes one. A leaf stays until the table is dropped, and a record until its own process, by
/// then down to one thread, removes it.
pub(super) struct Processes<K: Kernel>(List<K, AtomicPtr<Leaf<K>>>);

fn nulls<K: Kernel, T>(cx: &mut Sleepable, len: usize) -> Result<List<K, AtomicPtr<T>>> {
    List::filled(cx, len, |_| Ok(AtomicPtr::new(ptr::null_mut())))
}

/// Empties `place`.
///
/// # Safety
/// It must be null or from `Boxed::into_raw`, and nothing may be borrowing what it points to.
unsafe fn take<K: Kernel, T>(place: &AtomicPtr<T>) -> Option<Boxed<K, T>> {
    let taken = NonNull::new(place.swap(ptr::null_mut(), Ordering::AcqRel))?;
    // SAFETY: the caller vouches for it.
    Some(unsafe { Boxed::from_raw(taken) })
}

impl<K: Kernel> Processes<K> {
    pub fn new(cx: &mut Sleepable) -> Result<Self> {
        nulls(cx, LEAVES).map(Self)
    }

    #[inline]
    fn place(&self, pid: Pid) -> Option<&AtomicPtr<Record<K>>> {
        let leaf = self.0.get(pid as usize / LEAF_PIDS)?.load(Ordering::Acquire);
        // SAFETY: by the invariant, a leaf lives as long as the table.
        unsafe { leaf.as_ref() }?.get(pid as usize % LEAF_PIDS)
    }

    /// The record of the process that is on this CPU.
    #[inline]
    pub fn current<'a>(&'a self, _: &'a IrqOff) -> Option<&'a Record<K>> {
        // SAFETY: by the invariant, only this process's last thread frees the record, and it is
        // not doing so while it is here with interrupts off.
        unsafe { self.place(K::current_pid())?.load(Ordering::Acquire).as_ref() }
    }

    pub fn contains(&self, pid: Pid) -> bool {
        self.place(pid).is_some_and(|place| !place.load(Ordering::Acquire).is_null())
    }

    pub fn get(&self, _: &Registry<K>, pid: Pid) -> Option<Record<K>> {
        // SAFETY: by the invariant, no record is freed while the registry is held.
        unsafe { self.place(pid)?.load(Ordering::Acquire).as_ref() }.cloned()
    }

    /// The record of a process that has not reached its exit hook, made if need be.
    pub fn get_or_add(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        process: &K::Process,
    ) -> Result<Record<K>> {
        let pid = K::pid(process);
        if let Some(record) = self.get(registry, pid) {
            return Ok(record);
        }
        let leaf = self.0.get(pid as usize / LEAF_PIDS).ok_or(Refusal::NoSuchProcess)?;
        if leaf.load(Ordering::Relaxed).is_null() {
            let places = nulls(cx, LEAF_PIDS)?;
            leaf.store(Boxed::<K, _>::new(cx, places)?.into_raw().as_ptr(), Ordering::Release);
        }
        let place = self.place(pid).ok_or(Refusal::NoSuchProcess)?;
        let target = Target { attachments: List::new(), cpus: CpuSet::default() };
        let record = Process {
            pid,
            handle: process.into(),
            owned: SpinLock::new(List::new()),
            as_target: SpinLock::new(target),
            cpu_count: AtomicU32::new(0),
            log: SpinLock::new(None),
        };
        let record = Shared::new(cx, record)?;
        place.store(Boxed::<K, _>::new(cx, record.clone())?.into_raw().as_ptr(), Ordering::Release);
        Ok(record)
    }

    /// Removes the record of the calling process, from its exit hook.
    pub fn remove_current(&self, _: &mut Sleepable, _: &mut Registry<K>) {
        if let Some(place) = self.place(K::current_pid()) {
            // SAFETY: by the invariant, it is borrowed only by the registry's holder, and by this
            // one thread with interrupts off. The two arguments rule both out.
            drop(unsafe { take::<K, _>(place) });
        }
    }
}

impl<K: Kernel> Drop for Processes<K> {
    fn drop(&mut self) {
        // SAFETY: the invariant holds, and `&mut self` shows that nothing is borrowed.
        for leaf in self.0.iter().filter_map(|leaf| unsafe { take::<K, _>(leaf) }) {
            // SAFETY: as above.
            leaf.iter().for_each(|record| drop(unsafe { take::<K, _>(record) }));
        }
    }
}
