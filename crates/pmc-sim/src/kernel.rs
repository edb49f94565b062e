//! The driver's view of the simulated machine.

use std::alloc::Layout;
use std::ffi::CStr;
use std::ops::Range;
use std::ptr::{self, NonNull};

use hwpmc::{
    Allowance, CpuSet, IrqOff, Kernel, Mapping, Pid, Privilege, Result, Signal, Sleepable,
};
use pmc_abi::rules::Refusal;
use pmc_abi::{Class, NAME_MAX};

use crate::Fault;
use crate::page::Page;
use crate::scheduler::{on_cpu, preempt};
use crate::state::{State, with};

const IDLE_PID: Pid = 11;
/// What fresh and freed memory is filled with.
const JUNK: u8 = 0xDE;

/// The simulated machine, as the driver's type parameter.
pub struct SimKernel;

/// A service that can sleep: the caller may be preempted first.
pub(crate) fn service<R>(work: impl FnOnce(&mut State) -> R) -> R {
    preempt();
    with(work)
}

/// Checks that a copy stays inside the caller's memory.
fn user_memory(address: usize, length: usize) -> Result<*mut u8> {
    let ((start, size), fails) =
        service(|state| (state.user_memory, state.faults.strikes(Fault::Copy)));
    let fits = !fails
        && address >= start
        && address.checked_add(length).is_some_and(|end| end <= start + size);
    if fits { Ok(ptr::with_exposed_provenance_mut(address)) } else { Err(Refusal::BadAddress) }
}

/// Whether the caller's credentials let it debug a process that it sees.
fn may_debug(pid: Pid) -> bool {
    let (caller, target) =
        with(|state| (state.caller().credentials, state.process(pid).credentials));
    caller.uid == 0
        || (caller.uid == target.uid && !target.set_id)
        || pid == SimKernel::current_pid()
}

// SAFETY: one host thread runs the whole machine, the heap is the host's, and `Thread` and the
// scheduler call each hook where FreeBSD does.
unsafe impl Kernel for SimKernel {
    type Process = Pid;
    type Page = Page;

    fn alloc(_: &mut Sleepable, layout: Layout) -> Option<NonNull<u8>> {
        assert!(layout.size() > 0);
        service(|state| {
            let succeeds = state.allocates();
            // SAFETY: the size is not zero.
            let memory = NonNull::new(succeeds.then(|| unsafe { std::alloc::alloc(layout) })?)?;
            // SAFETY: it has that size.
            unsafe { memory.write_bytes(JUNK, layout.size()) };
            state.heap.insert(memory.addr().get(), layout);
            Some(memory)
        })
    }

    unsafe fn free(memory: NonNull<u8>, layout: Layout) {
        with(|state| {
            assert!(!state.interrupts_off, "free with interrupts off");
            assert_eq!(
                state.heap.remove(&memory.addr().get()),
                Some(layout),
                "free of something else"
            );
        });
        // SAFETY: the heap's record shows that `alloc` returned it with this layout.
        unsafe {
            memory.write_bytes(JUNK, layout.size());
            std::alloc::dealloc(memory.as_ptr(), layout);
        }
    }

    fn lock(_: &mut Sleepable) {
        service(|state| {
            assert!(!std::mem::replace(&mut state.locked, true), "the lock does not recurse");
            state.tally.locks += 1;
        });
    }

    unsafe fn unlock() {
        with(|state| assert!(std::mem::take(&mut state.locked), "the lock is not held"));
    }

    fn spin_wait(_: &IrqOff) {
        panic!("deadlock: a spin lock is taken twice, or held across a cross-call");
    }

    fn irq_off<R>(_: &mut Sleepable, work: impl FnOnce(&IrqOff) -> R) -> R {
        on_cpu(service(|state| state.here), work)
    }

