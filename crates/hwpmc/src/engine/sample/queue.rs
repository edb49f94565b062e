//! One CPU's way from an overflow to a log. An NMI can take no lock, so it leaves its samples in a
//! queue, which the same CPU empties at its next tick, or before the row changes hands.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use pmc_abi::log::CALLCHAIN_DEPTH_MAX;
use pmc_abi::{Flags, ROW_MAX};

use super::callchain::Walk;
use super::late::LateInterrupts;
use super::payload::Payload;
use super::throttle::Throttle;
use super::user_stack::Copies;
use crate::engine::state::Counter;
use crate::support::{Buffer, Lazy, List};
use crate::{Kernel, Pinned, Result, Sleepable};

/// The words before a sample's chain: its time stamp; its pid and thread; its row, mode and length;
/// and its thread's name.
pub(crate) const HEADER: usize = 6;

/// The most addresses in a call chain. It does not change while the driver is loaded.
pub(crate) fn depth<K: Kernel>() -> usize {
    K::sizes().depth.clamp(1, CALLCHAIN_DEPTH_MAX)
}

pub(crate) struct Row<K: Kernel> {
    pub counter: AtomicPtr<Counter<K>>,
    /// For a counter that samples carry, its register when it was last in one.
    mark: AtomicU64,
    /// Samples that were lost because the queue was full.
    pub dropped: AtomicU64,
}

/// Invariant: only its own CPU uses it. A place holds one sample. The NMI handler owns the places
/// from `head` round to `tail`, and code with interrupts off owns the others and one spare. A row's
/// counter is set only between `begin` and `end`, while its slot keeps it alive.
pub(crate) struct Queue<K: Kernel> {
    words: Buffer<K, u64>,
    /// One for each place, once any counter has wanted them.
    payload: Lazy<K, Buffer<K, Payload>>,
    /// Likewise.
    pub copies: Lazy<K, Copies<K>>,
    pub places: usize,
    depth: usize,
    pub walk: Walk,
    pub head: AtomicUsize,
    pub tail: AtomicUsize,
    pub rows: List<K, Row<K>>,
    pub rows_with_drops: AtomicU64,
    /// The rows that samples carry, and those whose samples have branches and energy.
    pub carried: AtomicU64,
    pub with_branches: AtomicU64,
    pub with_energy: AtomicU64,
    /// Whether a counter with `Flags::ROTATES` has overflowed since the last rotation.
    pub wants_rotation: AtomicBool,
    /// See [`Statistic::Merges`](crate::Statistic).
    pub merges: AtomicU64,
    pub late: LateInterrupts,
    pub throttle: Throttle,
}

impl<K: Kernel> Queue<K> {
    pub fn new(cx: &mut Sleepable, walk: Walk) -> Result<Self> {
        let (places, depth) =
            (K::sizes().samples.clamp(1, 1 << 16).next_power_of_two(), depth::<K>());
        let words = Buffer::zeroed(cx, (places + 1) * (HEADER + depth))?;
        let row = |_: &mut Sleepable| {
            Ok(Row {
                counter: AtomicPtr::new(null_mut()),
                mark: AtomicU64::new(0),
                dropped: AtomicU64::new(0),
            })
        };
        Ok(Self {
            words,
            payload: Lazy::new(),
            copies: Lazy::new(),
            places,
            depth,
            walk,
            head: AtomicUsize::new(0),
            tail: AtomicUsize::new(0),
            rows: List::filled(cx, ROW_MAX, row)?,
            rows_with_drops: AtomicU64::new(0),
            carried: AtomicU64::new(0),
            with_branches: AtomicU64::new(0),
            with_energy: AtomicU64::new(0),
            wants_rotation: AtomicBool::new(false),
            merges: AtomicU64::new(0),
            late: LateInterrupts::default(),
            throttle: Throttle::new(places),
        })
    }

    pub fn make_room_for_payload(&self, cx: &mut Sleepable, flags: Flags) -> Result<()> {
        if flags.contains(Flags::USER_STACK) {
            self.copies.fill(cx, Copies::new)?;
        }
        self.payload.fill(cx, |cx| Buffer::zeroed(cx, self.places + 1))
    }

    /// The payload that goes with a place, if there is room for any.
    pub fn payload(&self, index: usize) -> Option<*mut Payload> {
        self.payload.get().filter(|all| index < all.len()).map(|all| all.part(index, 1).cast())
    }

    pub fn mark(&self, row: u32) -> Option<&AtomicU64> {
        self.rows.get(row as usize).map(|row| &row.mark)
    }

    pub fn place(&self, index: usize) -> *mut [u64] {
        self.words.part(index * (HEADER + self.depth), HEADER + self.depth)
    }

    pub fn counter<'a>(&'a self, _: &'a Pinned, row: u32) -> Option<&'a Counter<K>> {
        // SAFETY: by the invariant, a counter that is set is alive, and only this CPU clears it.
        unsafe { self.rows.get(row as usize)?.counter.load(Relaxed).as_ref() }
    }
}
