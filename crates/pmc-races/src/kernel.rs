//! The driver's view of the machine: a few processes that never exit, all privileged and watched.

use std::alloc::Layout;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use hwpmc::{
    Allowance, CpuSet, IrqOff, Kernel, Mapping, Pid, Privilege, Result, Signal, Sleepable,
};
use pmc_abi::{NAME_MAX, ThreadPage};

use crate::Cpu;
use crate::cpus::here;
use crate::world::{CPUS, with};

static PROCESSES: [Pid; 3] = [0, 1, 2];

/// The machine, as the driver's type parameter.
pub struct Checked;

// SAFETY: the heap is the host's, loom's mutexes do the excluding, and `Cpu` calls each hook on its
// own CPU with that CPU's lock held.
unsafe impl Kernel for Checked {
    type Process = Pid;
    type Page = Arc<ThreadPage>;

    fn alloc(_: &mut Sleepable, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: the size is not zero.
        let memory = NonNull::new(unsafe { std::alloc::alloc(layout) })?;
        with(|world| world.heap.push((memory, layout)));
        Some(memory)
    }

    unsafe fn free(memory: NonNull<u8>, layout: Layout) {
        let start = memory.addr().get();
        with(|world| world.freed.push(start..start + layout.size()));
    }

    fn lock(_: &mut Sleepable) {
        with(|world| world.drivers_lock.clone()).take();
    }

    unsafe fn unlock() {
        with(|world| world.drivers_lock.clone()).give();
    }

    fn spin_wait(_: &IrqOff) {
        loom::thread::yield_now();
    }

    fn irq_off<R>(_: &mut Sleepable, work: impl FnOnce(&IrqOff) -> R) -> R {
        here().irq_off(work)
    }

    fn cross_call(_: &mut Sleepable, cpus: &CpuSet, work: &(dyn Fn(&IrqOff) + Sync)) {
        cpus.iter().for_each(|cpu| Cpu(cpu).irq_off(work));
    }

    fn cpu_count() -> u32 {
        CPUS
    }

    fn cpu_is_active(_: u32) -> bool {
        true
    }

    fn want_ticks(_: &IrqOff, _: bool) {}

    /// It rises with each look. All of loom's threads run on one real thread, and so share it.
    fn clock(_: &IrqOff) -> u64 {
        std::thread_local!(static NOW: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
        NOW.replace(NOW.get() + 1)
    }

    fn clock_rate() -> u64 {
        1
    }

    fn copy_in(_: &mut Sleepable, address: usize, to: &mut [u8]) -> Result<()> {
        // SAFETY: `Cpu::call` has lent the operation's whole structure.
        unsafe { ptr::with_exposed_provenance::<u8>(address).copy_to(to.as_mut_ptr(), to.len()) };
        Ok(())
    }

    fn copy_out(_: &mut Sleepable, from: &[u8], address: usize) -> Result<()> {
        // SAFETY: as for `copy_in`.
        unsafe { from.as_ptr().copy_to(ptr::with_exposed_provenance_mut(address), from.len()) };
        Ok(())
    }

    fn new_page(_: &mut Sleepable) -> Option<Self::Page> {
        Some(Arc::default())
    }

    fn share_page(_: &mut Sleepable, page: &Self::Page) -> Option<u64> {
        with(|world| {
            world.pages.push(page.clone());
            Some(world.pages.len() as u64 - 1)
        })
    }

    fn warn(_: &mut Sleepable, class: pmc_abi::Class, text: &std::ffi::CStr) {
        panic!("{class} {text:?}");
    }

    fn allow_user_reads(irq: &IrqOff, allowed: bool) {
        with(|world| world.cpu(irq.cpu()).allows_rdpmc = allowed);
    }

    fn current_pid() -> Pid {
        let cpu = here();
        with(|world| world.cpu(cpu.0).thread).map_or(0, |thread| thread.pid)
    }

    fn pid(process: &Pid) -> Pid {
        *process
    }

    fn hold(_: &mut Sleepable, pid: Pid) -> Option<NonNull<Pid>> {
        PROCESSES.get(pid as usize).map(NonNull::from)
    }

    fn hold_children(_: &mut Sleepable, _: &Pid, _: &mut dyn FnMut(&mut Sleepable, NonNull<Pid>)) {}

    unsafe fn unhold(_: NonNull<Pid>) {}

    fn watch(_: &mut Sleepable, _: &Pid) {}

    fn watch_if_permitted(_: &mut Sleepable, _: &Pid) -> Result<()> {
        Ok(())
    }

    fn unwatch(_: &mut Sleepable, _: &Pid) {}

    fn program(_: &mut Sleepable, _: &Pid, _: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>)) {}

    fn caller_is_jailed(_: &mut Sleepable) -> bool {
        false
    }

    fn outermost_jail(_: &mut Sleepable, _: u32) -> Option<u32> {
        None
    }

    fn is_in_jail(_: &mut Sleepable, _: &Pid, _: u32) -> bool {
        false
    }

    fn mappings(
        _: &mut Sleepable,
        _: &Pid,
        _: Range<u64>,
        _: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>),
    ) {
    }

    fn signal(_: &mut Sleepable, _: &Pid, _: Signal) {}

    fn caller_has(_: &mut Sleepable, _: Privilege) -> bool {
        true
    }

    fn caller_sees(_: &mut Sleepable, _: &Pid) -> bool {
        true
    }

    fn caller_may_debug(_: &mut Sleepable, _: &Pid) -> bool {
        true
    }

    fn caller_user(_: &mut Sleepable) -> u32 {
        0
    }

    fn allowance() -> Allowance {
        Allowance { counters: usize::MAX, bytes: usize::MAX }
    }

    fn may_debug_privileged(_: &mut Sleepable, _: &Pid) -> bool {
        true
    }

    fn min_period() -> u64 {
        1
    }

    fn soft_event_name(_: &mut Sleepable, _: u32) -> Option<[u8; NAME_MAX]> {
        None
    }

    fn soft_event_open(_: &mut Sleepable, _: u32) -> bool {
        false
    }

    fn soft_event_close(_: &mut Sleepable, _: u32) {}
}
