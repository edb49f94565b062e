//! The kernel's memory, locks, CPUs, processes, credentials and software events.

use core::alloc::Layout;
use core::ffi::CStr;
use core::ops::{Deref, Range};
use core::ptr::NonNull;

use pmc_abi::{Class, NAME_MAX, ThreadPage};

use super::cpu_set::CpuSet;
use super::recording::{Mapping, Recording};
use crate::{IrqOff, Result, Sleepable};

/// A process id.
pub type Pid = i32;

/// Something that not every caller may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Privilege {
    /// Allocate system-mode counters.
    SystemMode,
    /// Enable and disable rows.
    Admin,
}

/// The most that one user without privilege may have at a time.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// Counters.
    pub counters: usize,
    /// Kernel memory, for those and for logs.
    pub bytes: usize,
}

/// A signal that the driver sends to an owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// A counter has lost its last target.
    Io,
    /// The driver is being unloaded.
    Bus,
}

/// The kernel's services.
///
/// # Safety
/// The driver frees memory on the strength of these promises, so an implementation must keep them:
/// `alloc` returns fresh memory that fits the layout; `lock` excludes every other thread;
/// `irq_off` and `cross_call` do as they say; and each [`Driver`](crate::Driver) hook is called
/// when, and only when, its documentation says.
pub unsafe trait Kernel: Recording + Sized + 'static {
    /// The kernel's own record of a process. It stays put until the exit hook has returned.
    type Process;
    /// A page of zeros that stays in memory until it is dropped, which needs interrupts on.
    type Page: Deref<Target = ThreadPage> + Send + Sync;

    /// Allocates memory of a size that is not zero.
    fn alloc(cx: &mut Sleepable, layout: Layout) -> Option<NonNull<u8>>;
    /// Frees memory.
    ///
    /// # Safety
    /// It must have come from `alloc` with the same layout, and interrupts must be on.
    unsafe fn free(memory: NonNull<u8>, layout: Layout);

    /// Takes the driver's one sleepable lock.
    fn lock(cx: &mut Sleepable);
    /// Drops that lock.
    ///
    /// # Safety
    /// This thread must hold it.
    unsafe fn unlock();
    /// Passes a moment while another CPU holds a spin lock.
    fn spin_wait(irq: &IrqOff);
    /// Runs `work` with interrupts off.
    fn irq_off<R>(cx: &mut Sleepable, work: impl FnOnce(&IrqOff) -> R) -> R;
    /// Runs `work` on each of `cpus`, with interrupts off, and waits for all of them.
    /// The set is not empty and holds only active CPUs.
    fn cross_call(cx: &mut Sleepable, cpus: &CpuSet, work: &(dyn Fn(&IrqOff) + Sync));
    /// One more than the highest CPU number.
    fn cpu_count() -> u32;
    /// Whether `cpu` runs threads. This does not change while the driver is loaded.
    fn cpu_is_active(cpu: u32) -> bool;

    /// Sets whether this CPU's clock ticks call the tick hook.
    fn want_ticks(irq: &IrqOff, wanted: bool);
    /// This CPU's clock.
    fn clock(irq: &IrqOff) -> u64;
    /// How far that clock moves in a second.
    fn clock_rate() -> u64;

    /// Copies from the caller's memory.
    fn copy_in(cx: &mut Sleepable, address: usize, to: &mut [u8]) -> Result<()>;
    /// Copies to the caller's memory.
    fn copy_out(cx: &mut Sleepable, from: &[u8], address: usize) -> Result<()>;

    /// Reads one word of the caller's memory, which is quicker than a copy.
    fn word_in(cx: &mut Sleepable, address: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        Self::copy_in(cx, address, &mut bytes).ok().map(|()| u64::from_ne_bytes(bytes))
    }
    /// Writes one likewise.
    fn word_out(cx: &mut Sleepable, word: u64, address: usize) -> Result<()> {
        Self::copy_out(cx, &word.to_ne_bytes(), address)
    }

    /// Allocates a page.
    fn new_page(cx: &mut Sleepable) -> Option<Self::Page>;
    /// Maps it into the caller so that it can never be written there, and is zeros in a child.
    /// The mapping outlives `page`.
    fn share_page(cx: &mut Sleepable, page: &Self::Page) -> Option<u64>;
    /// Sets whether programs on this CPU may read the counters' registers.
    fn allow_user_reads(irq: &IrqOff, allowed: bool);
    /// Prints a warning about a class on the console, after the class's number.
    fn warn(cx: &mut Sleepable, class: Class, text: &CStr);

    /// The process whose thread is on this CPU.
    fn current_pid() -> Pid;
    /// The id of `process`.
    fn pid(process: &Self::Process) -> Pid;
    /// Finds a process that is not exiting, and keeps it from the exit hook until `unhold`.
    fn hold(cx: &mut Sleepable, pid: Pid) -> Option<NonNull<Self::Process>>;
    /// Holds each child that is not exiting, even one that is still being forked, and hands it
    /// over.
    fn hold_children(
        cx: &mut Sleepable,
        parent: &Self::Process,
        visit: &mut dyn FnMut(&mut Sleepable, NonNull<Self::Process>),
    );
    /// Ends one hold.
    ///
    /// # Safety
    /// The caller must have that hold.
    unsafe fn unhold(process: NonNull<Self::Process>);
    /// Turns on the switch, exec and first-run hooks for `process`.
    fn watch(cx: &mut Sleepable, process: &Self::Process);
    /// Does so only if the caller may debug `process`. No exec ends between the check and the
    /// change.
    fn watch_if_permitted(cx: &mut Sleepable, process: &Self::Process) -> Result<()>;
    /// Turns those hooks off.
    fn unwatch(cx: &mut Sleepable, process: &Self::Process);
    /// Hands over the program that a held or current process runs, as a mapping of no length.
    fn program(
        cx: &mut Sleepable,
        process: &Self::Process,
        visit: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>),
    );
    /// Hands over each of its executable mappings of a file that reaches into `range`.
    fn mappings(
        cx: &mut Sleepable,
        process: &Self::Process,
        range: Range<u64>,
        visit: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>),
    );
    /// Sends a signal.
    fn signal(cx: &mut Sleepable, process: &Self::Process, signal: Signal);

    /// Whether the caller has `privilege`.
    fn caller_has(cx: &mut Sleepable, privilege: Privilege) -> bool;
    /// Whether the caller may know that `process` exists.
    fn caller_sees(cx: &mut Sleepable, process: &Self::Process) -> bool;
    /// Whether the caller may debug a held `process` in the program that it runs now. This waits a
    /// little for an exec that is under way, and so needs the driver's lock not to be held.
    fn caller_may_debug(cx: &mut Sleepable, process: &Self::Process) -> bool;
    /// Whether the caller is in a jail.
    fn caller_is_jailed(cx: &mut Sleepable) -> bool;

    /// The jail that holds `jail` and is in no other, unless there is no such jail. The caller must not
    /// hold the driver's lock.
    fn outermost_jail(cx: &mut Sleepable, jail: u32) -> Option<u32>;

    /// Whether `process` is in `jail`, or in one inside it.
    fn is_in_jail(cx: &mut Sleepable, process: &Self::Process, jail: u32) -> bool;

    /// The caller's real user.
    fn caller_user(cx: &mut Sleepable) -> u32;
    /// The limits as they are set now.
    fn allowance() -> Allowance;
    /// Whether `process` may debug the current process, which has just gained privilege by exec.
    fn may_debug_privileged(cx: &mut Sleepable, process: &Self::Process) -> bool;
    /// The shortest sampling period, for an event that is not a clock.
    fn min_period() -> u64;

    /// The name of the software event with this code, padded with NULs.
    fn soft_event_name(cx: &mut Sleepable, code: u32) -> Option<[u8; NAME_MAX]>;
    /// Runs `work` while no unload of the module that defines a software event can begin. Returns
    /// `None` if there is no such event, or one has begun. The caller must not hold the driver's lock.
    fn soft_event_hold<R>(
        cx: &mut Sleepable,
        _code: u32,
        work: impl FnOnce(&mut Sleepable) -> R,
    ) -> Option<R> {
        Some(work(cx))
    }
    /// Adds a user of a software event that is held. While it has any, it calls the hook and stays
    /// defined. Returns whether there is such an event.
    fn soft_event_open(cx: &mut Sleepable, code: u32) -> bool;
    /// Removes a user that `soft_event_open` added.
    fn soft_event_close(cx: &mut Sleepable, code: u32);
}
