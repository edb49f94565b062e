//! The border with C: error numbers, pointers, and no unwinding in either direction.

use std::ffi::{CStr, c_char, c_int};
use std::io::Write;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null;

use nix::errno::Errno;

pub type Result<T> = std::result::Result<T, Failure>;

/// Where C wants a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// An error number, and the reason that `PMC_DEBUG` shows.
#[derive(Debug)]
pub struct Failure {
    pub errno: c_int,
    reason: String,
}

impl Failure {
    #[cold]
    pub fn new(errno: c_int, reason: impl ToString) -> Self {
        Self { errno, reason: reason.to_string() }
    }

    pub fn invalid(reason: impl ToString) -> Self {
        Self::new(libc::EINVAL, reason)
    }

    #[cold]
    fn report(self) {
        if std::env::var_os("PMC_DEBUG").is_some_and(|value| !value.is_empty()) {
            let _ = writeln!(std::io::stderr(), "libpmc: {}", self.reason);
        }
        let errno = self.errno;
        drop(self);
        Errno::set_raw(errno);
    }
}

impl From<libpmc::Error> for Failure {
    fn from(error: libpmc::Error) -> Self {
        Self::new(error.errno(), error)
    }
}

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
}

/// Runs `body`. If it fails or panics, this sets `errno` and returns `failed`.
#[inline]
pub fn or<T>(failed: T, body: impl FnOnce() -> Result<T>) -> T {
    // A cancelled thread would unwind through Rust's frames, which aborts the process.
    let mut cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancel_state);
    let result = catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|_| Err(Failure::new(libc::EIO, "a fault in the library")));
    let value = result.map_err(Failure::report).unwrap_or(failed);
    pthread_setcancelstate(cancel_state, &mut 0);
    value
}

/// The same for a function that returns 0, whatever `body` gives, or -1.
#[inline]
pub fn status<T>(body: impl FnOnce() -> Result<T>) -> c_int {
    or(-1, || body().map(|_| 0))
}

/// The same for one that returns a name or null.
pub fn name(body: impl FnOnce() -> Result<Option<&'static CStr>>) -> *const c_char {
    or(null(), || Ok(body()?.ok_or_else(|| Failure::invalid("it has no name"))?.as_ptr()))
}

/// Refuses a null pointer.
#[inline]
pub fn given<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(|| Failure::new(libc::EFAULT, "an argument is a null pointer"))
}

/// A `const char *` argument. Invariant: it is null, or a string that lasts for the call.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self) -> Option<String> {
        // SAFETY: by the invariant.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into())
    }
}

/// A copy of `items` that the caller is to free(3).
pub fn for_caller<T: Copy>(items: &[T]) -> Result<*mut T> {
    // SAFETY: the block is checked, has room for the items, and is aligned for any of C's types.
    unsafe {
        let block = libc::malloc(size_of_val(items).max(1)).cast::<T>();
        if block.is_null() {
            return Err(Failure::new(libc::ENOMEM, "out of memory"));
        }
        block.copy_from_nonoverlapping(items.as_ptr(), items.len());
        Ok(block)
    }
}

#[test]
fn a_panic_becomes_an_error_number() {
    assert_eq!((status::<()>(|| panic!("on purpose")), Errno::last()), (-1, Errno::EIO));
}
