//! Reading a hardware event without a system call, from its control page and RDPMC.

use std::arch::asm;
use std::arch::x86_64::_rdtsc;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, compiler_fence};

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use perf_event_open_sys::bindings::perf_event_mmap_page as Page;

use crate::linux::current::Identity;
use crate::linux::perf::{Figures, Perf};

const LENGTH: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

/// `cap_user_rdpmc` and `cap_user_time`. Without the second, the page's times are stale, and an
/// estimate would be scaled wrongly.
const CAPABILITIES: u64 = 1 << 2 | 1 << 3;

pub(super) struct Mapping {
    /// Invariant: while `owner` is current, the page of an event of this thread is mapped here.
    /// Linux leaves it out of a child.
    page: NonNull<Page>,
    owner: Identity,
}

impl Mapping {
    /// Maps the page of one of the calling thread's events, unless the user may lock no more.
    pub fn of(event: &Perf) -> Option<Self> {
        // SAFETY: the kernel picks the address, so no memory of ours is replaced.
        let page =
            unsafe { mmap(None, LENGTH, ProtFlags::PROT_READ, MapFlags::MAP_SHARED, event, 0) };
        Some(Self { page: page.ok()?.cast(), owner: Identity::now() })
    }

    /// The event's figures, unless only `read(2)` can give them now.
    pub fn read(&self) -> Option<Figures> {
        let registers = |counter: u32| {
            let (low, high): (u32, u32);
            // SAFETY: the page has just said that this thread may read this counter and the TSC.
            // The fence lets earlier instructions finish, so that they are counted.
            unsafe {
                asm!("lfence", "rdpmc", in("ecx") counter, out("eax") low, out("edx") high,
                    options(nostack, preserves_flags));
                (u64::from(high) << 32 | u64::from(low), _rdtsc())
            }
        };
        // SAFETY: by the invariant, the page is mapped.
        self.owner.is_current().then(|| unsafe { read(self.page.as_ptr(), registers) })?
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.owner.is_current() {
            // SAFETY: by the invariant this is the whole mapping, and nothing borrows from it.
            let _ = unsafe { munmap(self.page.cast(), LENGTH.get()) };
        }
    }
}

/// Reads a page, given a way to read a counter and the TSC. The kernel rewrites the page only while
/// the thread is interrupted, and then changes `lock`.
///
/// # Safety
///
/// `page` must be readable.
unsafe fn read(page: *const Page, registers: impl Fn(u32) -> (u64, u64)) -> Option<Figures> {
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
            return Some(Figures {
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
    use crate::linux::perf::{Config, Scope};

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

    #[test]
    fn a_software_events_real_page_offers_no_register() {
        let faults = Config { rings: pmc_abi::Caps::USER, ..Config::new(1, 2) };
        let Ok(event) = faults.open(Scope::Caller) else {
            return eprintln!("skipped: it needs perf_event_open");
        };
        assert!(Mapping::of(&event).unwrap().read().is_none());
    }
}
