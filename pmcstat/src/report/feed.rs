//! The way from a log's records to its reports. Nothing here waits for a symbol or a terminal.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pmc_cli::{Context, Result};
use pmc_profile::{Collector, Samples, Timeline};
use pmclog::Record;

use crate::plan::report::{Kind, Request};

const NO_ROOM: &str = "cannot keep the samples for -m, -a or --firefox in TMPDIR";

/// Where records are gathered. Its clones share that.
#[derive(Clone)]
pub struct Feed(Arc<Mutex<Collector>>);

impl Feed {
    pub fn new(request: &Request) -> Result<Self> {
        let keeps_order = request
            .files
            .iter()
            .any(|(kind, _)| matches!(kind, Kind::Sampled | Kind::Chains | Kind::Firefox));
        let file = keeps_order.then(tempfile::tempfile).transpose().context(NO_ROOM)?;
        Ok(Self(Arc::new(
            Collector::new(request.filter.clone(), &request.by, file.map(Timeline::new)).into(),
        )))
    }

    pub fn add(&self, tsc: u64, record: &Record<'_>) {
        self.lock().add(tsc, record);
    }

    pub fn snapshot(&self) -> Samples {
        self.lock().samples().clone()
    }

    pub fn take(&self) -> (Samples, Option<Timeline>) {
        std::mem::take(&mut *self.lock()).finish()
    }

    fn lock(&self) -> MutexGuard<'_, Collector> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