    fn cross_call(_: &mut Sleepable, cpus: &CpuSet, work: &(dyn Fn(&IrqOff) + Sync)) {
        assert_ne!(cpus.iter().count(), 0, "a cross-call to no CPU");
        // Threads go on moving between one CPU's turn and the next.
        for cpu in cpus.iter() {
            assert!(Self::cpu_is_active(cpu), "a cross-call to a halted CPU");
            service(|state| state.tally.cross_calls += 1);
            on_cpu(cpu, work);
        }
    }

    fn cpu_count() -> u32 {
        with(|state| state.cpus.len() as u32)
    }

    fn cpu_is_active(cpu: u32) -> bool {
        with(|state| state.cpus[cpu as usize].active)
    }

    fn want_ticks(irq: &IrqOff, wanted: bool) {
        with(|state| state.cpus[irq.cpu() as usize].wants_ticks = wanted);
    }

    fn clock(irq: &IrqOff) -> u64 {
        with(|state| state.cpus[irq.cpu() as usize].tsc)
    }

    fn clock_rate() -> u64 {
        1_000_000_000
    }

    fn copy_in(_: &mut Sleepable, address: usize, to: &mut [u8]) -> Result<()> {
        // SAFETY: the range is inside the buffer that `Thread::syscall` has borrowed.
        user_memory(address, to.len())
            .map(|from| unsafe { from.copy_to(to.as_mut_ptr(), to.len()) })
    }

    fn copy_out(_: &mut Sleepable, from: &[u8], address: usize) -> Result<()> {
        // SAFETY: the range is inside the buffer that `Thread::syscall` has borrowed.
        user_memory(address, from.len())
            .map(|to| unsafe { to.copy_from(from.as_ptr(), from.len()) })
    }

    fn new_page(_: &mut Sleepable) -> Option<Page> {
        service(|state| state.allocates().then(|| Page::new(state)))
    }

    fn share_page(_: &mut Sleepable, page: &Page) -> Option<u64> {
        service(|state| state.allocates().then(|| page.share(state)))
    }

    fn allow_user_reads(irq: &IrqOff, allowed: bool) {
        with(|state| {
            state.cpus[irq.cpu() as usize].allows_rdpmc = allowed;
            state.tally.register_writes += 1;
        });
    }

    fn warn(_: &mut Sleepable, class: Class, text: &CStr) {
        with(|state| state.console.push(format!("{class} {}", text.to_string_lossy())));
    }

    fn current_pid() -> Pid {
        with(|state| state.current().map_or(IDLE_PID, |thread| state.thread(thread).pid))
    }

    fn pid(process: &Pid) -> Pid {
        with(|state| *state.process(*process).handle)
    }

    fn hold(_: &mut Sleepable, pid: Pid) -> Option<NonNull<Pid>> {
        service(|state| {
            let process = state.processes.get_mut(&pid).filter(|process| process.alive)?;
            process.holds += 1;
            Some(NonNull::from(&*process.handle))
        })
    }

    fn hold_children(
        cx: &mut Sleepable,
        parent: &Pid,
        take: &mut dyn FnMut(&mut Sleepable, NonNull<Pid>),
    ) {
        let children: Vec<Pid> = service(|state| {
            state
                .processes
                .iter()
                .filter(|(_, child)| child.parent == Some(*parent))
                .map(|(&pid, _)| pid)
                .collect()
        });
        for pid in children {
            if let Some(child) = Self::hold(cx, pid) {
                take(cx, child);
            }
        }
    }

    unsafe fn unhold(process: NonNull<Pid>) {
        // SAFETY: a handle lives as long as the machine.
        service(|state| state.process(unsafe { process.read() }).holds -= 1);
    }

    fn watch(_: &mut Sleepable, process: &Pid) {
        service(|state| state.set_watched(*process, true));
    }

    fn watch_if_permitted(cx: &mut Sleepable, process: &Pid) -> Result<()> {
        if !Self::caller_sees(cx, process) {
            return Err(Refusal::NoSuchProcess);
        }
        if !may_debug(*process) {
            return Err(Refusal::TargetDenied);
        }
        Self::watch(cx, process);
        Ok(())
    }

