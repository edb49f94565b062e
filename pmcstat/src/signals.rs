//! Waiting for a signal or a deadline.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use nix::sys::signal::Signal::{
    self, SIGBUS, SIGCHLD, SIGHUP, SIGINT, SIGIO, SIGQUIT, SIGSYS, SIGTERM,
};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, sigaction};
use nix::sys::time::TimeSpec;

use crate::inherited;

/// The signals that end a run. Its results are still written.
pub const INTERRUPTS: [Signal; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

/// SIGIO says that the last target has exited or the log has ended. The driver sends SIGBUS when it
/// is unloaded, and a system call after that gets SIGSYS.
const NOTICES: [Signal; 4] = [SIGCHLD, SIGIO, SIGBUS, SIGSYS];

static MUST_HURRY: AtomicBool = AtomicBool::new(false);

/// From now on, an output whose reader has stalled is given up.
pub fn hurry() {
    MUST_HURRY.store(true, Ordering::SeqCst);
}

/// Whether [`hurry`] was called, or an interrupt has come that nothing has taken yet.
pub fn must_hurry() -> bool {
    let mut pending = *SigSet::empty().as_ref();
    // SAFETY: the set is initialised, and stays so when the call fills it.
    let pending = unsafe {
        libc::sigpending(&raw mut pending);
        SigSet::from_sigset_t_unchecked(pending)
    };
    MUST_HURRY.load(Ordering::SeqCst) || INTERRUPTS.iter().any(|&it| pending.contains(it))
}

/// Ends a [`Signals::wait`] from another thread.
pub fn wake() {
    // A process can always signal itself.
    let _ = nix::sys::signal::kill(nix::unistd::Pid::this(), SIGIO);
}

pub struct Received {
    pub signal: Signal,
    /// Whether a terminal's key sent it, and so the command has got it as well.
    pub from_keyboard: bool,
}

/// The awaited signals, which are blocked.
pub struct Signals(SigSet);

impl Signals {
    pub fn block() -> io::Result<Self> {
        // FreeBSD discards an ignored signal even while it is blocked, so each has a handler. It runs
        // only after `allow_interrupts`.
        extern "C" fn handle(_: libc::c_int) {
            hurry();
        }
        let action =
            SigAction::new(SigHandler::Handler(handle), SaFlags::SA_RESETHAND, SigSet::empty());
        // A run under nohup(1) must go on. SIGINT always counts, since a script's background job
        // ignores it, and scripts stop `pmcstat` with it.
        let is_awaited = |&it: &Signal| !(matches!(it, SIGHUP | SIGQUIT) && inherited::ignores(it));
        let awaited: SigSet = INTERRUPTS.into_iter().chain(NOTICES).filter(is_awaited).collect();
        awaited.thread_block()?;
        // SAFETY: the handler only stores to an atomic.
        awaited.iter().try_for_each(|signal| unsafe { sigaction(signal, &action) }.map(drop))?;
        Ok(Self(awaited))
    }

    /// Lets an interrupt end this process again. The first one only makes it hurry, since that may
    /// have been meant for the run. SIGHUP stays blocked: a terminal that closes can cause several.
    pub fn allow_interrupts(&self) {
        // It fails only for a bad argument.
        let _ = SigSet::from_iter([SIGINT, SIGTERM, SIGQUIT]).thread_unblock();
    }

    /// The next signal, if one comes before `deadline`.
    pub fn wait(&self, deadline: Instant) -> Option<Received> {
        let timeout = TimeSpec::from(deadline.saturating_duration_since(Instant::now()));
        // SAFETY: all zeros is a valid `siginfo_t`, which is all that the call writes.
        let (number, sender) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            (libc::sigtimedwait(self.0.as_ref(), &raw mut info, timeout.as_ref()), info.si_pid())
        };
        let signal = number.try_into().ok()?;
        // After Ctrl-C, someone may be reading the results in a pager.
        if signal != SIGINT && INTERRUPTS.contains(&signal) {
            hurry();
        }
        Some(Received { signal, from_keyboard: sender == 0 && signal != SIGHUP })
    }
}
