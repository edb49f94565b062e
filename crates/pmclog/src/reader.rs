//! Splits a stream into records, and tells how it ended.

use std::io::{BufRead, BufReader, Read};

use pmc_abi::log::wire::{HEADER_LEN, Kind, MAGIC};
use pmc_abi::log::{FORMAT_VERSION, Record};

use crate::decode::{Layout, Lists, decode};
use crate::{Error, Problem};

/// What FreeBSD's `pmc record` begins a log with: the number 0x504D434C.
const RECORD_MAGIC: [u8; 4] = *b"LCMP";
/// Its number for 32-bit Arm. Its only other machine that we cannot read is big-endian, and so has
/// other magic bytes.
const ARCH_ARM32: u16 = 5;
/// The length of its header, and of the header of each section after that.
const SECTION_HEADER_LEN: usize = 8;

/// How a log ended, where it ended between two records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// A log of ours that is whole.
    Clean,
    /// A log of ours without its [`Record::End`]: its writer was killed, or its end is missing.
    Unfinished,
    /// A log without our additions, which does not say whether samples were lost.
    Stock {
        /// Whether it has its [`Record::CloseLog`].
        closed: bool,
    },
}

/// Reads a log one record at a time, in memory that does not grow with the log.
///
/// It buffers its input, which must be a blocking one. It stops after a [`Record::CloseLog`], as
/// FreeBSD's reader does, and so does not wait for a pipe's writer to go away. It skips the
/// description of the machine that `pmc record` puts before the records.
///
/// ```
/// use pmclog::{Ending, Reader, Record};
///
/// let mut reader = Reader::new(std::fs::File::open("tests/data/version-1.pmclog")?);
/// let mut sampled = Vec::new();
/// while let Some((_offset, _time, record)) = reader.next_record()? {
///     if let Record::CallChain { user: true, addresses, .. } = record {
///         sampled.push(addresses[0]);
///     }
/// }
/// assert_eq!(sampled, [0x8_0010_c990]);
/// assert_eq!(reader.ending(), Some(Ending::Clean));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Reader<R> {
    input: BufReader<R>,
    /// Where the next record begins.
    offset: u64,
    /// Where the current record begins, and its time stamp.
    current: (u64, u64),
    /// The current record, after its header.
    body: Vec<u8>,
    lists: Lists,
    /// What the ending would be if the log stopped here.
    ending: Ending,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Reading,
    Ended,
    Failed,
}

impl<R: Read> Reader<R> {
    /// A reader of the log that `input` is at the start of.
    pub fn new(input: R) -> Self {
        Self {
            input: BufReader::with_capacity(1 << 16, input),
            offset: 0,
            current: (0, 0),
            body: Vec::new(),
            lists: Lists::default(),
            ending: Ending::Stock { closed: false },
            state: State::Reading,
        }
    }

    /// The next record with its offset in the log and its time stamp, or `None` at the end.
    /// Records of a type or tag that this release does not know are skipped. A call chain of several
    /// parts gives a [`Record::CallChain`] and then each [`Record::Part`], all at one offset.
    ///
    /// # Errors
    ///
    /// The input failed, or is damaged, cut short or of another version. `None` follows.
    pub fn next_record(&mut self) -> Result<Option<(u64, u64, Record<'_>)>, Error> {
        if self.state != State::Reading {
            return Ok(None);
        }
        if self.lists.has_part() {
            let (offset, tsc) = self.current;
            return Ok(self.lists.next_part().map(|part| (offset, tsc, part)));
        }
        self.state = State::Failed;
        let Some((offset, tsc, layout)) =
            self.next_known().map_err(|problem| Error { offset: self.offset, problem })?
        else {
            self.state = State::Ended;
            return Ok(None);
        };
        self.current = (offset, tsc);
        let record = decode(layout, &self.body, &mut self.lists)
            .map_err(|problem| Error { offset, problem })?;
        self.ending = match (self.ending, record) {
            (_, Record::Format { version }) if version > FORMAT_VERSION => {
                return Err(Error { offset, problem: Problem::Format(version) });
            }
            (_, Record::End) => Ending::Clean,
            (Ending::Stock { .. }, Record::CloseLog) => Ending::Stock { closed: true },
            (ending, Record::CloseLog) => ending,
            (_, Record::Format { .. }) | (Ending::Clean, _) => Ending::Unfinished,
            (ending, _) => ending,
        };
        self.state = if matches!(record, Record::CloseLog) { State::Ended } else { State::Reading };
        Ok(Some((offset, tsc, record)))
    }

