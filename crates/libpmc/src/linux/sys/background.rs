//! The library's own threads, whose work is not the owner's.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread::{Builder, JoinHandle};

use nix::sys::signal::{SigSet, SigmaskHow};

/// The pid and the id of each that runs. A place with another pid is free, which a forked child finds
/// them all to be. There is room for a log's thread, and a watch for each counter several times over.
static RUNNING: [AtomicU64; 256] = [const { AtomicU64::new(0) }; 256];

fn entry(pid: u32, tid: i32) -> u64 {
    u64::from(pid) << 32 | u64::from(tid.cast_unsigned())
}

/// Whether thread `tid` of this process, whose pid is `pid`, is one of them.
pub(crate) fn is_ours(pid: i32, tid: i32) -> bool {
    RUNNING.iter().any(|place| place.load(Relaxed) == entry(pid.cast_unsigned(), tid))
}

/// Starts a thread that takes no signal. Its stack's size is given, so that this does not read the
/// environment. The cell gets its id as soon as [`is_ours`] knows it.
pub(crate) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<(JoinHandle<()>, Arc<OnceLock<i32>>)> {
    let id = Arc::new(OnceLock::new());
    let its_id = Arc::clone(&id);
    let run = move || {
        let (pid, tid) = (std::process::id(), nix::unistd::gettid().as_raw());
        let take = |old| (old >> 32 != u64::from(pid)).then_some(entry(pid, tid));
        let place = RUNNING.iter().find(|place| place.fetch_update(Relaxed, Relaxed, take).is_ok());
        its_id.get_or_init(|| tid);
        work();
        place.inspect(|place| place.store(0, Relaxed));
    };
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = Builder::new().name(name.to_owned()).stack_size(1 << 20).spawn(run);
    mask.thread_set_mask()?;
    Ok((thread?, id))
}
