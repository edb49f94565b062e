//! The NMIs that may still come for overflows that have been dealt with. The kernel panics at an NMI
//! that nobody claims, so the driver claims that many which find no overflow.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

/// One NMI can wait at the CPU, and one more be on its way. NMIs that merge leave a debt that only
/// someone else's NMI pays, so it must not grow further.
const MOST: u32 = 2;

/// One CPU's, which it shares with its NMI handler.
#[derive(Default)]
pub(crate) struct Debt(AtomicU32);

impl Debt {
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

    /// Runs `work`, after which a class no longer knows a counter's NMI. That one is claimed
    /// meanwhile, and afterwards if the result `owes` it.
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
