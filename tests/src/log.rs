//! A log in a file, and what it says when it is read back.

use std::collections::BTreeMap;
use std::path::Path;

use libpmc::{CounterId, Log, Pmc};
use pmclog::{Ending, Reader, Record, Summary};
use tempfile::NamedTempFile;

use crate::harness::{eventually, on_stock};

/// This process's log.
pub struct LogFile {
    /// The library's handle.
    pub log: Log,
    file: NamedTempFile,
}

/// What a log holds so far.
#[derive(Debug, Default)]
pub struct Contents {
    /// Its counters.
    pub summary: Summary,
    /// The number of samples of each pid and thread.
    pub samples: BTreeMap<(i32, u32), u64>,
    /// The CPU of each sample.
    pub cpus: Vec<u32>,
    /// The user's records.
    pub words: Vec<u32>,
    /// Each exit record's counter, pid and value.
    pub exits: Vec<(CounterId, i32, u64)>,
    /// Whether it has been closed, and lacks none of its closing records.
    pub is_whole: bool,
}

/// Hands over each record of the log at `path`.
pub fn each_record(path: impl AsRef<Path>, mut take: impl FnMut(Record<'_>)) {
    let mut reader = Reader::new(std::fs::File::open(path).unwrap());
    while let Some((_, _, record)) = reader.next_record().unwrap() {
        take(record);
    }
}

impl LogFile {
    /// Opens it.
    #[must_use]
    pub fn open(pmc: &Pmc) -> Self {
        let file = NamedTempFile::new().unwrap();
        Self { log: pmc.open_log(&file).unwrap(), file }
    }

    /// Reads the records that have reached the file. The last may be under way.
    #[must_use]
    pub fn read(&self) -> Contents {
        let mut reader = Reader::new(self.file.reopen().unwrap());
        let mut contents = Contents::default();
        while let Ok(Some((_, _, record))) = reader.next_record() {
            contents.summary.add(&record);
            match record {
                Record::CallChain { pid, tid, cpu, .. } => {
                    *contents.samples.entry((pid, tid)).or_default() += 1;
                    contents.cpus.push(cpu);
                }
                Record::UserData { value } => contents.words.push(value),
                Record::ProcExit { id, pid, value } => contents.exits.push((id, pid, value)),
                _ => {}
            }
        }
        contents.is_whole =
            matches!(reader.ending(), Some(Ending::Clean | Ending::Stock { closed: true }));
        contents
    }

    /// Closes it, and reads all of it.
    #[must_use]
    pub fn finish(self) -> Contents {
        self.log.close().unwrap();
        eventually("the log is whole", || self.read().is_whole);
        if !on_stock() {
            self.assert_no_stray_byte();
        }
        self.read()
    }

    /// Checks that each byte follows from the records' fields, so that none is left from other memory.
    fn assert_no_stray_byte(&self) {
        let (bytes, mut rewritten) = (std::fs::read(&self.file).unwrap(), Vec::<u8>::new());
        let mut reader = Reader::new(&bytes[..]);
        while let Some((_, timestamp, record)) = reader.next_record().unwrap() {
            record.write(timestamp, &mut |piece: &[u8]| rewritten.extend(piece));
        }
        assert!(bytes == rewritten, "the log holds bytes that no field accounts for");
    }
}
