//! A log's buffer: a circular buffer of fixed size, which a kernel thread writes out.

use pmc_abi::Errno;
use pmc_abi::log::Record;
use pmc_abi::rules::Refusal;
use zerocopy::IntoBytes;

use crate::engine::quota::Charge;
use crate::engine::stats::{Statistic, Stats};
use crate::support::{Buffer, Shared, SpinLock};
use crate::{IrqOff, Kernel, LogSource, Mapping, Pid, Result, Sleepable, ThreadName, WriteFn};

const SIZE_MIN: usize = 16 << 10;
const SIZE_MAX: usize = 1 << 30;
/// Roughly what the kernel spends on the process that writes a log out.
const WRITER_BYTES: usize = 64 << 10;
/// The most that one write takes, so that room comes back steadily.
const WRITE_MAX: usize = 64 << 10;
/// A log asks for its writer once this part of it is full. Waking that costs as much as several samples.
const WAKE_AT_ONE_IN: usize = 32;
/// How many threads' names are remembered.
const NAMED: usize = 512;
/// The bytes of a stack that are kept while the reader is behind. They have the innermost callers.
const SHORT_COPY: usize = 1024;

/// The bytes of the log's own last three records.
const CLOSING_BYTES: usize = 128;

/// How much of the buffer a record may use.
#[derive(Clone, Copy)]
pub(crate) enum Room {
    /// Three quarters of it. The rest is for the records that give samples their meaning. This many
    /// more bytes must fit after it.
    Sample(usize),
    /// All but the room that is reserved for closing records. It reserves this many more bytes.
    AndKeep(usize),
    /// All of it. This is for the closing records, whose room was reserved.
    Kept,
}

#[derive(Default)]
struct State {
    /// How many bytes have ever been appended, and written out.
    head: usize,
    tail: usize,
    kept: usize,
    lost_records: u64,
    has_kernel_mappings: bool,
    is_closed: bool,
    error: Option<Errno>,
}

/// Invariant: the circle's `size` is a power of two, and `bytes` has spare room after it for any
/// record that fits. The bytes from `tail` to `head` are initialised and belong to the writing
/// thread, and the others to the holder of the lock.
pub(crate) struct Log<K: Kernel> {
    size: usize,
    bytes: Buffer<K, u8>,
    /// By thread id, a digest of the name that was last logged. These too are the lock holder's.
    named: Buffer<K, u64>,
    /// Whether its owner is in a jail.
    is_jailed: bool,
    state: SpinLock<K, State>,
    stats: Shared<K, Stats<K>>,
    _charge: Charge<K>,
}

/// A log that is open and locked.
pub(crate) struct Appender<'a, K: Kernel> {
    log: &'a Log<K>,
    state: &'a mut State,
    irq: &'a IrqOff,
}

impl<K: Kernel> Log<K> {
    /// A log that `charge` has agreed to pay for, given its bytes.
    pub fn new(
        cx: &mut Sleepable,
        stats: Shared<K, Stats<K>>,
        charge: impl FnOnce(&mut Sleepable, usize) -> Result<Charge<K>>,
    ) -> Result<Self> {
        let size = K::sizes().log.clamp(SIZE_MIN, SIZE_MAX).next_power_of_two();
        let with_spare = size + size.min(u16::MAX.into());
        let _charge = charge(cx, with_spare + NAMED * size_of::<u64>() + WRITER_BYTES)?;
        let bytes = Buffer::new(cx, with_spare)?;
        let state = State { kept: CLOSING_BYTES, ..State::default() };
        let (named, is_jailed) = (Buffer::zeroed(cx, NAMED)?, K::caller_is_jailed(cx));
        Ok(Self { size, bytes, named, is_jailed, state: SpinLock::new(state), stats, _charge })
    }

    /// Runs `work`, unless the log has been closed.
    pub fn with<R>(&self, irq: &IrqOff, work: impl FnOnce(&mut Appender<'_, K>) -> R) -> Option<R> {
        let mut state = self.state.lock(irq);
        (!state.is_closed).then(|| work(&mut Appender { log: self, state: &mut state, irq }))
    }

    /// Reports a write that has failed.
    pub fn check(&self, cx: &mut Sleepable) -> Result<()> {
        self.state
            .with(cx, |state| state.error)
            .map_or(Ok(()), |errno| Err(Refusal::LogFile(errno)))
    }

    /// The bytes from `position` on, as far as they are in one piece.
    fn piece(&self, position: usize, len: usize) -> *mut [u8] {
        let start = position & (self.size - 1);
        self.bytes.part(start, len.min(self.size - start))
    }
}

impl<K: Kernel> Appender<'_, K> {
    /// Appends a record, and returns whether there was room.
    pub fn append(&mut self, record: &Record<'_>, room: Room) -> bool {
        self.append_at(K::timestamp(self.irq), record, room)
    }

    #[inline(never)]
    fn append_at(&mut self, timestamp: u64, record: &Record<'_>, room: Room) -> bool {
        self.append_inline(timestamp, record, room)
    }

