//! Counting the interrupts that may still arrive for overflows that have already been handled.
//! FreeBSD panics at an NMI that nobody claims, so the driver claims that many even though it finds
//! no overflow.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

/// One NMI can wait at the CPU, and one more be on its way. Two NMIs can also merge into one, which
/// leaves the number too high. The driver would then swallow an NMI that is not its own, so the
/// number is capped.
const MOST: u32 = 2;

/// One CPU's number of them, which it shares with its NMI handler.
#[derive(Default)]
pub(crate) struct LateInterrupts(AtomicU32);

impl LateInterrupts {
    /// Takes note of an NMI that has served `overflows`, and returns whether it is the driver's.
    pub fn settle(&self, overflows: u32) -> bool {
        let owed = self.0.load(SeqCst) + overflows;
        self.0.store(owed.saturating_sub(1).min(MOST), SeqCst);
        owed > 0
    }

    /// Takes note of `overflows` that were dealt with ahead of their NMIs.
    pub fn add(&self, overflows: u32) {
        self.change(|owed| owed + overflows);
    }

    /// Runs `work`, which disarms a counter, so that its class would no longer claim its NMI. One
    /// NMI is expected while `work` runs, and afterwards too if `owes` says that it is still to
    /// come.
    pub fn cover<R>(&self, work: impl FnOnce() -> R, owes: impl FnOnce(&R) -> bool) -> R {
        self.0.fetch_add(1, SeqCst);
        let result = work();
        let unneeded = u32::from(!owes(&result));
        self.change(|owed| owed.saturating_sub(unneeded));
        result
    }

    fn change(&self, to: impl Fn(u32) -> u32) {
        _ = self.0.fetch_update(SeqCst, SeqCst, |owed| Some(to(owed).min(MOST)));
    }
}
