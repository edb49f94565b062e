//! Counting the instructions that the driver executes, by stepping through them on the host.

use std::cell::Cell;

thread_local! {
    static IS_UNMEASURED: Cell<bool> = const { Cell::new(false) };
}

/// Runs a part of the simulated kernel, whose own tables do grow with the machine.
pub(crate) fn unmeasured<R>(work: impl FnOnce() -> R) -> R {
    let before = IS_UNMEASURED.replace(true);
    let result = work();
    IS_UNMEASURED.set(before);
    result
}

/// How many of the host's instructions `work` takes, apart from the simulated kernel's bookkeeping.
/// It repeats exactly, so two machines can be compared.
#[cfg(target_arch = "x86_64")]
pub fn instructions(work: impl FnOnce()) -> u64 {
    use std::arch::asm;

    use nix::sys::signal::{SIGTRAP, SaFlags, SigAction, SigHandler, SigSet, sigaction};

    thread_local! {
        static STEPS: Cell<u64> = const { Cell::new(0) };
    }
    extern "C" fn step(_: std::ffi::c_int) {
        STEPS.set(STEPS.get() + u64::from(!IS_UNMEASURED.get()));
    }
    let action = SigAction::new(SigHandler::Handler(step), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler touches only this thread's two cells. Bit 8 of the flags raises SIGTRAP
    // after each instruction, and changes nothing else.
    unsafe {
        sigaction(SIGTRAP, &action).expect("SIGTRAP can be caught");
        asm!("pushfq", "bts qword ptr [rsp], 8", "popfq");
        work();
        asm!("pushfq", "btr qword ptr [rsp], 8", "popfq");
    }
    STEPS.take()
}
