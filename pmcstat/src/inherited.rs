//! What this process got from its parent, and a command must get from us.
//!
//! Before `main`, Rust's runtime ignores SIGPIPE and opens `/dev/null` in place of a closed standard
//! stream. So the state is noted earlier still, by a function that the loader calls.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::LazyLock;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};

struct Inherited {
    blocked: SigSet,
    ignored: SigSet,
    /// Whether each standard stream was closed.
    is_closed: [bool; 3],
}

static INHERITED: LazyLock<Inherited> = LazyLock::new(|| {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it.
    let is_ignored = |&signal: &Signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    };
    Inherited {
        blocked: SigSet::thread_get_mask().unwrap_or(SigSet::empty()),
        ignored: Signal::iterator().filter(is_ignored).collect(),
        // SAFETY: the call only reads a descriptor's flags.
        is_closed: [0, 1, 2].map(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0),
    }
});

extern "C" fn note() {
    LazyLock::force(&INHERITED);
}

// SAFETY: the section holds pointers to functions, and this one needs nothing from the runtime.
#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = note;

pub fn ignores(signal: Signal) -> bool {
    INHERITED.ignored.contains(signal)
}

/// Makes `command` start as this process did. Its exec resets the signals that we handle.
pub fn pass_on(command: &mut Command) {
    let Inherited { blocked, ignored, is_closed } = &*INHERITED;
    // SAFETY: the closure only makes system calls. It installs no handler, and nothing in the child
    // uses a standard stream before the exec.
    unsafe {
        command.pre_exec(move || {
            ignored.iter().try_for_each(|it| signal(it, SigHandler::SigIgn).map(drop))?;
            (0..).zip(is_closed).filter(|it| *it.1).for_each(|(fd, _)| _ = libc::close(fd));
            Ok(blocked.thread_set_mask()?)
        });
    }
}
