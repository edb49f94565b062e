//! FreeBSD's services, as the driver asks for them.

use core::alloc::Layout;
use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use hwpmc::{
    Allowance, CpuSet, IrqOff, Kernel, Mapping, Pid, Privilege, Result, Signal, Sleepable,
};
use pmc_abi::rules::Refusal;
use pmc_abi::{Errno, NAME_MAX};

use crate::arch::{self, without_interrupts};
use crate::page::Page;
use crate::recording::each_mapping;
use crate::shim::{self, Proc};
use crate::{FreeBsd, soft_events};

/// A process whose lock this thread holds.
struct Locked<'a>(&'a Proc);

impl<'a> Locked<'a> {
    fn new(_: &'a mut Sleepable, process: &'a Proc) -> Self {
        // SAFETY: the thread may block, and the token's borrow keeps it from locking another.
        unsafe { shim::hwpmc_proc_lock(process) };
        Self(process)
    }

    fn set_watched(&self, watched: bool) {
        // SAFETY: `Locked` holds the lock.
        unsafe { shim::hwpmc_set_watched(self.0, watched) };
    }

    fn check_debug(&self) -> Result<()> {
        // SAFETY: `Locked` holds the lock.
        match unsafe { (Errno(shim::hwpmc_can_debug(self.0)), shim::hwpmc_forbids_tracing(self.0)) }
        {
            // EBUSY means that the credentials pass and an exec is under way. If that exec brings
            // privilege, its hook will detach the process again.
            (Errno(0), _) | (Errno::EBUSY, false) => Ok(()),
            (Errno::ESRCH, _) => Err(Refusal::NoSuchProcess),
            _ => Err(Refusal::TargetDenied),
        }
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        // SAFETY: `Locked` holds the lock.
        unsafe { shim::hwpmc_proc_unlock(self.0) };
    }
}

fn copied(error: i32) -> Result<()> {
    if error == 0 { Ok(()) } else { Err(Refusal::BadAddress) }
}

// SAFETY: malloc(9), sx(9) and smp_rendezvous_cpus keep the trait's promises, and `shim/module.c`
// calls each hook from the place that the driver documents.
unsafe impl Kernel for FreeBsd {
    type Process = Proc;
    type Page = Page;

    fn alloc(_: &mut Sleepable, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the thread may sleep, and no type of the driver is aligned beyond a page.
        unsafe { shim::hwpmc_alloc(layout.size(), layout.align()) }
    }

    unsafe fn free(memory: NonNull<u8>, _: Layout) {
        // SAFETY: the caller vouches for the memory and the context.
        unsafe { shim::hwpmc_free(memory) }
    }

    fn lock(_: &mut Sleepable) {
        // SAFETY: the thread may sleep.
        unsafe { shim::hwpmc_lock() }
    }

    unsafe fn unlock() {
        // SAFETY: the caller holds the lock.
        unsafe { shim::hwpmc_unlock() }
    }

    fn spin_wait(_: &IrqOff) {
        arch::spin_wait();
    }

    #[inline]
    fn irq_off<R>(_: &mut Sleepable, work: impl FnOnce(&IrqOff) -> R) -> R {
        without_interrupts(work)
    }

    fn cross_call(_: &mut Sleepable, cpus: &CpuSet, mut work: &(dyn Fn(&IrqOff) + Sync)) {
        unsafe extern "C" fn call(context: *mut c_void) {
            // SAFETY: the context is `work` below, which outlives the rendezvous.
            without_interrupts(unsafe { *context.cast::<&(dyn Fn(&IrqOff) + Sync)>() });
        }
        // SAFETY: interrupts are on, and the driver passes only active CPUs, at least one.
        unsafe { shim::hwpmc_cross_call(cpus, call, (&raw mut work).cast()) }
    }

    fn cpu_count() -> u32 {
        shim::pmc_cpu_max()
    }

    fn cpu_is_active(cpu: u32) -> bool {
        // SAFETY: the number is in range by then.
        cpu < Self::cpu_count() && unsafe { shim::pmc_cpu_is_active(cpu) } != 0
    }

