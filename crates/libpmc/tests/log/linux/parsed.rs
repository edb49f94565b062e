//! Reads a log back, and checks what must hold in every one.

use std::collections::HashMap;
use std::io::{Read, Seek};
use std::process::Command;

use libpmc::{Counter, CounterId, Pmc};
use pmclog::{Ending, Reader, Record, Summary};

pub struct Sample {
    pub pid: i32,
    pub user: bool,
    pub addresses: Vec<u64>,
    /// Whether a mapping before it holds its first address.
    pub is_mapped: bool,
}

#[derive(Default)]
pub struct Parsed {
    pub summary: Summary,
    pub samples: Vec<Sample>,
    /// Each mapping's process, start, and whether it has a build ID.
    pub mappings: Vec<(i32, u64, bool)>,
    pub execs: Vec<(i32, String)>,
    pub attached: Vec<i32>,
    pub forks: Vec<i32>,
    pub ended: Vec<i32>,
    pub exits: Vec<(i32, u64)>,
    pub slices: Vec<u64>,
    pub words: Vec<u32>,
}

impl Parsed {
    pub fn read(input: impl Read) -> Self {
        let (mut log, mut reader) = (Self::default(), Reader::new(input));
        let mut spaces: HashMap<i32, Vec<std::ops::Range<u64>>> = HashMap::new();
        let mut lost: HashMap<u32, u64> = HashMap::new();
        while let Some((_, _, record)) = reader.next_record().unwrap() {
            match record {
                Record::CallChain { pid, id, user, addresses, .. } => {
                    assert!(log.summary.counter(id).is_some(), "a sample before its allocation");
                    let mut space = spaces.get(&if user { pid } else { -1 }).into_iter().flatten();
                    let is_mapped = space.any(|range| range.contains(&addresses[0]));
                    log.samples.push(Sample { pid, user, addresses: addresses.into(), is_mapped });
                }
                Record::MappingDetail { pid, start, length, build_id, .. } => {
                    spaces.entry(pid).or_default().push(start..start.saturating_add(length));
                    log.mappings.push((pid, start, !build_id.is_empty()));
                }
                Record::ProcExec { pid, path, .. } => {
                    spaces.remove(&pid);
                    log.execs.push((pid, String::from_utf8_lossy(path).into()));
                }
                Record::ProcFork { parent, child } => {
                    spaces.insert(child, spaces.get(&parent).cloned().unwrap_or_default());
                    log.forks.push(child);
                }
                Record::Lost { id, samples, .. } => *lost.entry(id.0).or_default() += samples,
                Record::Totals { id, samples_taken, samples_lost, .. } => {
                    assert_eq!(lost.remove(&id.0).unwrap_or(0), samples_lost);
                    let logged = log.summary.counter(id).unwrap().samples_logged;
                    assert_eq!(logged + samples_lost, samples_taken);
                }
                Record::Attach { pid, .. } => log.attached.push(pid),
                Record::SysExit { pid } => log.ended.push(pid),
                Record::ProcExit { pid, value, .. } => log.exits.push((pid, value)),
                Record::ProcCsw { value, .. } => log.slices.push(value),
                Record::UserData { value } => log.words.push(value),
                _ => {}
            }
            log.summary.add(&record);
        }
        assert_eq!(reader.ending(), Some(Ending::Clean));
        log
    }

    /// The log of what `run` does, and its result.
    pub fn of<T>(pmc: &Pmc, run: impl FnOnce() -> T) -> (Self, T) {
        let mut file = tempfile::tempfile().unwrap();
        let log = pmc.open_log(&file).unwrap();
        let result = run();
        log.close().unwrap();
        drop(log);
        file.rewind().unwrap();
        (Self::read(file), result)
    }

    /// The log of `work`, with `counter` running.
    pub fn of_counter(pmc: &Pmc, counter: &Counter, work: impl FnOnce()) -> Self {
        Self::of(pmc, || counter.start().map(|()| work()).and_then(|()| counter.stop()).unwrap()).0
    }

    /// The log of a command, from its start to its end.
    pub fn of_command(pmc: &Pmc, command: Command, counters: &[&Counter]) -> Self {
        Self::of(pmc, || pmc.spawn(command, counters).unwrap().wait().unwrap()).0
    }

    pub fn totals(&self, id: CounterId) -> pmclog::Totals {
        self.summary.counter(id).unwrap().totals.unwrap()
    }
}

#[track_caller]
pub fn assert_within(value: u64, range: std::ops::RangeInclusive<u64>) {
    assert!(range.contains(&value), "{value} is not in {range:?}");
}
