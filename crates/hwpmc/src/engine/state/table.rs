//! The table that finds a process's record by its pid, without a lock.

use core::ptr;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use pmc_abi::rules::Refusal;

use super::objects::{Process, Registry, Target};
use crate::support::{Boxed, Lazy, List, Shared, SpinLock};
use crate::{CpuSet, IrqOff, Kernel, Pid, Result, Sleepable};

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
pub(crate) struct Processes<K: Kernel>(List<K, Lazy<K, Leaf<K>>>);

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
        List::filled(cx, LEAVES, |_| Ok(Lazy::new())).map(Self)
    }

    #[inline]
    fn place(&self, pid: Pid) -> Option<&AtomicPtr<Record<K>>> {
        self.0.get(pid as usize / LEAF_PIDS)?.get()?.get(pid as usize % LEAF_PIDS)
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

    pub fn all(&self, registry: &Registry<K>) -> impl Iterator<Item = Record<K>> {
        let firsts = (0..(LEAVES * LEAF_PIDS) as Pid).step_by(LEAF_PIDS);
        (firsts.filter(|&first| self.place(first).is_some()))
            .flat_map(|first| first..first + LEAF_PIDS as Pid)
            .filter_map(|pid| self.get(registry, pid))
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
        leaf.fill(cx, |cx| List::filled(cx, LEAF_PIDS, |_| Ok(AtomicPtr::new(ptr::null_mut()))))?;
        let place = self.place(pid).ok_or(Refusal::NoSuchProcess)?;
        let target =
            Target { attachments: List::new(), cpus: CpuSet::default(), has_late_reader: false };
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
        for place in self.0.iter().filter_map(Lazy::get).flat_map(|leaf| leaf.iter()) {
            // SAFETY: the invariant holds, and `&mut self` shows that nothing is borrowed.
            drop(unsafe { take::<K, _>(place) });
        }
    }
}
