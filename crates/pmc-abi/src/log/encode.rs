//! Turns a record into bytes.

use zerocopy::IntoBytes;

use super::wire::{HEADER_LEN, Kind, MAGIC, NO_FIGURE, SIGNATURE, Tag, place};
use super::{
    BRANCHES_MAX, BUILD_ID_MAX, CALLCHAIN_DEPTH_MAX, COUNTS_MAX, NAMES_MAX, PART_MAX, PATH_MAX,
    Record, Registers, STACK_MAX,
};
use crate::{CounterId, EVENT_TSC, Flags, NAME_MAX};

/// The size of the field that holds a CPU's model.
const CPUID_SIZE: usize = 64;
/// The size of the field that holds a process's or a thread's name.
const COMMAND_SIZE: usize = 20;

impl Record<'_> {
    /// How many bytes [`write`](Self::write) emits: a multiple of 4 that fits 16 bits.
    #[must_use]
    pub fn len(&self) -> usize {
        self.measured().bytes
    }

    /// Whether nothing is written. That is so only for the unmapping of an empty range, which
    /// says nothing and would abort FreeBSD's reader.
    #[must_use]
    pub const fn is_empty(&self) -> bool {
        matches!(*self, Self::MapOut { start, end, .. } if start >= end)
    }

    /// Gives `out` the record's [`len`](Self::len) bytes, in order and in several pieces.
    pub fn write(&self, tsc: u64, out: &mut impl FnMut(&[u8])) {
        self.measured().write(tsc, out);
    }

    /// Works out its length, for a writer that must know it first.
    #[inline(always)]
    #[must_use]
    pub fn measured(&self) -> Measured<'_> {
        // A dry run cannot disagree with what is written.
        let mut len = HEADER_LEN;
        let kind = self.body(&mut Fields(|piece: &[u8]| len = len.wrapping_add(piece.len())));
        Measured { record: self, kind, bytes: if self.is_empty() { 0 } else { len } }
    }

    /// Emits what follows the header, and returns the type that the header must have. It is inlined so
    /// that the driver, which logs a sample in an interrupt, gets the code for that record alone.
    #[inline(always)]
    fn body(&self, out: &mut Fields<impl FnMut(&[u8])>) -> Kind {
        let (kind, _) = match *self {
            Self::Initialize { version, cpu_type, tsc_frequency, seconds, nanoseconds, cpuid } => {
                out.words([version, cpu_type.0]);
                out.longs([tsc_frequency, seconds as u64, nanoseconds as u64]);
                (Kind::Initialize, out.name(cpuid, CPUID_SIZE))
            }
            Self::CallChain { pid, tid, id, cpu, user, addresses } => {
                out.words([pid as u32, tid, id.0, place(cpu, user)]);
                (Kind::CallChain, out.chain(addresses))
            }
            Self::CloseLog => (Kind::CloseLog, out),
            Self::DropNotify => (Kind::DropNotify, out),
            Self::MapIn { pid, start, path } => {
                (Kind::MapIn, out.words([pid as u32, 0]).longs([start]).path(path))
            }
            Self::MapOut { pid, start, end } => {
                (Kind::MapOut, out.words([pid as u32, 0]).longs([start, end]))
            }
            Self::Allocate { id, event: event @ EVENT_TSC, flags, period }
                if !flags.contains(Flags::EV_PMU) =>
            {
                (Kind::Allocate, out.words([id.0, event, flags.bits(), 0]).longs([period]))
            }
            Self::Allocate { id, event, flags, period } => {
                (Kind::AllocateDyn, out.dynamic(id, event, flags, period).name(b"", NAME_MAX))
            }
            Self::AllocateDyn { id, event, flags, period, name } => {
                (Kind::AllocateDyn, out.dynamic(id, event, flags, period).name(name, NAME_MAX))
            }
            Self::Attach { id, pid, path } => {
                (Kind::Attach, out.words([id.0, pid as u32]).path(path))
            }
            Self::Detach { id, pid } => (Kind::Detach, out.words([id.0, pid as u32])),
            Self::ProcCsw { id, pid, tid, value } => {
                (Kind::ProcCsw, out.longs([value]).words([id.0, pid as u32, tid, 0]))
            }
            Self::ProcExec { id, pid, interpreter_base, load_bias, path } => {
                out.words([pid as u32, id.0]).longs([interpreter_base, load_bias]);
                (Kind::ProcExec, out.path(path))
            }
            Self::ProcExit { id, pid, value } => {
                (Kind::ProcExit, out.words([id.0, pid as u32]).longs([value]))
            }
            Self::ProcFork { parent, child } => {
                (Kind::ProcFork, out.words([parent as u32, child as u32]))
            }
            Self::SysExit { pid } => (Kind::SysExit, out.words([pid as u32, 0])),
            Self::UserData { value } => (Kind::UserData, out.words([value, 0])),
            Self::ThreadCreate { tid, pid, flags, name } => {
                out.words([tid, pid as u32, flags, 0]);
                (Kind::ThreadCreate, out.name(name, COMMAND_SIZE))
            }
            Self::ThreadExit { tid } => (Kind::ThreadExit, out.words([tid, 0])),
            Self::ProcCreate { pid, flags, name } => {
                (Kind::ProcCreate, out.words([pid as u32, flags]).name(name, COMMAND_SIZE))
            }
            Self::Format { version } => (Kind::UserData, out.tag(Tag::Format).words([version])),
            Self::EventName { id, name } => {
                (Kind::UserData, out.tag(Tag::EventName).words([id.0]).path(name))
            }
            Self::MappingDetail { pid, start, length, file_offset, build_id } => {
                let build_id = at_most(build_id, BUILD_ID_MAX);
                out.tag(Tag::MappingDetail).words([pid as u32, build_id.len() as u32]);
                out.longs([start, length, file_offset]);
                (Kind::UserData, out.padded(build_id, build_id.len().wrapping_add(3) & !3))
            }
            Self::Lost { id, cpu, samples } => {
                (Kind::UserData, out.tag(Tag::Lost).words([id.0, cpu]).longs([samples]))
            }
            Self::LostRecords { records } => {
                (Kind::UserData, out.tag(Tag::LostRecords).longs([records]))
            }
            Self::Throttled { id, times } => {
                (Kind::UserData, out.tag(Tag::Throttled).words([id.0, 0]).longs([times]))
            }
            Self::Totals { id, events, samples_taken, samples_lost } => {
                out.tag(Tag::Totals).words([id.0, 0]);
                (Kind::UserData, out.longs([events, samples_taken, samples_lost]))
            }
            Self::End => (Kind::UserData, out.tag(Tag::End)),
            Self::Precise { id, exact } => {
                (Kind::UserData, out.tag(Tag::Precise).words([id.0, exact.into()]))
            }
            Self::Branches { id, branches } => {
                let branches = at_most(branches, BRANCHES_MAX);
                out.tag(Tag::Branches).words([id.0, branches.len() as u32]);
                for branch in branches {
                    out.longs([branch.from, branch.to]).words([branch.flags, branch.cycles]);
                }
                (Kind::UserData, out)
            }
            Self::Counts { id, counts } => {
                let counts = at_most(counts, COUNTS_MAX);
                out.tag(Tag::Counts).words([id.0, counts.len() as u32]);
                for count in counts {
                    out.words([count.id.0, 0]).longs([count.events]);
                }
                (Kind::UserData, out)
            }
            Self::Energy { id, package, microjoules } => {
                let figures = microjoules.map(|figure| figure.unwrap_or(NO_FIGURE));
                (Kind::UserData, out.tag(Tag::Energy).words([id.0, package]).longs(figures))
            }
            Self::Overflows { id, cpu, overflows } => {
                (Kind::UserData, out.tag(Tag::Overflows).words([id.0, cpu]).longs([overflows]))
            }
            Self::Share { id, enabled_ns, running_ns } => (
                Kind::UserData,
                out.tag(Tag::Share).words([id.0, 0]).longs([enabled_ns, running_ns]),
            ),
            Self::Part { id, kind, words } => {
                let words = at_most(words, PART_MAX);
                out.tag(Tag::Part).words([id.0, kind, 0, words.len() as u32]);
                (Kind::UserData, words.iter().fold(out, |out, &word| out.longs([word])))
            }
            Self::UserStack { id, registers: Registers { pc, sp, fp, link }, bytes } => {
                let bytes = at_most(bytes, STACK_MAX.min(bytes.len() & !7));
                out.tag(Tag::UserStack).words([id.0, bytes.len() as u32]).longs([pc, sp, fp, link]);
                (Kind::UserData, out.padded(bytes, bytes.len()))
            }
            Self::Resumed { id, tid } => (Kind::UserData, out.tag(Tag::Resumed).words([id.0, tid])),
            Self::Generated { pid } => {
                (Kind::UserData, out.tag(Tag::Generated).words([pid as u32]))
            }
            Self::Names { is_last, bytes } => {
                let bytes = at_most(bytes, NAMES_MAX);
                out.tag(Tag::Names).words([is_last.into(), bytes.len() as u32]);
                (Kind::UserData, out.padded(bytes, bytes.len().wrapping_add(3) & !3))
            }
            Self::Depth { addresses } => (Kind::UserData, out.tag(Tag::Depth).words([addresses])),
            Self::Gap { id, cause, figure } => {
                (Kind::UserData, out.tag(Tag::Gap).words([id.0, cause.0]).longs([figure]))
            }
        };
        kind
    }
}

