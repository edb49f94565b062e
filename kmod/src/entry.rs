//! The functions that the shim calls: load, unload, the system call and the hooks.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::ptr::NonNull;
use core::sync::atomic::Ordering;

use hwpmc::arch::Arch;
use hwpmc::{Driver, Exec, IrqOff, MAX_CPUS, Pmi, Sleepable, Statistic};
use pmc_abi::Errno;
use pmc_abi::rules::Refusal;

use crate::arch::{Architecture, without_interrupts};
use crate::recording::each_mapping;
use crate::shim::{self, Proc};
use crate::{FreeBsd, soft_events};

/// Invariant: only load and unload write it, while no system call and no hook is registered.
struct Loaded(UnsafeCell<Option<Driver<FreeBsd>>>);

// SAFETY: by the invariant, other threads only read it, and the driver is `Sync`.
unsafe impl Sync for Loaded where Driver<FreeBsd>: Sync {}

static LOADED: Loaded = Loaded(UnsafeCell::new(None));

#[inline]
fn with_driver<R: Default>(work: impl FnOnce(&Driver<FreeBsd>) -> R) -> R {
    // SAFETY: by `Loaded`'s invariant, nothing writes it while an entry point runs.
    unsafe { &*LOADED.0.get() }.as_ref().map(work).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_load() -> c_int {
    // SAFETY: a module's event handler may sleep.
    let cx = &mut unsafe { Sleepable::new() };
    // A cross-call passes the kernel a set of CPUs by value. Up to 128 bits go in registers.
    if !(129..=MAX_CPUS).contains(&shim::mp_maxcpus) {
        let format =
            c"hwpmc: this kernel's MAXCPU is %u; it must be an SMP kernel with 256 to 1024\n";
        // SAFETY: the argument matches the format.
        unsafe { shim::printf(format.as_ptr(), shim::mp_maxcpus) };
        return Errno::ENXIO.0;
    }
    soft_events::reset(cx);
    #[cfg(feature = "model")]
    crate::model::choose(cx);
    let driver = match Driver::load::<Architecture>(cx) {
        Ok(driver) => driver,
        Err(refusal) => return errno(refusal),
    };
    crate::console::list_classes(&driver);
    publish(driver.identity.name.text());
    shim::hwpmc_basefreq.store(driver.base_mhz().unwrap_or(0), Ordering::Relaxed);
    // SAFETY: nothing is registered yet, as `Loaded`'s invariant asks. The hooks come first, so
    // that no process can be recorded without its exit being seen.
    unsafe {
        *LOADED.0.get() = Some(driver);
        shim::hwpmc_hooks_add();
        shim::hwpmc_statistics_add();
        let error = match shim::hwpmc_power_add() {
            0 => shim::hwpmc_syscall_add(),
            error => error,
        };
        if error != 0 {
            tear_down(cx);
        }
        error
    }
}

/// Sets `kern.hwpmc.cpuid`.
fn publish(name: &[u8]) {
    let (to, format) = (&raw mut shim::hwpmc_cpuid, c"%.*s".as_ptr());
    // SAFETY: the arguments match the format, and the size is the array's.
    unsafe { shim::snprintf(to.cast(), 64, format, name.len() as c_int, name.as_ptr()) };
}

/// The kernel also calls this after a load that failed.
#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_unload() {
    if with_driver(|_| true) {
        // SAFETY: a module's event handler may sleep, and the load registered everything.
        unsafe {
            let cx = &mut Sleepable::new();
            with_driver(|driver| driver.expect_unload(cx));
            shim::hwpmc_syscall_remove();
            tear_down(cx);
        }
    }
}

