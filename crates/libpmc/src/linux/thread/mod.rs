//! A counter of the calling thread alone.

#[cfg(target_arch = "x86_64")]
mod page;

use std::io;

use pmc_abi::CounterId;
use pmc_abi::op::Allocate;
use pmc_events::Event;

use super::current::{Identity, with_owner};
use super::events::{Feed, Meter};
use super::perf::{Figures, Perf, Scope};
use super::target::open_thread;
use super::usage::Figure;
use crate::backend::ThreadSource;
use crate::{Error, Machine, Reading, Result};

pub(super) struct ThreadCounter {
    id: CounterId,
    owner: Identity,
    meter: Meter,
    events: Vec<Perf>,
    /// The thread's resource usage at the start, if that is the feed.
    base: u64,
    #[cfg(target_arch = "x86_64")]
    page: Option<page::Mapping>,
}

impl ThreadCounter {
    pub fn open(machine: &Machine, event: &Event, request: &Allocate) -> Result<Self> {
        let (id, (meter, _trial)) =
            with_owner(|owner| owner.reserve_for_thread(machine, event, request))?;
        // From here on, a failure gives the row back.
        let mut this = Self {
            id,
            owner: Identity::now(),
            meter,
            events: Vec::new(),
            base: 0,
            #[cfg(target_arch = "x86_64")]
            page: None,
        };
        match &this.meter.feed {
            Feed::Perf(configs) => this.events = open_thread(configs, Scope::Caller)?,
            Feed::Usage(figure) => this.base = figure.of_thread().map_err(unreadable)?,
        }
        #[cfg(target_arch = "x86_64")]
        if let ([event], true) = (&this.events[..], id.class().is_hardware()) {
            this.page = page::Mapping::of(event);
        }
        Ok(this)
    }

    #[inline(always)]
    fn figures(&self) -> io::Result<Figures> {
        #[cfg(target_arch = "x86_64")]
        if let Some(figures) = self.page.as_ref().and_then(page::Mapping::read) {
            return Ok(figures);
        }
        match self.meter.feed {
            Feed::Perf(_) => Perf::read_all(&self.events),
            Feed::Usage(figure) => self.usage(figure),
        }
    }

    fn usage(&self, figure: Figure) -> io::Result<Figures> {
        Ok(Figures { events: figure.of_thread()? - self.base, ..Figures::default() })
    }
}

fn unreadable(cause: io::Error) -> Error {
    Error::system("cannot read the counter", cause)
}

impl ThreadSource for ThreadCounter {
    fn read(&self) -> Result<Reading> {
        // In a child the events would still be those of the parent's thread.
        if !self.owner.is_current() {
            return Err(Error::forked());
        }
        Ok(self.meter.reading(self.figures().map_err(unreadable)?, self.id.class().is_hardware()))
    }
}

impl Drop for ThreadCounter {
    fn drop(&mut self) {
        if self.owner.is_current() {
            let _ = with_owner(|owner| {
                owner.release_for_thread(self.id);
                Ok(())
            });
        }
    }
}