    fn want_ticks(_: &IrqOff, wanted: bool) {
        shim::hwpmc_want_ticks(wanted);
    }

    fn clock(_: &IrqOff) -> u64 {
        shim::hwpmc_clock()
    }

    fn clock_rate() -> u64 {
        shim::cpu_tickrate()
    }

    fn copy_in(_: &mut Sleepable, address: usize, to: &mut [u8]) -> Result<()> {
        // SAFETY: the thread may take a page fault, and the kernel checks the address.
        copied(unsafe { shim::copyin(address, to.as_mut_ptr(), to.len()) })
    }

    fn copy_out(_: &mut Sleepable, from: &[u8], address: usize) -> Result<()> {
        // SAFETY: the thread may take a page fault, and the kernel checks the address.
        copied(unsafe { shim::copyout(from.as_ptr(), address, from.len()) })
    }

    #[inline]
    fn word_in(_: &mut Sleepable, address: usize) -> Option<u64> {
        let mut word = MaybeUninit::uninit();
        // SAFETY: as for a copy, and a call that succeeds has set the word.
        unsafe { (shim::fueword(address, word.as_mut_ptr()) == 0).then(|| word.assume_init()) }
    }

    #[inline]
    fn word_out(_: &mut Sleepable, word: u64, address: usize) -> Result<()> {
        // SAFETY: as for a copy.
        copied(unsafe { shim::suword(address, word) })
    }

    fn new_page(cx: &mut Sleepable) -> Option<Page> {
        Page::new(cx)
    }

    fn share_page(cx: &mut Sleepable, page: &Page) -> Option<u64> {
        page.share(cx)
    }

    fn warn(_: &mut Sleepable, class: pmc_abi::Class, text: &core::ffi::CStr) {
        // SAFETY: the arguments match the format.
        unsafe { shim::printf(c"hwpmc: class %#x %s\n".as_ptr(), class.0, text.as_ptr()) };
    }

    fn allow_user_reads(_: &IrqOff, allowed: bool) {
        // SAFETY: interrupts are off, so nothing else changes this CPU's register meanwhile.
        unsafe { shim::hwpmc_allow_user_reads(allowed) }
    }

    fn current_pid() -> Pid {
        shim::hwpmc_current_pid()
    }

    fn pid(process: &Proc) -> Pid {
        shim::hwpmc_pid(process)
    }

    fn hold(_: &mut Sleepable, pid: Pid) -> Option<NonNull<Proc>> {
        // SAFETY: the thread may sleep.
        unsafe { shim::hwpmc_hold(pid) }
    }

    fn hold_children(
        cx: &mut Sleepable,
        parent: &Proc,
        take: &mut dyn FnMut(&mut Sleepable, NonNull<Proc>),
    ) {
        unsafe extern "C" fn call(context: *mut c_void, child: NonNull<Proc>) {
            // SAFETY: the context is `take` below, which outlives the walk.
            (unsafe { &mut *context.cast::<&mut dyn FnMut(NonNull<Proc>)>() })(child);
        }
        let mut take: &mut dyn FnMut(NonNull<Proc>) = &mut |child| take(cx, child);
        // SAFETY: the thread may sleep, also in the callback, where it holds only an sx lock.
        unsafe { shim::hwpmc_hold_children(parent, call, (&raw mut take).cast()) }
    }

    unsafe fn unhold(process: NonNull<Proc>) {
        // SAFETY: the caller has the hold.
        unsafe { shim::hwpmc_unhold(process) }
    }

    fn watch(cx: &mut Sleepable, process: &Proc) {
        Locked::new(cx, process).set_watched(true);
    }

    fn watch_if_permitted(cx: &mut Sleepable, process: &Proc) -> Result<()> {
        let locked = Locked::new(cx, process);
        locked.check_debug().map(|()| locked.set_watched(true))
    }

    fn unwatch(cx: &mut Sleepable, process: &Proc) {
        Locked::new(cx, process).set_watched(false);
    }

