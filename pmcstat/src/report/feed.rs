//! The way from a log's records to its reports. Nothing here waits for a symbol or a terminal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pmc_cli::{Context, Result};
use pmc_profile::{Collector, Samples, follows_sample};
use pmclog::Record;

pub const NO_ROOM: &str = "cannot keep the samples for -m or -a in TMPDIR";

#[derive(Default)]
pub struct Gathered {
    pub collector: Collector,
    pub spool: Option<Spool>,
    /// Whether the last sample was of another thread than that of `-i`.
    is_skipping: bool,
}

/// Where records are gathered. Its clones share that.
#[derive(Clone)]
pub struct Feed {
    gathered: Arc<Mutex<Gathered>>,
    thread: Option<u32>,
}

impl Feed {
    pub fn new(thread: Option<u32>, keeps_order: bool) -> Result<Self> {
        let file = keeps_order.then(tempfile::tempfile).transpose().context(NO_ROOM)?;
        let spool =
            file.map(|file| Spool { file: BufWriter::with_capacity(1 << 16, file), failure: None });
        Ok(Self {
            gathered: Arc::new(Mutex::new(Gathered { spool, ..Gathered::default() })),
            thread,
        })
    }

    pub fn add(&self, tsc: u64, record: &Record<'_>) {
        let Gathered { collector, spool, is_skipping } = &mut *self.lock();
        let addresses = match *record {
            Record::CallChain { tid, addresses, .. } => {
                *is_skipping = self.thread.is_some_and(|only| only != tid);
                addresses
            }
            _ => {
                *is_skipping &= follows_sample(record);
                &[]
            }
        };
        if *is_skipping {
            return;
        }
        if let (Some(stack), Some(spool)) = (collector.add(tsc, record), spool) {
            spool.push(stack, addresses);
        }
    }

    pub fn snapshot(&self) -> Samples {
        self.lock().collector.samples().clone()
    }

    pub fn take(&self) -> Gathered {
        std::mem::take(&mut self.lock())
    }

    fn lock(&self) -> MutexGuard<'_, Gathered> {
        self.gathered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Each sample's stack number and addresses, in order, in a file so that memory does not grow.
pub struct Spool {
    file: BufWriter<File>,
    /// It is told when the report is written, so that the run and the other reports go on.
    failure: Option<io::ErrorKind>,
}

impl Spool {
    fn push(&mut self, stack: usize, addresses: &[u64]) {
        if self.failure.is_none() {
            let mut words =
                [stack as u64, addresses.len() as u64].into_iter().chain(addresses.iter().copied());
            self.failure = words
                .try_for_each(|word| self.file.write_all(&word.to_ne_bytes()))
                .err()
                .map(|e| e.kind());
        }
    }

    pub fn replay(
        &mut self,
        mut take: impl FnMut(usize, &[u64]) -> io::Result<()>,
    ) -> io::Result<()> {
        (self.failure.map_or_else(|| self.file.rewind(), |kind| Err(kind.into())))
            .map_err(|error| io::Error::other(format!("{NO_ROOM}: {error}")))?;
        let (mut input, mut addresses) = (BufReader::new(self.file.get_ref()), Vec::new());
        while !input.fill_buf()?.is_empty() {
            let mut word = || {
                let mut bytes = [0; 8];
                input.read_exact(&mut bytes).map(|()| u64::from_ne_bytes(bytes))
            };
            let (stack, count) = (word()?, word()?);
            addresses.clear();
            (0..count).try_for_each(|_| word().map(|address| addresses.push(address)))?;
            take(stack as usize, &addresses)?;
        }
        Ok(())
    }
}
