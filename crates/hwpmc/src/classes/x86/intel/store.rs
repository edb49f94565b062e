//! The debug store: a page for each CPU, in which that CPU writes its precise records.

use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use pmc_abi::rules::Refusal;

use crate::arch::x86::Machine;
use crate::class::PreciseRecord;
use crate::{Pinned, Result, Sleepable};

const PAGE: usize = 4096;
/// These are in words. The page begins with the management area, and the records follow it.
const BASE: usize = 4;
const INDEX: usize = 5;
const MAXIMUM: usize = 6;
const THRESHOLD: usize = 7;
const RESET_VALUES: usize = 8;
const RECORDS: usize = 64;

/// The words of a record, and which of them hold what is of use.
#[derive(Clone, Copy)]
pub struct Format {
    words: usize,
    counters: usize,
    address: usize,
    pc: usize,
    fp: usize,
    sp: usize,
    /// Whether a record names just the counters that caused it, and not all that have overflowed.
    names_its_cause: bool,
}

impl Format {
    const NEHALEM: Self =
        Self { words: 22, counters: 18, address: 1, pc: 1, fp: 8, sp: 9, names_its_cause: false };
    const HASWELL: Self = Self { words: 24, address: 22, ..Self::NEHALEM };
    const SKYLAKE: Self = Self { words: 25, names_its_cause: true, ..Self::HASWELL };
    /// The basic group, and then the registers.
    const ADAPTIVE: Self =
        Self { words: 22, counters: 2, address: 1, pc: 5, sp: 10, fp: 11, names_its_cause: true };

    /// The format with this number in the capabilities register.
    pub fn numbered(number: u64) -> Option<Self> {
        match number {
            1 => Some(Self::NEHALEM),
            2 => Some(Self::HASWELL),
            3 => Some(Self::SKYLAKE),
            4..=6 => Some(Self::ADAPTIVE),
            _ => None,
        }
    }

    /// Whether a record has the address of the event's own instruction.
    pub fn is_exact(self) -> bool {
        self.address != self.pc
    }
}

/// Invariant: `pages` is from `K::alloc_debug_store`, for one page per CPU. No CPU's register names
/// it any more when it is dropped, which must be with interrupts on.
pub struct Store<K: Machine> {
    pages: NonNull<u8>,
    format: Format,
    kernel: PhantomData<fn() -> K>,
}

// SAFETY: the memory is reached only as atomics.
unsafe impl<K: Machine> Send for Store<K> {}
// SAFETY: as for `Send`.
unsafe impl<K: Machine> Sync for Store<K> {}

impl<K: Machine> Store<K> {
    pub fn new(cx: &mut Sleepable, format: Format) -> Result<Self> {
        let pages = K::alloc_debug_store(cx, Self::size()).ok_or(Refusal::NoMemory)?;
        let store = Self { pages, format, kernel: PhantomData };
        let record_bytes = 8 * format.words as u64;
        for page in (0..K::cpu_count()).map(|cpu| store.page(cpu)) {
            let room =
                page.get(RECORDS..).unwrap_or_default().chunks_exact(format.words.max(1)).len();
            let (base, room) = (base(page), room as u64 * record_bytes);
            // Each record interrupts, so that its sample gets the thread and the stack that it came
            // from.
            for (field, value) in [
                (BASE, base),
                (INDEX, base),
                (MAXIMUM, base + room),
                (THRESHOLD, base + record_bytes),
            ] {
                page.get(field).inspect(|field| field.store(value, SeqCst));
            }
            // A counter goes on from the event that it has recorded, which is its first after the
            // wrap.
            page.iter().take(RECORDS).skip(RESET_VALUES).for_each(|reset| reset.store(1, SeqCst));
        }
        Ok(store)
    }

    fn size() -> usize {
        PAGE * K::cpu_count() as usize
    }

    fn page(&self, cpu: u32) -> &[AtomicU64] {
        if cpu >= K::cpu_count() {
            return &[];
        }
        let first = self.pages.as_ptr().wrapping_add(PAGE * cpu as usize);
        // SAFETY: by the invariant, the page is there, aligned and initialised.
        unsafe { core::slice::from_raw_parts(first.cast(), PAGE / 8) }
    }

    /// What this CPU's register must hold.
    pub fn address(&self, cpu: &Pinned) -> u64 {
        self.page(cpu.cpu()).as_ptr().expose_provenance() as u64
    }

    /// The records that this CPU has written, oldest first, each with the set of counters in it.
    fn records(&self, cpu: &Pinned) -> impl Iterator<Item = (&[AtomicU64], &AtomicU64)> {
        let page = self.page(cpu.cpu());
        let words = word(page, INDEX).wrapping_sub(base(page)) as usize / 8;
        let written = page.get(RECORDS..).and_then(|all| all.get(..words)).unwrap_or_default();
        let records = written.chunks_exact(self.format.words.max(1));
        records.filter_map(|record| Some((record, record.get(self.format.counters)?)))
    }

    /// Where the event of `counter` happened. `precise` has all counters that write records.
    pub fn precise_record(
        &self,
        cpu: &Pinned,
        counter: u64,
        precise: u64,
    ) -> Option<PreciseRecord> {
        let format = self.format;
        let relevant = if format.names_its_cause { counter } else { precise };
        let (record, _) =
            self.records(cpu).find(|(_, named)| named.load(SeqCst) & relevant == counter)?;
        let [address, pc, fp, sp] =
            [format.address, format.pc, format.fp, format.sp].map(|at| word(record, at));
        Some(PreciseRecord { address, pc, fp, sp })
    }

    /// Removes `counters` from every record, and empties the store unless a record still belongs to
    /// another counter of `precise`. Every counter of `precise` must be stopped. The records are
    /// wiped, since they hold a program's registers and every process's page tables map them.
    pub fn discard(&self, cpu: &Pinned, counters: u64, precise: u64) {
        let kept = if self.format.names_its_cause { !counters } else { 0 };
        for (_, named) in self.records(cpu).filter(|(_, named)| named.load(SeqCst) & counters != 0)
        {
            named.fetch_and(kept, SeqCst);
        }
        if self.records(cpu).all(|(_, named)| named.load(SeqCst) & precise == 0) {
            let page = self.page(cpu.cpu());
            self.records(cpu)
                .flat_map(|(record, _)| record)
                .for_each(|word| word.store(0, Relaxed));
            page.get(INDEX).inspect(|index| index.store(base(page), SeqCst));
        }
    }
}

fn base(page: &[AtomicU64]) -> u64 {
    page.as_ptr().wrapping_add(RECORDS).expose_provenance() as u64
}

fn word(words: &[AtomicU64], at: usize) -> u64 {
    words.get(at).map_or(0, |word| word.load(SeqCst))
}

impl<K: Machine> Drop for Store<K> {
    fn drop(&mut self) {
        // SAFETY: by the invariant.
        unsafe { K::free_debug_store(self.pages, Self::size()) };
    }
}
