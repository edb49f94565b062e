//! Waiting for a signal or a deadline.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Instant;

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, sigaction};
use nix::sys::time::TimeSpec;

/// SIGIO says that the last target has exited or the log has ended. The driver sends SIGBUS when it
/// is unloaded, and a system call after that gets SIGSYS.
const AWAITED: [Signal; 6] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGCHLD,
    Signal::SIGIO,
    Signal::SIGBUS,
    Signal::SIGSYS,
];

/// Ends a [`Signals::wait`] from another thread.
pub fn wake() {
    // A process can always signal itself.
    let _ = nix::sys::signal::kill(nix::unistd::Pid::this(), Signal::SIGIO);
}

pub struct Received {
    pub signal: Signal,
    /// Whether a process sent it. A terminal sends its signals to the command as well.
    pub from_process: bool,
}

/// The awaited signals, blocked, and how they were before.
pub struct Signals {
    old_mask: SigSet,
    old_actions: Vec<SigAction>,
}

impl Signals {
    pub fn block() -> io::Result<Self> {
        // FreeBSD discards an ignored signal even while it is blocked.
        extern "C" fn keep(_: libc::c_int) {}
        let action =
            SigAction::new(SigHandler::Handler(keep), SaFlags::SA_RESETHAND, SigSet::empty());
        let old_mask = SigSet::from_iter(AWAITED).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: the handler does nothing.
        let old_actions = AWAITED.iter().map(|&signal| unsafe { sigaction(signal, &action) });
        Ok(Self { old_mask, old_actions: old_actions.collect::<nix::Result<_>>()? })
    }

    /// Makes `command` start with the signals as we got them.
    pub fn restore_in(&self, command: &mut Command) {
        let (mask, actions) = (self.old_mask, self.old_actions.clone());
        // SAFETY: the closure only makes system calls, and installs actions that were installed before.
        unsafe {
            command.pre_exec(move || {
                AWAITED
                    .iter()
                    .zip(&actions)
                    .try_for_each(|(&signal, action)| sigaction(signal, action).map(drop))?;
                Ok(mask.thread_set_mask()?)
            });
        }
    }

    /// Lets an interrupt end this process again. The first one still goes to the empty handler, since
    /// it may have been meant for the run.
    pub fn allow_interrupts(&self) {
        // It fails only for a bad argument.
        let _ = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]).thread_unblock();
    }

    /// The next signal, if one comes before `deadline`.
    pub fn wait(&self, deadline: Instant) -> Option<Received> {
        let timeout = TimeSpec::from(deadline.saturating_duration_since(Instant::now()));
        // SAFETY: all zeros is a valid `siginfo_t`, which is all that the call writes.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let awaited = SigSet::from_iter(AWAITED);
            let number = libc::sigtimedwait(awaited.as_ref(), &raw mut info, timeout.as_ref());
            Some(Received { signal: number.try_into().ok()?, from_process: info.si_pid() != 0 })
        }
    }
}
