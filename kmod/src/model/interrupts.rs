//! Turning a model's interrupt into a real NMI from the local APIC.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

use hwpmc::{Frame, IrqOff, Kernel, Pmi, Recording, Ring};

use super::CPUS;
use crate::FreeBsd;

unsafe extern "C" {
    static ipi_vectored: unsafe extern "C" fn(u32, c_int);
    safe fn lapic_id() -> c_int;
}

const NONE: i32 = -1;

struct Line {
    is_awaited: AtomicBool,
    /// Where in user mode the NMI that is awaited is to seem to come, or 0 for where it does come.
    pc: AtomicU64,
    /// The CPU's APIC, while it has an NMI that must come in user mode.
    deferred: AtomicI32,
}

static LINES: [Line; CPUS] = [const {
    Line {
        is_awaited: AtomicBool::new(false),
        pc: AtomicU64::new(0),
        deferred: AtomicI32::new(NONE),
    }
}; CPUS];

/// Sends an NMI, and waits for it.
fn send(irq: &IrqOff, line: &Line, apic: c_int) {
    const IPI_NMI_FIRST: u32 = 255;
    line.is_awaited.store(true, SeqCst);
    // SAFETY: the kernel sets the pointer at boot, and any context may send an IPI.
    unsafe { ipi_vectored(IPI_NMI_FIRST, apic) };
    while line.is_awaited.load(SeqCst) {
        FreeBsd::spin_wait(irq);
    }
}

/// Sends this CPU an NMI, and waits for it.
pub fn raise(irq: &IrqOff, pc: u64) {
    let Some(line) = LINES.get(irq.cpu() as usize) else { return };
    line.pc.store(pc, SeqCst);
    send(irq, line, lapic_id());
}

/// Leaves this CPU's NMI to [`send_deferred`].
pub fn defer(irq: &IrqOff) {
    LINES.get(irq.cpu() as usize).inspect(|line| line.deferred.store(lapic_id(), SeqCst));
}

/// Sends another CPU the NMI that it has deferred, and waits for it. Returns whether there was one.
/// It stays deferred unless it finds that CPU in user mode.
pub fn send_deferred(irq: &IrqOff) -> bool {
    let mut apics = LINES.iter().map(|line| (line, line.deferred.load(SeqCst)));
    apics.find(|&(_, apic)| apic != NONE).map(|(line, apic)| send(irq, line, apic)).is_some()
}

/// Takes note of an NMI at `frame`, and returns the frame that the driver is to see, if it is to.
pub fn arrive(nmi: &Pmi, frame: Frame) -> Option<Frame> {
    let line = LINES.get(nmi.cpu() as usize)?;
    let is_early = line.deferred.load(SeqCst) != NONE && frame.ring == Ring::Kernel;
    if !is_early {
        line.deferred.store(NONE, SeqCst);
    }
    line.is_awaited.store(false, SeqCst);
    match line.pc.swap(0, SeqCst) {
        _ if is_early => None,
        0 => Some(frame),
        pc => FreeBsd::user_frame(nmi).map(|user| Frame { pc, ..user }),
    }
}
