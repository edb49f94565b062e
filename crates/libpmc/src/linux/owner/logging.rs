//! The owner's calls on its log, and what they do to its counters.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use pmc_abi::CounterId;
use pmc_abi::rules::Refusal;

use crate::error::{IntoError, OrRefuse};
use crate::linux::counter::PerfCounter;
use crate::linux::log::{LogFile, Recorder, Shared};
use crate::linux::owner::Owner;
use crate::{Machine, Result};

impl Owner {
    pub fn log(&mut self) -> Result<&mut LogFile> {
        self.log.as_mut().ok_or(Refusal::NoLogToUse).or_refuse()
    }

    pub fn has_open_log(&self) -> bool {
        self.log.as_ref().is_some_and(|log| !log.is_closed)
    }

    /// Calls `change` if the counter writes to a log, and there is one.
    pub fn if_logging(
        &mut self,
        id: CounterId,
        change: impl FnOnce(&mut PerfCounter, &mut Recorder) -> Result<()>,
    ) -> Result<()> {
        let Some(log) = self.log.as_ref().filter(|log| !log.is_closed) else { return Ok(()) };
        let hardware = self.counters.iter().filter(|it| it.meter.traits.is_core).count();
        let counter = self.counters.iter_mut().find(|c| c.id == id && c.writes_to_log());
        let Some(counter) = counter else { return Ok(()) };
        log.change(|recorder| {
            recorder.hardware_counters = hardware;
            change(counter, recorder)
        })
    }

    fn ids(&self) -> Vec<CounterId> {
        self.counters.iter().map(|counter| counter.id).collect()
    }

    pub fn open_log(&mut self, file: BorrowedFd<'_>, machine: &Machine) -> Result<()> {
        if self.log.is_some() {
            return Err(Refusal::LogExists.into_error());
        }
        self.log = Some(LogFile::open(file, machine)?);
        let joined =
            self.ids().into_iter().try_for_each(|id| self.if_logging(id, PerfCounter::join_log));
        if joined.is_err() {
            self.take_log()?.finish();
        }
        joined
    }

    /// Ends the log's records. The caller waits for the file, once it has let go of the owner.
    pub fn close_log(&mut self) -> Result<Arc<Shared>> {
        self.log()?;
        for id in self.ids() {
            self.if_logging(id, |counter, recorder| counter.leave_log(recorder, true))?;
        }
        let log = self.log()?;
        log.close();
        Ok(Arc::clone(&log.shared))
    }

    /// Stops the counters that need the log, and gives it up.
    pub fn take_log(&mut self) -> Result<LogFile> {
        self.log()?;
        // The log goes even if a counter cannot be read.
        for id in self.ids() {
            let _ = self.if_logging(id, |counter, recorder| counter.leave_log(recorder, false));
        }
        for counter in self.counters.iter_mut().filter(|counter| counter.depends_on_log()) {
            let _ = counter.stop();
        }
        self.log.take().ok_or(Refusal::NoLogToUse).or_refuse()
    }
}
