//! The log, which carries samples and traces out to a file, a pipe or a socket.

use std::os::fd::AsFd;
use std::sync::Arc;

use crate::backend::Backend;
use crate::{Pmc, Result};

/// This process's log. The `pmclog` crate reads what it writes.
///
/// It is written in the background, through a buffer of fixed size. What finds the buffer full is
/// counted as lost, and the log says how much that was.
///
/// Dropping it stops the counters that need it, and lets go of the file. That waits for what is
/// still buffered, unless a pipe's reader takes nothing for a second. [`close`](Self::close) it
/// first, or it may read as cut short.
///
/// ```
/// use libpmc::{Mode, Pmc, Request};
///
/// let (pmc, file) = (Pmc::open()?, tempfile::tempfile()?);
/// let log = pmc.open_log(&file)?;
/// let sampler = pmc.allocate(&Request::new("page-faults", Mode::ProcessSampling).count(1000))?;
/// sampler.start()?;
/// std::hint::black_box(vec![1u8; 64 << 20]);
/// sampler.stop()?;
/// log.close()?;
/// drop(log);
/// assert!(file.metadata()?.len() > 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Log(Arc<dyn Backend>);

impl Pmc {
    /// Gives this process its log, which goes to `file`. The library keeps a descriptor of its own.
    pub fn open_log(&self, file: impl AsFd) -> Result<Log> {
        self.backend.open_log(file.as_fd())?;
        Ok(Log(Arc::clone(&self.backend)))
    }
}

impl Log {
    /// Sends every sample that has been taken on its way. It does not wait for the file, and reports
    /// a write that has failed.
    pub fn flush(&self) -> Result<()> {
        self.0.flush_log()
    }

    /// Adds a record with a word of the caller's.
    pub fn write(&self, word: u32) -> Result<()> {
        self.0.write_log(word)
    }

    /// Flushes, and ends the log with each sampling counter's totals and a closing record. Nothing
    /// is logged after that. It can be repeated, and does not wait for a pipe's reader.
    pub fn close(&self) -> Result<()> {
        self.0.close_log()
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // It fails only if the log is gone already.
        let _ = self.0.drop_log();
    }
}
