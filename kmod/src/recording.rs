//! FreeBSD's services for sampling and logs.

use core::ffi::{CStr, c_void};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use hwpmc::{
    Frame, IrqOff, LogSource, Mapping, Pinned, Recording, Result, Ring, Sizes, Sleepable,
    ThreadName,
};
use pmc_abi::Errno;
use pmc_abi::rules::Refusal;

use crate::shim::{self, Writer};
use crate::{FreeBsd, arch, overflow};

/// Calls `take` with each mapping that `list` hands to the callback that it is given.
pub fn each_mapping(
    cx: &mut Sleepable,
    take: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>),
    list: impl FnOnce(shim::Take, *mut c_void),
) {
    unsafe extern "C" fn call(context: *mut c_void, found: &shim::Mapping) {
        let &shim::Mapping { start, length, offset, path, host_path, file } = found;
        let read = &|_: &mut Sleepable, offset, to: &mut [u8]| {
            // SAFETY: the thread may sleep, and the shim holds the file during this call.
            file.is_some_and(|file| unsafe {
                shim::hwpmc_read_file(file, offset, to.as_mut_ptr(), to.len())
            })
        };
        // SAFETY: the paths are C strings, and the context is `take` below, which outlives the list.
        let ([path, host_path], take) = unsafe {
            (
                [path, host_path].map(|it| CStr::from_ptr(it).to_bytes()),
                &mut *context.cast::<&mut dyn FnMut(&Mapping<'_>)>(),
            )
        };
        take(&Mapping { start, length, offset, path, host_path, read });
    }
    let mut take: &mut dyn FnMut(&Mapping<'_>) = &mut |mapping| take(cx, mapping);
    list(call, (&raw mut take).cast());
}

impl From<&shim::Frame> for Frame {
    fn from(&shim::Frame { pc, fp, sp, link, user }: &shim::Frame) -> Self {
        Self { pc, fp, sp, link, ring: if user { Ring::User } else { Ring::Kernel } }
    }
}

const _: () = assert!(size_of::<NonNull<dyn LogSource>>() == size_of::<[usize; 2]>());

#[unsafe(no_mangle)]
unsafe extern "C" fn hwpmc_rs_write_out(source: *const c_void, writer: &Writer) -> bool {
    // SAFETY: the shim keeps the two words that `log_open` gave it, whose caller keeps the source
    // alive. This is the writer's own thread, which may sleep.
    let (source, cx) =
        unsafe { (source.cast::<NonNull<dyn LogSource>>().read().as_ref(), &mut Sleepable::new()) };
    source.write_out(cx, &mut |bytes| {
        let mut written = 0;
        // SAFETY: this is the writer's own thread.
        match unsafe { shim::hwpmc_writer_write(writer, bytes.as_ptr(), bytes.len(), &mut written) }
        {
            0 => Ok(written),
            error => Err(Errno(error)),
        }
    })
}

/// Which of the shim's 64 channels a log's writer sleeps on. A writer that shares its channel only
/// wakes more often. The divisor is prime because the addresses are aligned.
fn channel(source: &dyn LogSource) -> u32 {
    (core::ptr::from_ref(source).addr() % 61) as u32
}

// SAFETY: only a writer's one thread uses its source, and `hwpmc_writer_close` waits for its end.
unsafe impl Recording for FreeBsd {
    type LogFile = Writer;

    fn sizes() -> Sizes {
        let [kilobytes, buffers, samples, depth] = [
            &shim::hwpmc_logbuffersize,
            &shim::hwpmc_nbuffers,
            &shim::hwpmc_nsamples,
            &shim::hwpmc_callchaindepth,
        ]
        .map(|size| size.load(Relaxed) as usize);
        Sizes { log: (kilobytes * buffers).saturating_mul(1024), samples, depth }
    }

    fn timestamp(_: &Pinned) -> u64 {
        arch::timestamp()
    }

    fn time_base(_: &mut Sleepable) -> (u64, i64, i64) {
        let mut now = [0; 2];
        shim::nanotime(&mut now);
        (arch::timestamp_rate(), now[0], now[1])
    }

    unsafe fn log_open(
        _: &mut Sleepable,
        fd: i32,
        source: NonNull<dyn LogSource>,
    ) -> Result<NonNull<Writer>> {
        let mut writer = None;
        // SAFETY: the thread may sleep, and the caller keeps the source and its own process alive.
        let error = unsafe {
            shim::hwpmc_writer_open(
                fd,
                (&raw const source).cast(),
                source.as_ref().size(),
                channel(source.as_ref()),
                &mut writer,
            )
        };
        writer.ok_or(match Errno(error) {
            // The second means that the table of processes is full.
            Errno::ENOMEM | Errno::EAGAIN => Refusal::NoMemory,
            errno => Refusal::LogFile(errno),
        })
    }

    fn log_wake(_: &mut Sleepable, file: &Writer) {
        // SAFETY: the thread may block.
        unsafe { shim::hwpmc_writer_wake(file) }
    }

    fn log_wake_soon(_: &IrqOff, source: &dyn LogSource) {
        // SAFETY: interrupts are off, and the shim has that channel.
        unsafe { shim::hwpmc_writer_call(channel(source)) }
    }

    unsafe fn log_close(_: &mut Sleepable, file: NonNull<Writer>, patient: bool) {
        // SAFETY: the thread may sleep, and the caller gives up the writer.
        unsafe { shim::hwpmc_writer_close(file, patient) }
    }

    fn current_tid(_: &Pinned) -> u32 {
        shim::hwpmc_current_tid()
    }

    #[inline]
    fn current_name(_: &Pinned) -> ThreadName {
        let mut name = ThreadName::default();
        shim::hwpmc_current_name(&mut name);
        name
    }

    fn is_blocking(_: &Pinned) -> bool {
        shim::hwpmc_is_blocking()
    }

    fn user_frame(_: &Pinned) -> Option<Frame> {
        let mut frame = shim::Frame::default();
        shim::hwpmc_user_frame(&mut frame).then(|| Frame::from(&frame))
    }

    #[inline]
    fn peek(_: &Pinned, ring: Ring, address: u64, words: &mut [u64]) -> bool {
        let peek = if ring == Ring::User { shim::hwpmc_peek_user } else { shim::hwpmc_peek_kernel };
        // SAFETY: interrupts are off wherever there is a `Pinned`, and the size is that of `words`.
        unsafe { peek(address, words.as_mut_ptr(), size_of_val(words)) }
    }

    fn enable_overflow_interrupts(cx: &mut Sleepable, enabled: bool) -> bool {
        overflow::enable_overflow_interrupts(cx, enabled)
    }

    fn unmask_overflow_interrupt(cpu: &Pinned) {
        overflow::unmask_overflow_interrupt(cpu);
    }

    fn watch_all_execs(_: &mut Sleepable, wanted: bool) {
        shim::pmc_ss_count.store(wanted.into(), Relaxed);
    }

    fn kernel_mappings(cx: &mut Sleepable, take: &mut dyn FnMut(&mut Sleepable, &Mapping<'_>)) {
        // SAFETY: the thread may sleep, also in the callback, where it holds only an sx lock.
        each_mapping(cx, take, |call, context| unsafe {
            shim::hwpmc_kernel_mappings(call, context)
        });
    }
}