/// A record whose length is known.
pub struct Measured<'a> {
    record: &'a Record<'a>,
    kind: Kind,
    bytes: usize,
}

impl Measured<'_> {
    /// The record's [`len`](Record::len).
    #[must_use]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Does what [`Record::write`] does.
    #[inline(always)]
    pub fn write(&self, tsc: u64, out: impl FnMut(&[u8])) {
        if self.bytes != 0 {
            let first = u32::from(MAGIC) << 24 | (self.kind as u32) << 16 | self.bytes as u32;
            self.record.body(Fields(out).words([first, 0]).longs([tsc]));
        }
    }
}

/// Emits little-endian fields, each a multiple of 4 bytes long.
struct Fields<F>(F);

impl<F: FnMut(&[u8])> Fields<F> {
    fn words<const N: usize>(&mut self, words: [u32; N]) -> &mut Self {
        (self.0)(words.map(u32::to_le).as_bytes());
        self
    }

    fn longs<const N: usize>(&mut self, longs: [u64; N]) -> &mut Self {
        (self.0)(longs.map(u64::to_le).as_bytes());
        self
    }

    /// FreeBSD's call-tree report asserts that a chain has an address.
    fn chain(&mut self, addresses: &[u64]) -> &mut Self {
        match at_most(addresses, CALLCHAIN_DEPTH_MAX) {
            [] => (self.0)(&[0; 8]),
            chain if cfg!(target_endian = "little") => (self.0)(chain.as_bytes()),
            chain => chain.iter().for_each(|address| (self.0)(&address.to_le_bytes())),
        }
        self
    }

