//! Copying the top of a program's stack, from which the counter's owner works out the call chain.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::log::{Registers, STACK_MAX};

use crate::support::Buffer;
use crate::{Frame, Kernel, PAGE, Pinned, Result, Ring, Sleepable};

const COPY_WORDS: usize = STACK_MAX / 8;

/// The room that the samples in a queue share.
const QUEUED_WORDS: usize = (256 << 10) / 8;

/// A sample's registers, and where its copy is. All zeros are a valid value.
#[derive(Clone, Copy, Default)]
pub(crate) struct UserStack {
    pub registers: Registers,
    first: usize,
    words: usize,
}

/// One CPU's room for copies.
///
/// Invariant: the first `COPY_WORDS` go with the queue's spare place. The next `used` belong to the
/// samples that are in the queue, and the rest to the interrupt's handler.
pub(crate) struct Copies<K: Kernel> {
    words: Buffer<K, u64>,
    used: AtomicUsize,
}

/// Whose room a copy takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Taker {
    Spare,
    /// The interrupt's handler, which has found the queue empty or not.
    Handler {
        is_first: bool,
    },
}

impl<K: Kernel> Copies<K> {
    pub fn new(cx: &mut Sleepable) -> Result<Self> {
        Ok(Self {
            words: Buffer::zeroed(cx, COPY_WORDS + QUEUED_WORDS)?,
            used: AtomicUsize::new(0),
        })
    }

    /// Copies from `frame`'s stack pointer on, up to the first page that is not in memory.
    ///
    /// # Safety
    /// The caller must be that `taker`.
    #[inline(never)]
    pub unsafe fn take(&self, cpu: &Pinned, frame: &Frame, taker: Taker) -> UserStack {
        let &Frame { pc, sp, fp, link, .. } = frame;
        let first = match taker {
            Taker::Spare => 0,
            Taker::Handler { is_first: true } => COPY_WORDS,
            Taker::Handler { is_first: false } => COPY_WORDS + self.used.load(Relaxed),
        };
        let most = if sp != 0 && sp.is_multiple_of(8) { COPY_WORDS } else { 0 };
        // SAFETY: by the invariant this room is the taker's, and it was zeroed when it was allocated.
        let (room, mut words) = (unsafe { &mut *self.words.part(first, most) }, 0);
        loop {
            let address = sp.wrapping_add(8 * words as u64);
            let end = room.len().min(words + (PAGE - address % PAGE) as usize / 8);
            let Some(piece @ [_, ..]) = room.get_mut(words..end) else { break };
            if !K::peek(cpu, Ring::User, address, piece) {
                break;
            }
            words = end;
        }
        if taker != Taker::Spare {
            self.used.store(first + words - COPY_WORDS, Relaxed);
        }
        UserStack { registers: Registers { pc, sp, fp, link }, first, words }
    }

    /// The words of a copy.
    ///
    /// # Safety
    /// It must be that of a sample whose place is the caller's.
    pub unsafe fn of(&self, stack: &UserStack) -> &[u64] {
        // SAFETY: by the invariant, they go with that place.
        unsafe { &*self.words.part(stack.first, stack.words) }
    }
}
