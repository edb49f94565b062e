//! FreeBSD's own libpmc, as existing programs call it. It is loaded at run time, since a cross build
//! has no copy to link with.

use std::ffi::{CStr, c_char, c_int};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::Duration;

use libpmc::{Flags, Mode};

pub struct Stock {
    allocate: unsafe extern "C" fn(*const c_char, c_int, u32, c_int, &mut u32, u64) -> c_int,
    pub start: extern "C" fn(u32) -> c_int,
    pub stop: extern "C" fn(u32) -> c_int,
    pub read: extern "C" fn(u32, &mut u64) -> c_int,
}

/// # Safety
/// `F` must be the type of a pointer to that function.
unsafe fn function<F>(name: &CStr) -> F {
    // SAFETY: both take C strings, and the caller vouches for the type.
    unsafe {
        let library = libc::dlopen(c"/usr/lib/libpmc.so.5".as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null(), "the guest needs stock's /usr/lib/libpmc.so.5");
        let address = libc::dlsym(library, name.as_ptr());
        assert!(!address.is_null(), "stock's libpmc has no {name:?}");
        std::mem::transmute_copy(&address)
    }
}

impl Stock {
    pub fn load() -> Self {
        // SAFETY: the types are those of <pmc.h>.
        unsafe {
            assert_eq!(function::<extern "C" fn() -> c_int>(c"pmc_init")(), 0, "load hwpmc first");
            Self {
                allocate: function(c"pmc_allocate"),
                start: function(c"pmc_start"),
                stop: function(c"pmc_stop"),
                read: function(c"pmc_read"),
            }
        }
    }

    /// Starts a counter of this process, or of a CPU.
    pub fn count(&self, event: &CStr, cpu: Option<c_int>) -> u32 {
        let mode = if cpu.is_some() { Mode::SystemCounting } else { Mode::ProcessCounting };
        self.start_new(event, mode, Flags::empty(), cpu, 0)
    }

    /// Starts sampling CPU 0, with call chains. Stock logs no samples of a counter that is on its owner.
    pub fn sample(&self, event: &CStr, period: u64, log: &File) -> u32 {
        // SAFETY: the type is that of <pmc.h>.
        let configure =
            unsafe { function::<extern "C" fn(c_int) -> c_int>(c"pmc_configure_logfile") };
        assert_eq!(configure(log.as_raw_fd()), 0);
        self.start_new(event, Mode::SystemSampling, Flags::CALLCHAIN, Some(0), period)
    }

    /// Stops that, and waits for its log.
    pub fn finish(&self, id: u32) {
        // SAFETY: the type is that of <pmc.h>.
        let flush = unsafe { function::<extern "C" fn() -> c_int>(c"pmc_flush_logfile") };
        assert!((self.stop)(id) == 0 && flush() == 0);
        std::thread::sleep(Duration::from_millis(500));
    }

    fn start_new(
        &self,
        event: &CStr,
        mode: Mode,
        flags: Flags,
        cpu: Option<c_int>,
        count: u64,
    ) -> u32 {
        let (mut id, cpu) = (0, cpu.unwrap_or(-1));
        // SAFETY: the event is a C string.
        let result = unsafe {
            (self.allocate)(event.as_ptr(), mode as c_int, flags.bits(), cpu, &mut id, count)
        };
        assert!(result == 0 && (self.start)(id) == 0, "{}", std::io::Error::last_os_error());
        // Stock's module counts a process from its next turn on a CPU.
        std::thread::sleep(Duration::from_millis(1));
        id
    }
}
