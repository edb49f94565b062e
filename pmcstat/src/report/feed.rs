//! The way from a log's records to its reports. Nothing here waits for a symbol or a terminal.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pmc_cli::{Context, Result};
use pmc_profile::{Collector, Samples, Timeline, follows_sample};
use pmclog::Record;

const NO_ROOM: &str = "cannot keep the samples for -m or -a in TMPDIR";

#[derive(Default)]
pub struct Gathered {
    pub collector: Collector,
    pub timeline: Option<Timeline>,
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
        let timeline = file.map(Timeline::new);
        Ok(Self {
            gathered: Arc::new(Mutex::new(Gathered { timeline, ..Gathered::default() })),
            thread,
        })
    }

    pub fn add(&self, tsc: u64, record: &Record<'_>) {
        let Gathered { collector, timeline, is_skipping } = &mut *self.lock();
        *is_skipping = match *record {
            Record::CallChain { tid, .. } => self.thread.is_some_and(|only| only != tid),
            _ => *is_skipping && follows_sample(record),
        };
        if *is_skipping {
            return;
        }
        if let (Some(sample), Some(timeline)) = (collector.add(tsc, record), timeline) {
            timeline.push(sample);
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