    /// Whether it has used all that it has read, so that the next record may be a wait.
    pub fn is_drained(&self) -> bool {
        self.input.buffer().is_empty()
    }

    /// How many bytes of the log it has taken as whole records.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// How the log ended. It is `None` before the end, and after an error.
    pub fn ending(&self) -> Option<Ending> {
        (self.state == State::Ended).then_some(self.ending)
    }

    /// Loads the next record that can be decoded, and returns its offset, time stamp and layout.
    fn next_known(&mut self) -> Result<Option<(u64, u64, Layout)>, Problem> {
        loop {
            let Some((kind, tsc)) = self.load()? else { return Ok(None) };
            let offset = self.offset;
            self.offset += (HEADER_LEN + self.body.len()) as u64;
            if let Some(layout) = Layout::of(kind, &self.body) {
                return Ok(Some((offset, tsc, layout)));
            }
        }
    }

    /// Loads one record's body, and returns its type and time stamp.
    fn load(&mut self) -> Result<Option<(u8, u64)>, Problem> {
        let first = self.offset == 0;
        self.fill(HEADER_LEN)?;
        if first && self.body.starts_with(&RECORD_MAGIC) {
            self.skip_sections()?;
            self.fill(HEADER_LEN)?;
        }
        let (kind, len) = match self.body[..] {
            [] if self.offset == 0 => return Err(Problem::Empty),
            [] if first => return Err(Problem::Cut),
            [] => return Ok(None),
            [_, _, kind, magic, ..]
                if first && (kind, magic) != (Kind::Initialize as u8, MAGIC) =>
            {
                return Err(Problem::NotALog);
            }
            [low, high, kind, MAGIC, ..] => (kind, usize::from(u16::from_le_bytes([low, high]))),
            [_, _, _, _, ..] => return Err(Problem::Damaged("a record lacks the magic number")),
            _ => return Err(Problem::Cut),
        };
        if len < HEADER_LEN || len % 4 != 0 {
            return Err(Problem::Damaged("a record has an impossible length"));
        }
        let tsc = self.body.get(8..).and_then(<[u8]>::first_chunk).ok_or(Problem::Cut)?;
        let tsc = u64::from_le_bytes(*tsc);
        self.fill(len - HEADER_LEN)?;
        if self.body.len() < len - HEADER_LEN {
            return Err(Problem::Cut);
        }
        Ok(Some((kind, tsc)))
    }

    /// Passes over what `pmc record` writes before the records: a header, then sections that each
    /// have a type and a length, up to one of type 0. `body` has the first 16 bytes.
    fn skip_sections(&mut self) -> Result<(), Problem> {
        let &[.., v0, v1, a0, a1] = self.body.first_chunk::<8>().ok_or(Problem::Cut)?;
        match [[v0, v1], [a0, a1]].map(u16::from_le_bytes) {
            [0, ARCH_ARM32] => return Err(Problem::Narrow),
            [0, _] => {}
            [version, _] => return Err(Problem::HeaderVersion(version)),
        }
        self.body.drain(..SECTION_HEADER_LEN);
        self.offset = SECTION_HEADER_LEN as u64;
        loop {
            let [kind, _, low, high, _, _, _, _] = self.body[..] else { return Err(Problem::Cut) };
            let len = if kind == 0 { 0 } else { usize::from(u16::from_le_bytes([low, high])) };
            self.fill(len)?;
            if self.body.len() < len {
                return Err(Problem::Cut);
            }
            self.offset += (SECTION_HEADER_LEN + len) as u64;
            if kind == 0 {
                return Ok(());
            }
            self.fill(SECTION_HEADER_LEN)?;
        }
    }

    /// Replaces `body` with the next `len` bytes, or with as many as are left.
    fn fill(&mut self, len: usize) -> Result<(), Problem> {
        self.body.clear();
        if let Some(buffered) = self.input.buffer().get(..len) {
            self.body.extend_from_slice(buffered);
            self.input.consume(len);
            return Ok(());
        }
        let mut next = self.input.by_ref().take(len as u64);
        next.read_to_end(&mut self.body).map(drop).map_err(Problem::Io)
    }
}
