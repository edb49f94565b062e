//! The names of code that a runtime has generated, from its perf map or its jitdump.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use linux_perf_data::jitdump::{JitDumpReader, JitDumpRecord};

use super::table::SymbolTable;
use crate::Map;

/// The most that is read of a file, and of a name.
const FILE_MAX: u64 = 4 << 30;
const NAME_MAX: usize = 1024;

/// The most names that are shown for an address that has had several.
const RIVALS_MAX: usize = 3;

/// The functions that have been at some addresses.
pub(crate) struct Functions(BTreeMap<u64, Vec<Function>>);

/// A name, and its addresses.
type Function = (Vec<u8>, Range<u64>);

impl Functions {
    pub fn at(addresses: BTreeSet<u64>) -> Self {
        Self(addresses.into_iter().map(|address| (address, Vec::new())).collect())
    }

    fn add(&mut self, start: u64, size: u64, name: &[u8]) {
        let (range, name) = (start..start.saturating_add(size), &name[..name.len().min(NAME_MAX)]);
        for (_, known) in self.0.range_mut(range.clone()).filter(|_| !name.is_empty()) {
            if known.len() <= RIVALS_MAX && !known.iter().any(|(its, _)| its == name) {
                known.push((name.to_vec(), range.clone()));
            }
        }
    }

    /// Takes the lines of a perf map: a start and a size in hexadecimal, and a name.
    pub fn read_map(&mut self, file: impl Read) {
        let hex = |text: &[u8]| {
            u64::from_str_radix(
                str::from_utf8(text).ok()?.to_ascii_lowercase().trim_start_matches("0x"),
                16,
            )
            .ok()
        };
        let word =
            |text: &'_ [u8]| text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
        for line in BufReader::new(file.take(FILE_MAX)).split(b'\n').map_while(Result::ok) {
            let line = line.trim_ascii();
            let (start, rest) = line.split_at(word(line));
            let (size, name) = rest.trim_ascii().split_at(word(rest.trim_ascii()));
            hex(start)
                .zip(hex(size))
                .inspect(|&(start, size)| self.add(start, size, name.trim_ascii()));
        }
    }

    /// Takes the records of a jitdump, up to the first that is damaged.
    pub fn read_dump(&mut self, file: impl Read, length: u64) {
        let Ok(mut reader) = JitDumpReader::new(file.take(FILE_MAX)) else { return };
        let mut names = Map::default();
        // The reader would trust a record's size.
        let is_sound = |size: u32| (16..=length).contains(&size.into());
        while reader
            .next_record_header()
            .is_ok_and(|it| it.is_some_and(|header| is_sound(header.total_size)))
            && let Ok(Some(record)) = reader.next_record()
        {
            let is_wanted = record.record_type.0 <= 1;
            match is_wanted.then(|| record.parse()) {
                Some(Ok(JitDumpRecord::CodeLoad(code))) => {
                    let name = code.function_name.as_slice().into_owned();
                    self.add(code.code_addr, code.code_bytes.len() as u64, &name);
                    names.insert(code.code_index, name);
                }
                Some(Ok(JitDumpRecord::CodeMove(code))) => {
                    names
                        .get(&code.code_index)
                        .inspect(|name| self.add(code.new_code_addr, code.code_size, name));
                }
                _ => {}
            }
        }
    }

    /// A perf map does not say when a function was where, so an address that has had several gets
    /// all their names.
    pub fn into_table(self) -> SymbolTable {
        let mut table = SymbolTable::default();
        for (address, mut known) in self.0 {
            match &known[..] {
                [] => {}
                [(name, range)] => table.add(name, range.clone(), true, true),
                _ => {
                    known
                        .iter_mut()
                        .skip(RIVALS_MAX)
                        .for_each(|(name, _)| *name = b"others".to_vec());
                    let names = Vec::from_iter(known.into_iter().map(|(name, _)| name));
                    table.add(
                        &names.join(&b" or "[..]),
                        address..address.saturating_add(1),
                        true,
                        true,
                    );
                }
            }
        }
        table.sorted()
    }
}

/// The name that the `bytes` of a jitdump or of a perf map give `address`. It serves tests and fuzzing.
#[must_use]
pub fn generated_name(bytes: &[u8], address: u64) -> Option<Vec<u8>> {
    let mut functions = Functions::at([address].into());
    functions.read_dump(bytes, bytes.len() as u64);
    functions.read_map(bytes);
    functions.into_table().find(address).map(|(name, _)| name.to_vec())
}
