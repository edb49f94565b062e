//! The limit on open files. A counter takes one for each CPU or thread, and the soft limit is often 1,024.
//!
//! That limit protects programs that use `select(2)`, so it is raised only when it is about to be
//! reached, and a spawned command gets the old one back.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::resource::Resource::RLIMIT_NOFILE;
use nix::sys::resource::{getrlimit, setrlimit};

/// How many descriptors to keep free for the files that are opened beside perf events.
const SPARE: u64 = 64;

/// The soft limit before it was raised, or 0.
static ORIGINAL: AtomicU64 = AtomicU64::new(0);

/// Raises the soft limit to the hard one if `descriptor` is near it, and says whether it did.
pub(crate) fn make_room(descriptor: RawFd) -> bool {
    let Ok((soft, hard)) = getrlimit(RLIMIT_NOFILE) else { return false };
    let is_short = soft < hard && u64::from(descriptor.unsigned_abs()) + SPARE >= soft;
    if is_short {
        ORIGINAL.store(soft, Ordering::SeqCst);
    }
    is_short && setrlimit(RLIMIT_NOFILE, hard, hard).is_ok()
}

/// Undoes that, unless the limit has been changed since. It is safe between a fork and an exec.
pub(crate) fn restore_file_limit() {
    if let original @ 1.. = ORIGINAL.load(Ordering::SeqCst)
        && let Ok((soft, hard)) = getrlimit(RLIMIT_NOFILE)
        && soft == hard
    {
        let _ = setrlimit(RLIMIT_NOFILE, original.min(hard), hard);
    }
}
