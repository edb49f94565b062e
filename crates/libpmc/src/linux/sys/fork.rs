//! Doing something between the fork and the exec of `Command::spawn`, which returns only after both.
//!
//! A second thread could do it, but would add a sixth to the cost of counting a short command.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;

use crate::{Error, Result};

thread_local! {
    /// Invariant: it is set only while `during_fork` runs on this thread, and has lent the closure.
    static PENDING: Cell<Option<NonNull<dyn FnMut()>>> = const { Cell::new(None) };
}

extern "C" fn in_parent() {
    if let Some(mut work) = PENDING.take() {
        // If the fork has failed, its caller is yet to ask why.
        let errno = Errno::last_raw();
        // SAFETY: by the invariant, the closure is alive and nothing else uses it.
        unsafe { work.as_mut()() };
        Errno::set_raw(errno);
    }
}

/// The child can fork again before its exec.
extern "C" fn in_child() {
    PENDING.set(None);
}

/// Calls `spawn`, and `serve` as soon as that has forked or failed to. `serve` must not read the
/// environment, whose lock `Command::spawn` holds.
pub(crate) fn during_fork<T>(
    spawn: impl FnOnce() -> T,
    serve: impl FnOnce() -> Result<()>,
) -> Result<T> {
    // No thread waits for another to register them, as a forked child could wait for ever.
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.load(Ordering::Acquire) {
        // SAFETY: the child's handler only stores to a variable, which is safe after a fork. A second
        // call of either handler finds nothing to do.
        match unsafe { libc::pthread_atfork(None, Some(in_parent), Some(in_child)) } {
            0 => REGISTERED.store(true, Ordering::Release),
            errno => return Err(Error::system("pthread_atfork", Errno::from_raw(errno))),
        }
    }

    let (mut serve, mut served) = (Some(serve), None);
    let mut work = || served = serve.take().map(|serve| catch_unwind(AssertUnwindSafe(serve)));
    let work: NonNull<dyn FnMut() + '_> = NonNull::from(&mut work);
    // SAFETY: this only hides the closure's lifetime, and no panic can skip taking it back.
    PENDING.set(Some(unsafe { std::mem::transmute::<NonNull<_>, NonNull<dyn FnMut()>>(work) }));
    let spawned = catch_unwind(AssertUnwindSafe(spawn));
    PENDING.set(None);
    served.transpose().unwrap_or_else(|panic| resume_unwind(panic)).transpose()?;
    Ok(spawned.unwrap_or_else(|panic| resume_unwind(panic)))
}
