//! A counter of one thread, for short stretches of code.

use std::fmt;

use crate::backend::ThreadSource;
use crate::{Pmc, Reading, Request, Result};

/// A running counter of the thread that made it, and of no other. It is released when dropped.
///
/// It stays with its thread:
///
/// ```compile_fail,E0277
/// let faults = libpmc::Pmc::open()?.thread_counter("page-faults")?;
/// std::thread::spawn(move || faults.read());
/// # Ok::<(), libpmc::Error>(())
/// ```
///
/// A forked child has no share in it. There a read fails with
/// [`NoProcess`](crate::ErrorKind::NoProcess), and a drop leaves the parent's counter alone.
pub struct ThreadCounter {
    source: Box<dyn ThreadSource>,
}

impl Pmc {
    /// Starts counting `event` in the calling thread alone: not in the threads or children that it
    /// creates. The counter takes a row, which other threads' counters can share. On FreeBSD a read
    /// makes no system call, and stock's module has no such counters.
    ///
    /// ```
    /// let faults = libpmc::Pmc::open()?.thread_counter("page-faults")?;
    /// let (memory, reading) = faults.measure(|| vec![1u8; 64 << 20])?;
    /// println!("{} faults for {} bytes", reading.value, memory.len());
    /// assert!(reading.value > 0);
    /// # Ok::<(), libpmc::Error>(())
    /// ```
    pub fn thread_counter(&self, event: &str) -> Result<ThreadCounter> {
        let (request, event) = (Request::process(event), self.resolve(event)?);
        let source = self.on_any_class(&request, &event, 0, |event, request| {
            self.backend.thread_counter(event, request)
        })?;
        // The first read faults in its code and data, which a measurement must not see.
        source.read()?;
        Ok(ThreadCounter { source })
    }
}

impl ThreadCounter {
    /// Reads the thread's events since the counter was made.
    #[inline]
    pub fn read(&self) -> Result<Reading> {
        self.source.read()
    }

    /// Runs `work`, and returns its result with what the thread counted meanwhile. Calls can nest.
    ///
    /// An event that reading itself causes, such as time or instructions, includes about one read.
    #[inline]
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> Result<(T, Reading)> {
        let before = self.read()?;
        // Otherwise the compiler could move work that has no side effect past a read.
        let result = std::hint::black_box(std::hint::black_box(work)());
        Ok((result, self.read()?.since(&before)))
    }
}

impl fmt::Debug for ThreadCounter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadCounter").finish_non_exhaustive()
    }
}
