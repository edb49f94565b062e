//! Reading a hardware event without a system call, from its control page and its register.

use std::sync::atomic::{Ordering, compiler_fence};

use perf_event_open_sys::bindings::perf_event_mmap_page as Page;

use crate::linux::sys::perf::Counts;

/// `cap_user_rdpmc` and `cap_user_time`. Without the second, the page's times are stale, and an
/// estimate would be scaled wrongly.
const CAPABILITIES: u64 = 1 << 2 | 1 << 3;

/// Reads a page, given a way to read a counter and the TSC. The kernel rewrites the page only while
/// the thread is interrupted, and then changes `lock`.
///
/// # Safety
///
/// `page` must be readable.
#[inline]
pub(super) unsafe fn read(
    page: *const Page,
    registers: impl Fn(u32) -> (u64, u64),
) -> Option<Counts> {
    macro_rules! field {
        ($($name:ident).+) => {
            // SAFETY: the caller vouches for the page, and any bits are valid for its fields.
            unsafe { (&raw const (*page).$($name).+).read_volatile() }
        };
    }
    loop {
        let lock = field!(lock);
        compiler_fence(Ordering::SeqCst);
        // An index of 0 says that the event is waiting for a counter.
        let counter = field!(index).checked_sub(1)?;
        if field!(__bindgen_anon_1.capabilities) & CAPABILITIES != CAPABILITIES {
            return None;
        }
        let (raw, tsc) = registers(counter);
        let (offset, unused) = (field!(offset), 64 - u32::from(field!(pmc_width)));
        let (enabled_ns, running_ns) = (field!(time_enabled), field!(time_running));
        let now = (u128::from(tsc) * u128::from(field!(time_mult))) >> field!(time_shift);
        let since_update_ns = field!(time_offset).wrapping_add(now as u64);
        compiler_fence(Ordering::SeqCst);
        if field!(lock) == lock {
            return Some(Counts {
                events: offset
                    .wrapping_add((raw << unused).cast_signed() >> unused)
                    .cast_unsigned(),
                running_ns: running_ns.wrapping_add(since_update_ns),
                waiting_ns: enabled_ns.saturating_sub(running_ns),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, UnsafeCell};

    use super::*;

    /// A page as Linux leaves it on loading a 48-bit counter with -1000, after 5000 events. The TSC
    /// then stood at 2^62, and ticks twice in a nanosecond.
    fn made_up() -> Page {
        let mut page = Page { index: 3, offset: 6000, pmc_width: 48, ..Page::default() };
        page.__bindgen_anon_1.capabilities = 0b1_1110;
        (page.time_enabled, page.time_running) = (900, 600);
        (page.time_mult, page.time_shift) = (1 << 30, 31);
        page.time_offset = (1u64 << 61).wrapping_neg();
        page
    }

    fn figures(page: *const Page, registers: impl Fn(u32) -> (u64, u64)) -> Option<[u64; 3]> {
        // SAFETY: each test's page outlives the call.
        unsafe { read(page, registers) }.map(|it| [it.events, it.running_ns, it.waiting_ns])
    }

    #[test]
    fn the_register_is_signed_and_the_times_are_brought_up_to_date() {
        for (raw, events) in [((1 << 48) - 1000, 5000), ((1 << 48) - 1, 5999), (7, 6007)] {
            let registers = |counter| (if counter == 2 { raw } else { 0 }, (1 << 62) + 100);
            assert_eq!(figures(&made_up(), registers), Some([events, 650, 300]));
        }
    }

    #[test]
    fn a_read_that_is_interrupted_starts_again() {
        let (page, reads) = (UnsafeCell::new(made_up()), Cell::new(0));
        let registers = |counter| {
            if reads.replace(reads.get() + 1) == 0 {
                // SAFETY: the reader holds no reference to the page.
                unsafe { *page.get() = Page { lock: 2, index: 1, offset: 9000, ..made_up() } };
            }
            (if counter == 0 { 5 } else { 777 }, 1 << 62)
        };
        assert_eq!(figures(page.get(), registers), Some([9005, 600, 300]));
        assert_eq!(reads.get(), 2);
    }

    #[test]
    fn no_register_is_read_unless_the_page_allows_it() {
        for (index, capabilities) in [(0, 0b1_1110), (3, 0b1_1010), (3, 0b0_0110), (3, 0b1)] {
            let mut page = Page { index, ..made_up() };
            page.__bindgen_anon_1.capabilities = capabilities;
            assert_eq!(figures(&page, |_| panic!("RDPMC would fault")), None);
        }
    }
}
