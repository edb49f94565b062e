//! The simulated kernel's services for sampling and logs.

use std::fs::File;
use std::io::Write;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

use hwpmc::{
    Frame, IrqOff, Kernel, LogSource, Mapping, Pid, Pinned, Recording, Result, Ring, Signal, Sizes,
    Sleepable,
};
use pmc_abi::Errno;
use pmc_abi::rules::Refusal;

use crate::SimKernel;
use crate::image::Segment;
use crate::interrupts::deliver;
use crate::kernel::service;
use crate::state::with;

/// An open log. Its writer runs when it is woken, and after each clock tick.
pub struct LogFile {
    file: File,
    source: NonNull<dyn LogSource>,
    owner: Pid,
}

impl LogFile {
    fn write_out(&self, cx: &mut Sleepable) {
        if with(|state| state.writer_is_stalled) {
            return;
        }
        let mut write = |bytes: &[u8]| {
            (&self.file).write(bytes).map_err(|error| Errno(error.raw_os_error().unwrap()))
        };
        // SAFETY: `log_open`'s caller keeps the source until `log_close` has returned.
        if !unsafe { self.source.as_ref() }.write_out(cx, &mut write) {
            SimKernel::signal(cx, &self.owner, Signal::Io);
        }
    }
}

/// Gives each log's writer a turn.
pub(crate) fn write_logs(cx: &mut Sleepable) {
    for log in with(|state| state.logs.clone()) {
        // SAFETY: a log is in the list until `log_close` frees it, which a writer never calls.
        unsafe { log.as_ref() }.write_out(cx);
    }
}

// SAFETY: one host thread runs every writer, and `log_close` takes a log from their list.
unsafe impl Recording for SimKernel {
    type LogFile = LogFile;

    fn sizes() -> Sizes {
        with(|state| state.shape.sizes)
    }

    fn timestamp(_: &Pinned) -> u64 {
        with(|state| {
            state.timestamp += 1;
            state.timestamp
        })
    }

    fn time_base(_: &mut Sleepable) -> (u64, i64, i64) {
        (Self::clock_rate(), 0, 0)
    }

    unsafe fn log_open(
        _: &mut Sleepable,
        fd: i32,
        source: NonNull<dyn LogSource>,
    ) -> Result<NonNull<LogFile>> {
        service(|state| state.allocates()).then_some(()).ok_or(Refusal::NoMemory)?;
        // SAFETY: a simulated program's descriptors are the host's, and its caller has this one
        // open.
        let file = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned();
        let file = file.map_err(|error| Refusal::LogFile(Errno(error.raw_os_error().unwrap())))?;
        let log = LogFile { file: file.into(), source, owner: Self::current_pid() };
        let log = NonNull::from(Box::leak(Box::new(log)));
        service(|state| state.logs.push(log));
        Ok(log)
    }

    fn log_wake(cx: &mut Sleepable, file: &LogFile) {
        file.write_out(cx);
    }

    fn log_wake_soon(_: &IrqOff, _: &dyn LogSource) {
        with(|state| state.writer_is_called = true);
    }

    unsafe fn log_close(cx: &mut Sleepable, file: NonNull<LogFile>, _: bool) {
        service(|state| {
            let index = state.logs.iter().position(|&open| open == file);
            state.logs.remove(index.expect("the log is open"));
        });
        // SAFETY: the list shows that `log_open` leaked it, and that it has not been freed.
        unsafe { Box::from_raw(file.as_ptr()) }.write_out(cx);
    }

    fn current_tid(_: &Pinned) -> u32 {
        with(|state| state.current().map_or(0, |thread| thread.tid()))
    }

    fn current_name(_: &Pinned) -> hwpmc::ThreadName {
        let name = with(|state| state.current().map_or("idle", |thread| state.thread(thread).name));
        let mut bytes = [0u8; 24];
        bytes[..name.len()].copy_from_slice(name.as_bytes());
        zerocopy::transmute!(bytes)
    }

    fn is_blocking(_: &Pinned) -> bool {
        with(|state| state.current().is_some_and(|thread| state.thread(thread).is_blocking))
    }

    fn user_frame(_: &Pinned) -> Option<Frame> {
        with(|state| state.current().map(|thread| state.thread(thread).stacks.frame(Ring::User)))
    }

    fn peek(_: &Pinned, ring: Ring, address: u64, words: &mut [u64]) -> bool {
        with(|state| {
            state.current().is_some_and(|it| state.thread(it).stacks.peek(ring, address, words))
        })
    }

    fn enable_overflow_interrupts(_: &mut Sleepable, enabled: bool) -> bool {
        let enabled = enabled && with(|state| state.shape.has_overflow_interrupt);
        for cpu in (0..Self::cpu_count()).filter(|&cpu| Self::cpu_is_active(cpu)) {
            deliver(cpu, Ring::Kernel);
            with(|state| state.cpus[cpu as usize].pmu.set_interrupt_masked(!enabled));
        }
        enabled
    }

    fn unmask_overflow_interrupt(cpu: &Pinned) {
        with(|state| state.cpus[cpu.cpu() as usize].pmu.set_interrupt_masked(false));
    }

    fn watch_all_execs(_: &mut Sleepable, wanted: bool) {
        service(|state| state.watches_all_execs = wanted);
    }

    fn kernel_mappings(cx: &mut Sleepable, take: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>)) {
        service(|state| assert!(!state.locked, "the linker's lock comes before the driver's"));
        take(cx, &Segment::KERNEL.mapping());
    }
}

// SAFETY: the pages are fresh from the host's heap.
unsafe impl hwpmc::arch::x86::DebugStore for SimKernel {
    fn alloc_debug_store(_: &mut Sleepable, bytes: usize) -> Option<NonNull<u8>> {
        service(|state| state.allocates().then(|| state.debug_stores.alloc(bytes))?)
    }

    unsafe fn free_debug_store(pages: NonNull<u8>, bytes: usize) {
        with(|state| {
            assert!(!state.interrupts_off, "this needs interrupts on");
            state.debug_stores.free(pages, bytes);
        });
    }

    fn can_run_guests(_: &IrqOff) -> bool {
        with(|state| state.shape.runs_guests)
    }
}
