//! Turns a record's bytes into a [`Record`].
//!
//! A structure's fields are evaluated as they are written, so each is written in its log order.

use std::collections::VecDeque;
use std::ops::Range;

use pmc_abi::log::wire::{Kind, NO_FIGURE, SIGNATURE, Tag, cpu_of};
use pmc_abi::log::{Branch, CALLCHAIN_DEPTH_MAX, Cause, Count, Record, Registers};
use pmc_abi::{CounterId, CpuType, Flags, VERSION};

use crate::Problem;

const SHORT: Problem = Problem::Damaged("a record is too short for its type");
/// The bytes between an addition's header and its fields: USERDATA, the signature and the tag.
const ADDITION_PREFIX: usize = 16;

/// In a call chain's flags: it begins with other data, such as the registers of AMD's IBS.
const MULTIPART: u32 = 0x2;
/// The types of part that mean "none" and "the addresses". Either ends a chain's other parts.
const LAST_PARTS: [u8; 2] = [0, 1];

/// Which layout a record has.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Layout {
    Stock(Kind),
    Addition(Tag),
}

impl Layout {
    /// The layout of a record of type `kind`, unless its type or its tag is unknown.
    pub(crate) fn of(kind: u8, body: &[u8]) -> Option<Self> {
        let kind = Kind::from_raw(kind)?;
        let tail = body.get(8..).and_then(|tail| tail.strip_prefix(&SIGNATURE));
        match tail.and_then(<[u8]>::first_chunk) {
            Some(&tag) if kind == Kind::UserData => {
                Tag::from_raw(u32::from_le_bytes(tag)).map(Self::Addition)
            }
            _ => Some(Self::Stock(kind)),
        }
    }
}

/// Where a record's list is copied to, since in the log its items are not aligned.
#[derive(Debug, Default)]
pub struct Lists {
    addresses: Vec<u64>,
    branches: Vec<Branch>,
    counts: Vec<Count>,
    /// The latest call chain's other parts: each one's counter, type and place in `addresses`.
    parts: VecDeque<(CounterId, u8, Range<usize>)>,
}

impl Lists {
    pub(crate) fn has_part(&self) -> bool {
        !self.parts.is_empty()
    }

    /// Takes the next of the latest call chain's other parts.
    pub(crate) fn next_part(&mut self) -> Option<Record<'_>> {
        let (id, kind, place) = self.parts.pop_front()?;
        Some(Record::Part { id, kind: kind.into(), words: &self.addresses[place] })
    }

    /// Finds the parts of a call chain that has several, and returns where its addresses begin.
    /// Its first word holds four pairs of bytes: a part's type, and its length in words.
    fn split_parts(&mut self, id: CounterId) -> Result<usize, Problem> {
        const OVERRUN: Problem = Problem::Damaged("a call chain is too short for its parts");
        let (header, mut end) = (self.addresses.first().ok_or(OVERRUN)?.to_le_bytes(), 1);
        let pairs = header.as_chunks().0.iter();
        for &[kind, len] in pairs.take_while(|[kind, _]| !LAST_PARTS.contains(kind)) {
            self.parts.push_back((id, kind, end..end + usize::from(len)));
            end += usize::from(len);
        }
        if end > self.addresses.len() { Err(OVERRUN) } else { Ok(end) }
    }
}

/// Decodes what follows a header. Bytes after the last known field are ignored.
pub(crate) fn decode<'a>(
    layout: Layout,
    body: &'a [u8],
    lists: &'a mut Lists,
) -> Result<Record<'a>, Problem> {
    match layout {
        Layout::Stock(kind) => stock(kind, &mut Fields(body), lists),
        Layout::Addition(tag) => addition(tag, Fields(body).skip(ADDITION_PREFIX)?, lists),
    }
}

/// Decodes what follows the header of a record of type `kind`, unless that or its tag is unknown.
/// It serves the C library, which splits the stream itself and is not a stable API.
pub fn decode_body<'a>(
    kind: u8,
    body: &'a [u8],
    lists: &'a mut Lists,
) -> Result<Option<Record<'a>>, Problem> {
    Layout::of(kind, body).map(|layout| decode(layout, body, lists)).transpose()
}

