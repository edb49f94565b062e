//! What sampling and logs need of the kernel, beyond what counting does.

use core::ptr::NonNull;

use pmc_abi::Errno;

use crate::{IrqOff, Pinned, Result, Sleepable};

/// The least size of a page.
pub const PAGE: u64 = 4096;

/// The bytes of a thread's name.
pub type ThreadName = [u64; 3];

/// Where a thread was when something happened.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// Its instruction pointer.
    pub pc: u64,
    /// Its frame pointer.
    pub fp: u64,
    /// Its stack pointer.
    pub sp: u64,
    /// Its link register, or 0 on an architecture that has none.
    pub link: u64,
    /// Its mode.
    pub ring: Ring,
}

/// Part of a file that is mapped for execution.
pub struct Mapping<'a> {
    /// Its first address.
    pub start: u64,
    /// Its size.
    pub length: u64,
    /// Where in the file it starts.
    pub offset: u64,
    /// The file.
    pub path: &'a [u8],
    /// Its path as seen from outside any jail.
    pub host_path: &'a [u8],
    /// Fills a buffer from an offset of the file, and returns whether it could.
    pub read: &'a dyn Fn(&mut Sleepable, u64, &mut [u8]) -> bool,
}

/// The administrator's sizes for sampling.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// The bytes in a new log's buffer.
    pub log: usize,
    /// The samples that one CPU's NMIs can take between two clock ticks.
    pub samples: usize,
    /// The most addresses in a call chain.
    pub depth: usize,
}

/// Writes some bytes to a log's file, and returns how many.
pub type WriteFn<'a> = &'a mut dyn FnMut(&[u8]) -> core::result::Result<usize, Errno>;

/// A log, as the thread that writes it out sees it.
pub trait LogSource: Sync {
    /// The bytes in its buffer.
    fn size(&self) -> usize;
    /// Passes what is buffered to `write`. Returns false once, when a write fails.
    fn write_out(&self, cx: &mut Sleepable, write: WriteFn<'_>) -> bool;
}

/// The kernel's services for sampling and logs. Those that take a [`Pinned`] work in an NMI.
///
/// # Safety
/// A log's source must be used by one thread at a time, and not after `log_close` has returned.
pub unsafe trait Recording {
    /// An open log file, with the thread that writes to it.
    type LogFile;

    /// The sizes as they are set now.
    fn sizes() -> Sizes;
    /// A log's time stamp, which agrees between CPUs.
    fn timestamp(cpu: &Pinned) -> u64;
    /// How far that moves in a second, then the time of day in seconds and nanoseconds.
    fn time_base(cx: &mut Sleepable) -> (u64, i64, i64);

    /// Takes the caller's descriptor `fd`, and starts a thread that writes `source` out to it several
    /// times a second. If a write fails, the caller's process gets SIGIO.
    ///
    /// # Safety
    /// `source` must live, and the caller's process must not pass its exit hook, until `log_close`.
    unsafe fn log_open(
        cx: &mut Sleepable,
        fd: i32,
        source: NonNull<dyn LogSource>,
    ) -> Result<NonNull<Self::LogFile>>;
    /// Has that thread write now.
    fn log_wake(cx: &mut Sleepable, file: &Self::LogFile);
    /// Has the thread of `source`, if it is idle, write at this CPU's next clock tick. It takes no lock.
    fn log_wake_soon(irq: &IrqOff, source: &dyn LogSource);
    /// Has it write once more and end. A write that blocks is given up soon, or if `patient`
    /// when it has taken a second.
    ///
    /// # Safety
    /// `file` must be from `log_open`, and not be used again.
    unsafe fn log_close(cx: &mut Sleepable, file: NonNull<Self::LogFile>, patient: bool);

    /// The thread that is on this CPU.
    fn current_tid(cpu: &Pinned) -> u32;
    /// That thread's name, padded with NULs.
    fn current_name(cpu: &Pinned) -> ThreadName;

    /// Whether that thread is leaving the CPU to wait for something, and not for its next turn.
    fn is_blocking(cpu: &Pinned) -> bool;

    /// Where that thread left user mode, unless it is the kernel's own.
    fn user_frame(cpu: &Pinned) -> Option<Frame>;
    /// Fills `words` from an aligned address of that thread's kernel stack or of its process's
    /// memory, and returns whether it could do so with no fault. They must be within one [`PAGE`].
    fn peek(cpu: &Pinned, ring: Ring, address: u64, words: &mut [u64]) -> bool;

    /// Lets counters raise NMIs on every CPU, or stops that. Returns whether they can now.
    fn enable_overflow_interrupts(cx: &mut Sleepable, enabled: bool) -> bool;
    /// Lets this CPU's counters raise the next one.
    fn unmask_overflow_interrupt(cpu: &Pinned);

    /// Sets whether the exec hook is called for every process.
    fn watch_all_execs(cx: &mut Sleepable, wanted: bool);
    /// Hands over the kernel and each of its modules. The caller must not hold the driver's lock.
    fn kernel_mappings(cx: &mut Sleepable, visit: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>));
}

/// The privilege level at which an event happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ring {
    /// In a program.
    User,
    /// In the kernel.
    Kernel,
}