    fn unwatch(_: &mut Sleepable, process: &Pid) {
        service(|state| state.set_watched(*process, false));
    }

    fn program(
        cx: &mut Sleepable,
        process: &Pid,
        take: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>),
    ) {
        take(cx, &service(|state| state.process(*process).segments[0]).mapping());
    }

    fn mappings(
        cx: &mut Sleepable,
        process: &Pid,
        range: Range<u64>,
        take: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>),
    ) {
        for segment in service(|state| state.process(*process).segments.clone()) {
            if segment.start < range.end && range.start < segment.start + segment.length {
                take(cx, &segment.mapping());
            }
        }
    }

    fn signal(_: &mut Sleepable, process: &Pid, signal: Signal) {
        service(|state| state.process(*process).signals.push(signal));
    }

    fn caller_has(_: &mut Sleepable, _: Privilege) -> bool {
        let caller = service(|state| state.caller().credentials);
        caller.uid == 0 && !caller.jailed
    }

    fn caller_is_jailed(_: &mut Sleepable) -> bool {
        service(|state| state.caller().credentials.jailed)
    }

    /// There are 99 jails at the top, and jail 100 × N + M is inside jail N.
    fn outermost_jail(_: &mut Sleepable, jail: u32) -> Option<u32> {
        service(|state| assert!(!state.locked, "the jails' lock comes after the process tree's"));
        (1..10_000).contains(&jail).then_some(if jail < 100 { jail } else { jail / 100 })
    }

    fn is_in_jail(_: &mut Sleepable, process: &Pid, jail: u32) -> bool {
        service(|state| [1, 100].map(|level| state.process(*process).jail / level).contains(&jail))
    }

    fn caller_sees(_: &mut Sleepable, process: &Pid) -> bool {
        service(|state| {
            !state.caller().credentials.jailed || state.process(*process).credentials.jailed
        })
    }

    fn caller_may_debug(cx: &mut Sleepable, process: &Pid) -> bool {
        service(|state| assert!(!state.locked, "an exec may need the driver's lock"));
        Self::caller_sees(cx, process) && may_debug(*process)
    }

    fn caller_user(_: &mut Sleepable) -> u32 {
        service(|state| state.caller().credentials.uid)
    }

    fn allowance() -> Allowance {
        with(|state| state.shape.allowance)
    }

    fn may_debug_privileged(_: &mut Sleepable, process: &Pid) -> bool {
        service(|state| {
            let owner = state.process(*process).credentials;
            owner.uid == 0 && (!owner.jailed || state.caller().credentials.jailed)
        })
    }

    fn min_period() -> u64 {
        1000
    }

    fn soft_event_name(_: &mut Sleepable, code: u32) -> Option<[u8; NAME_MAX]> {
        with(|state| {
            let (text, mut name) = (state.event(code)?.name.as_bytes(), [0; NAME_MAX]);
            name[..text.len()].copy_from_slice(text);
            Some(name)
        })
    }

    fn soft_event_hold<R>(
        cx: &mut Sleepable,
        code: u32,
        work: impl FnOnce(&mut Sleepable) -> R,
    ) -> Option<R> {
        let set_held = |is_held| {
            service(|state| {
                assert!(!state.locked, "the linker's lock comes before the driver's");
                state.event(code).filter(|it| !it.is_leaving).map(|it| it.is_held = is_held)
            })
        };
        set_held(true)?;
        let result = work(cx);
        set_held(false).and(Some(result))
    }

    fn soft_event_open(_: &mut Sleepable, code: u32) -> bool {
        service(|state| {
            let Some(event) = state.event(code) else { return false };
            assert!(event.is_held, "the event's module could be on its way out");
            event.users += 1;
            true
        })
    }

    fn soft_event_close(_: &mut Sleepable, code: u32) {
        service(|state| state.event(code).expect("the event was opened").users -= 1);
    }
}