    fn program(
        cx: &mut Sleepable,
        process: &Proc,
        take: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>),
    ) {
        // SAFETY: the thread may sleep, also in the callback, where it holds no lock.
        each_mapping(cx, take, |call, context| unsafe {
            shim::hwpmc_program(process, call, context)
        });
    }

    fn mappings(
        cx: &mut Sleepable,
        process: &Proc,
        range: Range<u64>,
        take: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>),
    ) {
        // SAFETY: the thread may sleep, also in the callback, where it holds no lock.
        each_mapping(cx, take, |call, context| unsafe {
            shim::hwpmc_mappings(process, range.start, range.end, call, context)
        });
    }

    fn signal(cx: &mut Sleepable, process: &Proc, signal: Signal) {
        let number = if signal == Signal::Io { shim::SIGIO } else { shim::SIGBUS };
        // SAFETY: `Locked` holds the lock until the statement ends.
        unsafe { shim::kern_psignal(Locked::new(cx, process).0, number) };
    }

    fn caller_has(_: &mut Sleepable, privilege: Privilege) -> bool {
        match privilege {
            Privilege::Admin => shim::hwpmc_caller_may_manage(),
            Privilege::SystemMode if shim::hwpmc_caller_is_jailed() => false,
            Privilege::SystemMode => {
                shim::hwpmc_unprivileged_syspmcs.load(Relaxed) != 0
                    || shim::hwpmc_caller_may_count_system()
            }
        }
    }

    fn caller_is_jailed(_: &mut Sleepable) -> bool {
        shim::hwpmc_caller_is_jailed()
    }

    fn outermost_jail(_: &mut Sleepable, jail: u32) -> Option<u32> {
        // SAFETY: the thread may sleep.
        Some(unsafe { shim::hwpmc_outermost_jail(jail) }).filter(|&id| id != 0)
    }

    fn is_in_jail(_: &mut Sleepable, process: &Proc, jail: u32) -> bool {
        // SAFETY: the thread may block, and holds no process's lock.
        unsafe { shim::hwpmc_is_in_jail(process, jail) }
    }

    fn caller_sees(cx: &mut Sleepable, process: &Proc) -> bool {
        let locked = Locked::new(cx, process);
        // SAFETY: `Locked` holds the lock.
        unsafe { shim::hwpmc_can_see(locked.0) == 0 }
    }

    fn caller_may_debug(_: &mut Sleepable, process: &Proc) -> bool {
        // SAFETY: the thread may sleep.
        unsafe { shim::hwpmc_caller_may_debug_now(process) }
    }

    fn caller_user(_: &mut Sleepable) -> u32 {
        shim::hwpmc_caller_user()
    }

    fn allowance() -> Allowance {
        let [counters, kilobytes] = [&shim::hwpmc_usercounters, &shim::hwpmc_usermemory]
            .map(|limit| limit.load(Relaxed) as usize);
        Allowance { counters, bytes: kilobytes * 1024 }
    }

    fn may_debug_privileged(cx: &mut Sleepable, process: &Proc) -> bool {
        let locked = Locked::new(cx, process);
        // SAFETY: `Locked` holds the lock.
        unsafe { shim::hwpmc_may_debug_set_id(locked.0) }
    }

    fn min_period() -> u64 {
        shim::hwpmc_mincount.load(Relaxed).into()
    }

    fn soft_event_name(cx: &mut Sleepable, code: u32) -> Option<[u8; NAME_MAX]> {
        soft_events::name(cx, code)
    }

    fn soft_event_hold<R>(
        cx: &mut Sleepable,
        code: u32,
        work: impl FnOnce(&mut Sleepable) -> R,
    ) -> Option<R> {
        soft_events::hold(cx, code, work)
    }

    fn soft_event_open(cx: &mut Sleepable, code: u32) -> bool {
        soft_events::open(cx, code)
    }

    fn soft_event_close(cx: &mut Sleepable, code: u32) {
        soft_events::close(cx, code);
    }
}