fn stock<'a>(kind: Kind, f: &mut Fields<'a>, lists: &'a mut Lists) -> Result<Record<'a>, Problem> {
    Ok(match kind {
        Kind::Initialize => Record::Initialize {
            version: match f.word()? {
                version if version >> 24 == VERSION >> 24 => version,
                other => return Err(Problem::Version(other >> 24)),
            },
            cpu_type: CpuType(f.word()?),
            tsc_frequency: f.long()?,
            seconds: f.long()?.cast_signed(),
            nanoseconds: f.long()?.cast_signed(),
            cpuid: f.name(),
        },
        Kind::CallChain => {
            let (pid, tid, id, place) = (f.pid()?, f.word()?, f.id()?, f.word()?);
            let (chain, []) = f.0.as_chunks() else {
                return Err(Problem::Damaged("a call chain's addresses are not 64 bits wide"));
            };
            if chain.len() > CALLCHAIN_DEPTH_MAX {
                return Err(Problem::Damaged("a call chain has more than 512 addresses"));
            }
            lists.addresses.clear();
            lists.addresses.extend(chain.iter().copied().map(u64::from_le_bytes));
            lists.parts.clear();
            let first = if place & MULTIPART == 0 { 0 } else { lists.split_parts(id)? };
            let addresses = &lists.addresses[first..];
            Record::CallChain { pid, tid, id, cpu: cpu_of(place), user: place & 1 != 0, addresses }
        }
        Kind::CloseLog => Record::CloseLog,
        Kind::DropNotify => Record::DropNotify,
        Kind::MapIn => Record::MapIn { pid: f.pid()?, start: f.skip(4)?.long()?, path: f.path()? },
        Kind::MapOut => Record::MapOut { pid: f.pid()?, start: f.skip(4)?.long()?, end: f.long()? },
        Kind::Allocate => Record::Allocate {
            id: f.id()?,
            event: f.word()?,
            flags: f.flags()?,
            period: f.skip(4)?.long()?,
        },
        Kind::AllocateDyn => {
            let (id, event, flags) = (f.id()?, f.word()?, f.flags()?);
            let period = match f.word()? {
                0 if begins_with_period(f.0) => f.long()?,
                period => period.into(),
            };
            Record::AllocateDyn { id, event, flags, period, name: f.name() }
        }
        Kind::Attach => Record::Attach { id: f.id()?, pid: f.pid()?, path: f.path()? },
        Kind::Detach => Record::Detach { id: f.id()?, pid: f.pid()? },
        Kind::ProcCsw => {
            Record::ProcCsw { value: f.long()?, id: f.id()?, pid: f.pid()?, tid: f.word()? }
        }
        Kind::ProcExec => Record::ProcExec {
            pid: f.pid()?,
            id: f.id()?,
            interpreter_base: f.long()?,
            load_bias: f.long()?,
            path: f.path()?,
        },
        Kind::ProcExit => Record::ProcExit { id: f.id()?, pid: f.pid()?, value: f.long()? },
        Kind::ProcFork => Record::ProcFork { parent: f.pid()?, child: f.pid()? },
        Kind::SysExit => Record::SysExit { pid: f.pid()? },
        Kind::UserData => Record::UserData { value: f.word()? },
        Kind::ThreadCreate => Record::ThreadCreate {
            tid: f.word()?,
            pid: f.pid()?,
            flags: f.word()?,
            name: f.skip(4)?.name(),
        },
        Kind::ThreadExit => Record::ThreadExit { tid: f.word()? },
        Kind::ProcCreate => Record::ProcCreate { pid: f.pid()?, flags: f.word()?, name: f.name() },
    })
}