    /// A caller whose record is of a known kind gets the code for that kind alone.
    #[inline(always)]
    pub fn append_inline(&mut self, timestamp: u64, record: &Record<'_>, room: Room) -> bool {
        let (log, state, record) = (self.log, &mut *self.state, record.measured());
        let (more_kept, unusable) = match room {
            Room::Sample(more) => (0, state.kept + more + log.size / 4),
            Room::AndKeep(more) => (more, state.kept + more),
            Room::Kept => (0, 0),
        };
        log.stats.count(self.irq, Statistic::BufferRequests);
        let used = state.head.wrapping_sub(state.tail) + record.bytes();
        if used >= log.size / WAKE_AT_ONE_IN && state.error.is_none() {
            K::log_wake_soon(self.irq, log);
        }
        if state.error.is_some() || used + unusable > log.size {
            log.stats.count(self.irq, Statistic::BufferRequestsFailed);
            return false;
        }
        state.kept += more_kept;
        let (mut to, start) = (log.piece(state.head, 0).cast::<u8>(), log.piece(0, 0).cast::<u8>());
        // SAFETY: there is room for the whole record, so by the invariant its place is ours. What goes
        // past the end of the circle is in the spare room, and is then moved to the start.
        unsafe {
            record.write(timestamp, |bytes| {
                to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                to = to.add(bytes.len());
            });
            if let excess @ 1.. = to.offset_from_unsigned(start).saturating_sub(log.size) {
                start.copy_from_nonoverlapping(start.add(log.size), excess);
            }
        }
        state.head = state.head.wrapping_add(record.bytes());
        true
    }

    /// Appends a sample and what follows it, or nothing. The copy of a stack is cut down once the buffer
    /// is half full, and left empty a little later, so that copies do not crowd out the samples.
    #[inline(never)]
    pub fn append_with_payload(
        &mut self,
        timestamp: u64,
        sample: &Record<'_>,
        payload: &[Option<Record<'_>>],
    ) -> bool {
        let used = self.state.head.wrapping_sub(self.state.tail);
        let room = match used < self.log.size / 16 * 11 {
            true => (self.log.size / 2).saturating_sub(used).max(SHORT_COPY) & !7,
            false => 0,
        };
        let mut payload = payload.iter().flatten().map(|record| match *record {
            Record::UserStack { id, registers, bytes } => {
                Record::UserStack { id, registers, bytes: bytes.get(..room).unwrap_or(bytes) }
            }
            other => other,
        });
        self.append_at(timestamp, sample, Room::Sample(payload.clone().map(|it| it.len()).sum()))
            && payload.all(|record| self.append_at(timestamp, &record, Room::Kept))
    }

    /// Logs a thread's name, unless that was done lately.
    #[inline]
    pub fn name_thread(&mut self, (pid, tid, name): (Pid, u32, &ThreadName)) {
        let mix =
            |sum: u64, word: &u64| (sum ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29);
        let digest = name.iter().fold((pid as u64) << 32 | u64::from(tid), mix);
        // SAFETY: by the invariant the digests are the lock holder's, and they were zeroed.
        let Some(known) =
            (unsafe { &mut *self.log.named.part(tid as usize % NAMED, 1) }).first_mut()
        else {
            return;
        };
        if *known != digest
            && self.append(
                &Record::ThreadCreate { tid, pid, flags: 0, name: name.as_bytes() },
                Room::Sample(0),
            )
        {
            *known = digest;
        }
    }

    /// A mapped file's path, as the log's owner can open it.
    pub fn path_of<'a>(&self, mapping: &Mapping<'a>) -> &'a [u8] {
        if self.log.is_jailed { mapping.path } else { mapping.host_path }
    }

    /// Appends a record that is not a sample, or counts it as lost.
    pub fn record(&mut self, record: &Record<'_>) {
        if !(self.report_lost_records(Room::AndKeep(0)) && self.append(record, Room::AndKeep(0))) {
            self.count_lost_record();
        }
    }

    pub fn count_lost_record(&mut self) {
        self.state.lost_records += 1;
    }

    fn report_lost_records(&mut self, room: Room) -> bool {
        let records = self.state.lost_records;
        if records > 0 && self.append(&Record::LostRecords { records }, room) {
            self.state.lost_records = 0;
        }
        self.state.lost_records == 0
    }

    /// Whether the caller is the first to want the kernel's mappings here, and so must log them.
    pub fn first_needs_kernel(&mut self) -> bool {
        !core::mem::replace(&mut self.state.has_kernel_mappings, true)
    }

    pub fn has_kernel_mappings(&self) -> bool {
        self.state.has_kernel_mappings
    }

    /// Frees room that was kept for the end.
    pub fn give_back(&mut self, bytes: usize) {
        self.state.kept = self.state.kept.saturating_sub(bytes);
    }

    pub fn close(&mut self) {
        self.report_lost_records(Room::Kept);
        self.append(&Record::End, Room::Kept);
        self.append(&Record::CloseLog, Room::Kept);
        self.state.is_closed = true;
    }
}

impl<K: Kernel> LogSource for Log<K> {
    fn size(&self) -> usize {
        self.size
    }

    fn write_out(&self, cx: &mut Sleepable, write: WriteFn<'_>) -> bool {
        // What arrives meanwhile waits for the next call, so that this one ends.
        let Some((mut tail, head)) =
            self.state.with(cx, |state| state.error.is_none().then_some((state.tail, state.head)))
        else {
            return true;
        };
        while tail != head {
            // SAFETY: by the invariant, these bytes are initialised, and ours until `tail` moves.
            let piece = unsafe { &*self.piece(tail, head.wrapping_sub(tail).min(WRITE_MAX)) };
            match write(piece) {
                // A descriptor that does not block has no room now.
                Ok(0) => break,
                Ok(written) => tail = tail.wrapping_add(written.min(piece.len())),
                Err(errno) => {
                    return self.state.with(cx, |state| state.error.replace(errno).is_some());
                }
            }
            self.state.with(cx, |state| state.tail = tail);
        }
        true
    }
}
