//! One log, which is written when it is flushed or closed, and samples with no callers.

use std::ptr::NonNull;

use hwpmc::{Frame, IrqOff, LogSource, Mapping, Pinned, Recording, Result, Ring, Sizes, Sleepable};

use crate::kernel::Checked;
use crate::world::with;

// SAFETY: a source is used only by the caller that the driver has let flush or close its log.
unsafe impl Recording for Checked {
    type LogFile = NonNull<dyn LogSource>;

    fn sizes() -> Sizes {
        Sizes { log: 0, samples: 2, depth: 1 }
    }

    fn timestamp(_: &Pinned) -> u64 {
        1
    }

    fn time_base(_: &mut Sleepable) -> (u64, i64, i64) {
        (1, 0, 0)
    }

    unsafe fn log_open(
        _: &mut Sleepable,
        _: i32,
        source: NonNull<dyn LogSource>,
    ) -> Result<NonNull<Self::LogFile>> {
        Ok(Box::leak(Box::new(source)).into())
    }

    fn log_wake(cx: &mut Sleepable, source: &Self::LogFile) {
        // SAFETY: `log_open`'s caller keeps the source until `log_close` has returned.
        unsafe { source.as_ref() }.write_out(cx, &mut |bytes| {
            with(|world| world.log.extend(bytes));
            Ok(bytes.len())
        });
    }

    fn log_wake_soon(_: &IrqOff, _: &dyn LogSource) {}

    unsafe fn log_close(cx: &mut Sleepable, file: NonNull<Self::LogFile>, _: bool) {
        // SAFETY: it is from `log_open`, and is not used again.
        Self::log_wake(cx, &*unsafe { Box::from_raw(file.as_ptr()) });
    }

    fn current_tid(cpu: &Pinned) -> u32 {
        with(|world| world.cpu(cpu.cpu()).thread).map_or(0, |thread| thread.tid)
    }

    fn current_name(_: &Pinned) -> hwpmc::ThreadName {
        [0; 3]
    }

    fn is_blocking(_: &Pinned) -> bool {
        false
    }

    fn user_frame(_: &Pinned) -> Option<Frame> {
        Some(Frame { pc: 1, fp: 0, sp: 0, link: 0, ring: Ring::User })
    }

    fn peek(_: &Pinned, _: Ring, _: u64, _: &mut [u64]) -> bool {
        false
    }

    fn enable_overflow_interrupts(_: &mut Sleepable, enabled: bool) -> bool {
        with(|world| world.cpus.iter_mut().for_each(|cpu| cpu.pmu.set_interrupt_masked(!enabled)));
        enabled
    }

    fn unmask_overflow_interrupt(cpu: &Pinned) {
        with(|world| world.cpu(cpu.cpu()).pmu.set_interrupt_masked(false));
    }

    fn watch_all_execs(_: &mut Sleepable, _: bool) {}

    fn kernel_mappings(_: &mut Sleepable, _: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>)) {}
}

// SAFETY: it allocates nothing.
unsafe impl hwpmc::arch::x86::DebugStore for Checked {
    // A CPU could not write loom's atomics.
    fn alloc_debug_store(_: &mut Sleepable, _: usize) -> Option<NonNull<u8>> {
        None
    }

    unsafe fn free_debug_store(_: NonNull<u8>, _: usize) {}

    fn can_run_guests(_: &hwpmc::IrqOff) -> bool {
        false
    }
}
