//! The names that a log carries, so that it needs no file. `docs/log-format.md` has their format.

use std::sync::Arc;

use prost::Message;

use crate::Map;
use crate::messages::messages;

messages! {
    /// All that reports need of one file.
    Names {
        1 path: Vec<u8> = [bytes],
        2 build_id: Vec<u8> = [bytes],
        /// Whether it lacks nothing, and so is used even if the file is there.
        3 is_complete: bool = [bool],
        4 is_stripped: bool = [bool],
        5 layout: Option<Layout> = [message, optional],
        6 symbols: Vec<Symbol> = [message, repeated],
        7 details: Vec<Detail> = [message, repeated],
        /// A line names one of these by its number from 1, or none by 0.
        8 strings: Vec<Vec<u8>> = [bytes, repeated],
        /// In stock's logs, the programs whose dynamic linker it is.
        9 linker_of: Vec<Vec<u8>> = [bytes, repeated],
        10 problem: Option<Vec<u8>> = [bytes, optional]
    }
    /// Where a file's code is.
    Layout {
        /// The executable segments. With LLD, each has its own distance between address and offset.
        1 segments: Vec<Segment> = [message, repeated],
        /// The addresses from the first instruction to the last.
        2 start: u64 = [uint64],
        3 end: u64 = [uint64],
        4 is_fixed: bool = [bool]
    }
    Segment { 1 address: u64 = [uint64], 2 offset: u64 = [uint64], 3 size: u64 = [uint64] }
    /// A function. Its name is empty if only an unwind table tells of it.
    Symbol { 1 start: u64 = [uint64], 2 end: u64 = [uint64], 3 name: Vec<u8> = [bytes] }
    Detail {
        1 address: u64 = [uint64],
        2 lines: Vec<Line> = [message, repeated],
        3 lacks_inlined: bool = [bool],
        4 has_frame: Option<bool> = [bool, optional]
    }
    Line { 1 inlined: u32 = [uint32], 2 source: u32 = [uint32], 3 number: u32 = [uint32] }
}

/// A log's names, by path and build ID.
#[derive(Clone, Debug, Default)]
pub(crate) struct Packed {
    pub files: Map<(Vec<u8>, Vec<u8>), Arc<Names>>,
    /// How many could not be read.
    pub damaged: u64,
}

impl Packed {
    pub fn add(&mut self, bytes: &[u8]) {
        let is_sound = |names: &Names| names.layout.as_ref().is_none_or(|it| it.start <= it.end);
        match Names::decode(bytes).ok().filter(is_sound) {
            Some(mut names) => {
                names.details.sort_by_key(|detail| detail.address);
                self.files.insert((names.path.clone(), names.build_id.clone()), names.into());
            }
            None => self.damaged += 1,
        }
    }

    /// The path of a program's dynamic linker.
    pub fn linker_of(&self, program: &[u8]) -> Option<Vec<u8>> {
        self.files
            .values()
            .find(|names| names.linker_of.iter().any(|it| it == program))
            .map(|it| it.path.clone())
    }
}