fn addition<'a>(tag: Tag, f: &mut Fields<'a>, lists: &'a mut Lists) -> Result<Record<'a>, Problem> {
    Ok(match tag {
        Tag::Format => Record::Format { version: f.word()? },
        Tag::EventName => Record::EventName { id: f.id()?, name: f.path()? },
        Tag::MappingDetail => {
            let (pid, id_len) = (f.pid()?, f.word()? as usize);
            Record::MappingDetail {
                pid,
                start: f.long()?,
                length: f.long()?,
                file_offset: f.long()?,
                build_id: f.0.get(..id_len).ok_or(SHORT)?,
            }
        }
        Tag::Lost => Record::Lost { id: f.id()?, cpu: f.word()?, samples: f.long()? },
        Tag::LostRecords => Record::LostRecords { records: f.long()? },
        Tag::Throttled => Record::Throttled { id: f.id()?, times: f.skip(4)?.long()? },
        Tag::Totals => Record::Totals {
            id: f.id()?,
            events: f.skip(4)?.long()?,
            samples_taken: f.long()?,
            samples_lost: f.long()?,
        },
        Tag::End => Record::End,
        Tag::Precise => Record::Precise { id: f.id()?, exact: f.word()? != 0 },
        Tag::Branches => Record::Branches {
            id: f.id()?,
            branches: f.list(&mut lists.branches, |f| {
                Ok(Branch { from: f.long()?, to: f.long()?, flags: f.word()?, cycles: f.word()? })
            })?,
        },
        Tag::Counts => Record::Counts {
            id: f.id()?,
            counts: f.list(&mut lists.counts, |f| Ok(Count::new(f.id()?, f.skip(4)?.long()?)))?,
        },
        Tag::Energy => Record::Energy {
            id: f.id()?,
            package: f.word()?,
            microjoules: [f.long()?, f.long()?, f.long()?]
                .map(|it| (it != NO_FIGURE).then_some(it)),
        },
        Tag::Overflows => Record::Overflows { id: f.id()?, cpu: f.word()?, overflows: f.long()? },
        Tag::UserStack => {
            let (id, len) = (f.id()?, f.word()? as usize);
            let registers =
                Registers { pc: f.long()?, sp: f.long()?, fp: f.long()?, link: f.long()? };
            Record::UserStack { id, registers, bytes: f.0.get(..len).ok_or(SHORT)? }
        }
        Tag::Resumed => Record::Resumed { id: f.id()?, tid: f.word()? },
        Tag::Generated => Record::Generated { pid: f.pid()? },
        Tag::Names => {
            let (is_last, len) = (f.word()? != 0, f.word()? as usize);
            Record::Names { is_last, bytes: f.0.get(..len).ok_or(SHORT)? }
        }
        Tag::Depth => Record::Depth { addresses: f.word()? },
        Tag::Gap => Record::Gap { id: f.id()?, cause: Cause(f.word()?), figure: f.long()? },
        Tag::Share => {
            Record::Share { id: f.id()?, enabled_ns: f.skip(4)?.long()?, running_ns: f.long()? }
        }
        Tag::Part => Record::Part {
            id: f.id()?,
            kind: f.word()?,
            words: f.skip(4)?.list(&mut lists.addresses, Fields::long)?,
        },
    })
}

/// Whether a PMCALLOCATEDYN's name field begins with the period that FreeBSD's kernel puts there.
///
/// A period's top byte is zero. So is the eighth byte of a short name, but such a name is text,
/// with nothing but zeros after it.
fn begins_with_period(field: &[u8]) -> bool {
    let name = Fields(field).name();
    let is_text = str::from_utf8(name).is_ok_and(|name| !name.contains(char::is_control));
    field.get(7) == Some(&0) && !(is_text && field[name.len()..].iter().all(|&byte| byte == 0))
}

/// The little-endian fields that are still to be read.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Problem> {
        let (&bytes, rest) = self.0.split_first_chunk().ok_or(SHORT)?;
        self.0 = rest;
        Ok(bytes)
    }

    fn skip(&mut self, len: usize) -> Result<&mut Self, Problem> {
        self.0 = self.0.get(len..).ok_or(SHORT)?;
        Ok(self)
    }

    fn word(&mut self) -> Result<u32, Problem> {
        self.take().map(u32::from_le_bytes)
    }

    fn long(&mut self) -> Result<u64, Problem> {
        self.take().map(u64::from_le_bytes)
    }

    fn pid(&mut self) -> Result<i32, Problem> {
        self.take().map(i32::from_le_bytes)
    }

    fn id(&mut self) -> Result<CounterId, Problem> {
        self.word().map(CounterId)
    }

    fn flags(&mut self) -> Result<Flags, Problem> {
        self.word().map(Flags::from_bits_retain)
    }

    /// A number of items, and then the items.
    fn list<'b, T>(
        &mut self,
        items: &'b mut Vec<T>,
        item: impl Fn(&mut Self) -> Result<T, Problem>,
    ) -> Result<&'b [T], Problem> {
        items.clear();
        for _ in 0..self.word()? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// The remaining bytes, up to a NUL if there is one: a name may fill its field.
    fn name(&self) -> &'a [u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// The remaining bytes, up to the NUL that must end them.
    fn path(&self) -> Result<&'a [u8], Problem> {
        Some(self.name())
            .filter(|path| path.len() < self.0.len())
            .ok_or(Problem::Damaged("a path or a name has no end"))
    }
}