/// # Safety
/// The hooks must be registered, and the system call must not be.
unsafe fn tear_down(cx: &mut Sleepable) {
    // SAFETY: the thread may sleep.
    unsafe { shim::hwpmc_power_remove() };
    with_driver(|driver| driver.shut_down(cx));
    // SAFETY: the caller says that the hooks are registered. Once they are gone, `Loaded`'s
    // invariant allows the write.
    unsafe {
        shim::hwpmc_statistics_remove();
        shim::hwpmc_hooks_remove();
        *LOADED.0.get() = None;
    }
    #[cfg(feature = "model")]
    crate::model::check_restored(cx);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_suspend() {
    // SAFETY: a device's methods may sleep.
    let cx = &mut unsafe { Sleepable::new() };
    with_driver(|driver| driver.suspend(cx));
    #[cfg(feature = "model")]
    crate::model::lose_power(cx);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_resume() {
    // SAFETY: a device's methods may sleep.
    with_driver(|driver| driver.resume(&mut unsafe { Sleepable::new() }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_syscall(operation: u32, argument: usize) -> c_int {
    // SAFETY: a system call may sleep.
    let cx = &mut unsafe { Sleepable::new() };
    #[cfg(feature = "model")]
    if let Some(result) = crate::model::workload::call(cx, operation, argument) {
        return result.map_or_else(|why| why.errno().0, |()| 0);
    }
    with_driver(|driver| driver.syscall(cx, operation, argument).map_or_else(errno, |()| 0))
}

#[cold]
#[inline(never)]
fn errno(refusal: Refusal) -> c_int {
    refusal.errno().0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_switch_in(cpu: u32) {
    // SAFETY: the scheduler calls this in a spin-lock section.
    with_driver(|driver| driver.switch_in(&unsafe { IrqOff::new(cpu) }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_switch_out(cpu: u32) {
    // SAFETY: the scheduler and thread_exit() call this in a spin-lock section.
    with_driver(|driver| driver.switch_out(&unsafe { IrqOff::new(cpu) }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_first_run() {
    with_driver(|driver| without_interrupts(|irq| driver.switch_in(irq)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_after_interrupt() {
    with_driver(|driver| without_interrupts(|irq| driver.after_interrupt(irq)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_tick() {
    with_driver(|driver| without_interrupts(|irq| driver.tick(irq)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_software_event(cpu: u32, code: u32, frame: &shim::Frame) {
    // SAFETY: PMC_SOFT_CALL turns interrupts off around the hook.
    with_driver(|driver| driver.software_event(&unsafe { IrqOff::new(cpu) }, code, &frame.into()));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_interrupt(cpu: u32, frame: &shim::Frame) -> bool {
    // SAFETY: the shim calls this from the overflow interrupt.
    let (nmi, place) = (&unsafe { Pmi::new(cpu) }, frame.into());
    #[cfg(feature = "model")]
    let Some(place) = crate::model::interrupts::arrive(nmi, place) else { return true };
    with_driver(|driver| {
        let is_ours = driver.interrupt(nmi, &place);
        if !<Architecture as Arch<FreeBsd>>::HAS_NMI {
            // SAFETY: an ordinary interrupt's filter runs with interrupts off.
            driver.end_interrupt(&unsafe { IrqOff::new(cpu) });
        } else if driver.wants_after_interrupt(nmi) {
            // SAFETY: this is the NMI handler, and the frame is the one that it interrupted.
            unsafe { shim::hwpmc_call_after_interrupt(frame.user) };
        }
        is_ours
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_fork(child: &Proc) {
    // SAFETY: a fork handler may sleep.
    with_driver(|driver| driver.fork(&mut unsafe { Sleepable::new() }, child));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_exec(
    process: &Proc,
    is_watched: bool,
    gained_privilege: bool,
    interpreter_base: u64,
    load_bias: u64,
) {
    // SAFETY: the shim calls the exec hook with no lock held.
    let cx = &mut unsafe { Sleepable::new() };
    let exec = Exec { is_watched, gained_privilege, interpreter_base, load_bias };
    with_driver(|driver| driver.exec(cx, process, &exec));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_entered_jail(process: &Proc) {
    // SAFETY: a thread holds no lock on its way to user mode.
    with_driver(|driver| driver.entered_jail(&mut unsafe { Sleepable::new() }, process));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_thread_exit(cpu: u32) {
    // SAFETY: thread_exit() calls this in a spin-lock section.
    with_driver(|driver| driver.thread_exit(&unsafe { IrqOff::new(cpu) }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_mapped(process: &Proc, address: u64) {
    with_driver(|driver| {
        if without_interrupts(|irq| driver.is_traced(irq)) {
            // SAFETY: mmap(2) calls the hook with no lock held.
            driver.mapped(&mut unsafe { Sleepable::new() }, process, address);
        }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_unmapped(start: u64, end: u64) {
    with_driver(|driver| without_interrupts(|irq| driver.unmapped(irq, start..end)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_exit() {
    // SAFETY: an exit handler may sleep.
    with_driver(|driver| driver.exit(&mut unsafe { Sleepable::new() }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_module_loaded(file: NonNull<c_void>) {
    each_mapping(
        // SAFETY: the linker holds only an sx lock.
        &mut unsafe { Sleepable::new() },
        &mut |cx, module| with_driver(|driver| driver.module_loaded(cx, module)),
        // SAFETY: that lock keeps the file.
        |call, context| unsafe { shim::hwpmc_file_mapping(file, call, context) },
    );
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_module_unloaded(start: u64, end: u64) {
    // SAFETY: the linker holds only an sx lock.
    with_driver(|driver| driver.module_unloaded(&mut unsafe { Sleepable::new() }, start..end));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_may_unload(start: usize, size: usize) -> bool {
    // SAFETY: the linker holds only an sx lock.
    let cx = &mut unsafe { Sleepable::new() };
    let Some(name) = soft_events::name_in_use_within(cx, start..start.saturating_add(size)) else {
        return true;
    };
    let format = c"hwpmc: cannot unload the module that defines %s: release its counters first\n";
    // SAFETY: the format takes one C string, and a name ends with a NUL.
    unsafe { shim::printf(format.as_ptr(), name.as_ptr()) };
    false
}

#[unsafe(no_mangle)]
extern "C" fn hwpmc_rs_statistic(number: u32) -> u64 {
    with_driver(|driver| {
        Statistic::ALL.get(number as usize).map_or(0, |&which| driver.statistic(which))
    })
}
