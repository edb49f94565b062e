//! The page from which a thread reads its own counter, with no system call.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, compiler_fence};

/// What a reader must add to a page's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Live {
    /// Nothing.
    Nothing,
    /// How far RDTSC has moved from the base.
    Tsc,
    /// How far RDPMC of this number has.
    Rdpmc(u32),
}

const ASK_THE_DRIVER: u32 = 0;
const NOTHING: u32 = 1;
const TSC: u32 = 2;
const RDPMC: u32 = 3;

/// The start of a thread-scope counter's page. All zeros means that only the system call knows the
/// value, and is what a forked child sees, and the thread itself after a release.
///
/// The driver publishes only on the thread's own CPU, or while the thread has none. So a change can
/// come between two of a reader's instructions, but a reader never runs in the middle of a change.
/// Any CPU can withdraw the page, which takes one store that no later change undoes.
#[derive(Debug, Default)]
#[repr(C)]
pub struct ThreadPage {
    /// Rises with each change.
    sequence: AtomicU64,
    kind: AtomicU32,
    register: AtomicU32,
    value: AtomicU64,
    base: AtomicU64,
    mask: AtomicU64,
}

impl ThreadPage {
    /// Says which register goes with a new page, and that it wraps at `mask`.
    pub fn open(&self, live: Live, mask: u64) {
        let (kind, register) = match live {
            Live::Nothing => (NOTHING, 0),
            Live::Tsc => (TSC, 0),
            Live::Rdpmc(register) => (RDPMC, register),
        };
        self.kind.store(kind, Relaxed);
        self.register.store(register, Relaxed);
        self.mask.store(mask, Relaxed);
    }

    /// Says that the count was `value` when the register held `base`.
    #[inline]
    pub fn publish(&self, value: u64, base: u64) {
        self.sequence.store(self.sequence.load(Relaxed).wrapping_add(1), Relaxed);
        self.value.store(value, Relaxed);
        self.base.store(base, Relaxed);
    }

    /// Sends readers to the system call from now on, and those that have begun too. It must come before
    /// the counter stops, since nothing is published after that.
    pub fn withdraw(&self) {
        self.kind.store(ASK_THE_DRIVER, Relaxed);
    }

    /// The count, for the counter's own thread, unless it takes the system call. `register` executes
    /// RDPMC with a number, and RDTSC with none.
    #[inline]
    pub fn read(&self, mut register: impl FnMut(Option<u32>) -> u64) -> Option<u64> {
        loop {
            let sequence = self.sequence.load(Relaxed);
            compiler_fence(SeqCst);
            let now = match self.kind.load(Relaxed) {
                NOTHING => return Some(self.value.load(Relaxed)),
                TSC => register(None),
                RDPMC => register(Some(self.register.load(Relaxed))),
                _ => return None,
            };
            let moved = now.wrapping_sub(self.base.load(Relaxed)) & self.mask.load(Relaxed);
            let value = self.value.load(Relaxed).wrapping_add(moved);
            compiler_fence(SeqCst);
            if self.sequence.load(Relaxed) == sequence {
                return (self.kind.load(Relaxed) != ASK_THE_DRIVER).then_some(value);
            }
        }
    }
}