    /// `bytes` and then zeros, `size` in all. No field has more than 64 bytes of padding.
    fn padded(&mut self, bytes: &[u8], size: usize) -> &mut Self {
        static ZEROS: [u8; 64] = [0; 64];
        (self.0)(bytes);
        (self.0)(at_most(&ZEROS, size.saturating_sub(bytes.len())));
        self
    }

    /// A string in a field of fixed size.
    fn name(&mut self, name: &[u8], size: usize) -> &mut Self {
        self.padded(string(name, size), size)
    }

    /// A string in as many words as it and its NUL need.
    fn path(&mut self, path: &[u8]) -> &mut Self {
        let path = string(path, PATH_MAX);
        self.padded(path, path.len().wrapping_add(4) & !3)
    }

    /// The start of a PMCALLOCATEDYN. The period takes the word that FreeBSD's reader skips.
    fn dynamic(&mut self, id: CounterId, event: u32, flags: Flags, period: u64) -> &mut Self {
        self.words([id.0, event, flags.bits(), u32::try_from(period).unwrap_or(0)])
    }

    /// A whole USERDATA record, and the start of the tail that makes it an addition.
    fn tag(&mut self, tag: Tag) -> &mut Self {
        let signature = u32::from_le_bytes(SIGNATURE);
        self.words([signature, 0, signature, tag as u32])
    }
}

fn at_most<T>(items: &[T], limit: usize) -> &[T] {
    items.get(..limit).unwrap_or(items)
}

/// As much of `text` as a C string of `size` bytes holds.
fn string(text: &[u8], size: usize) -> &[u8] {
    let text = at_most(text, size.saturating_sub(1));
    at_most(text, text.iter().take_while(|&&byte| byte != 0).count())
}
