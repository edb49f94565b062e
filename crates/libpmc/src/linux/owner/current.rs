//! The one owner that this process is, and which a forked child is not.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::Result;
use crate::linux::owner::Owner;

/// Invariant: it is null or leaked from a box. A forked child owns no counter, so there it is
/// reset, which also leaves behind a lock that another thread held.
static OWNER: AtomicPtr<Mutex<Owner>> = AtomicPtr::new(null_mut());

pub(crate) fn lock() -> MutexGuard<'static, Owner> {
    let mut owner = OWNER.load(Ordering::Acquire);
    if owner.is_null() {
        owner = first_use();
    }
    // SAFETY: by the invariant, it is never freed.
    unsafe { &*owner }.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cold]
fn first_use() -> *mut Mutex<Owner> {
    extern "C" fn forget() {
        OWNER.store(null_mut(), Ordering::Release);
    }
    // With a `Once`, a child that was forked meanwhile would wait for a thread that it lacks.
    static AT_FORK: AtomicBool = AtomicBool::new(false);
    if !AT_FORK.load(Ordering::Acquire) {
        // SAFETY: the handler only stores to an atomic, which is safe after a fork, and twice over.
        unsafe { libc::pthread_atfork(None, None, Some(forget)) };
        AT_FORK.store(true, Ordering::Release);
    }

    let new = Box::into_raw(Box::new(Mutex::new(Owner::new())));
    OWNER
        .compare_exchange(null_mut(), new, Ordering::AcqRel, Ordering::Acquire)
        .map_or_else(|first| first, |_| new)
}

/// Makes one call, and counts it in the statistics.
#[inline(always)]
pub(crate) fn with_owner<T>(call: impl FnOnce(&mut Owner) -> Result<T>) -> Result<T> {
    let mut owner = lock();
    owner.calls.0 = owner.calls.0.wrapping_add(1);
    call(&mut owner).inspect_err(|_| owner.calls.1 = owner.calls.1.wrapping_add(1))
}

/// Tells a process that has used the library from its forked children, without a system call.
#[derive(Clone, Copy)]
pub(crate) struct Identity(*mut Mutex<Owner>);

impl Identity {
    pub fn now() -> Self {
        drop(lock());
        Self(OWNER.load(Ordering::Relaxed))
    }

    /// A child's owner has another address, since the parent's is never freed.
    pub fn is_current(self) -> bool {
        self.0 == OWNER.load(Ordering::Relaxed)
    }
}
