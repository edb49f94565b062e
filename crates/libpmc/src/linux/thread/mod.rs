//! A counter of the calling thread alone.

mod page;

use std::io;

use nix::sys::mman::ProtFlags;
use pmc_abi::CounterId;
use pmc_abi::op::Allocate;
use pmc_events::Event;

use crate::backend::ThreadSource;
use crate::linux::owner::current::{Identity, with_owner};
use crate::linux::pmu::machine::Platform;
use crate::linux::pmu::meter::{Feed, Meter};
use crate::linux::sys::mapping::{Mapping, page_size};
use crate::linux::sys::perf::{Counts, Perf, Scope, unreadable};
use crate::linux::target::open_thread;
use crate::linux::target::usage::UsageField;
use crate::{Error, Reading, Result, arch};

pub(crate) struct ThreadEvents {
    id: CounterId,
    owner: Identity,
    meter: Meter,
    events: Vec<Perf>,
    /// The thread's resource usage at the start, if that is the feed.
    base: u64,
    /// The control page of a hardware event, unless the user may lock no more memory.
    page: Option<Mapping>,
}

impl ThreadEvents {
    pub fn open(platform: &Platform, event: &Event, request: &Allocate) -> Result<Self> {
        let (id, (meter, _trial)) =
            with_owner(|owner| owner.reserve_for_thread(platform, event, request))?;
        // From here on, a failure gives the row back.
        let owner = Identity::now();
        let mut this = Self { id, owner, meter, events: Vec::new(), base: 0, page: None };
        match &this.meter.feed {
            Feed::Perf(configs) => this.events = open_thread(configs, Scope::Caller)?,
            Feed::Usage(figure) => this.base = figure.of_thread().map_err(unreadable)?,
        }
        // On a hybrid CPU the count is the sum of several events, and one page has only its own.
        let is_one = this.meter.configs().iter().all(|config| config.kinds.is_empty());
        if let [event] = &this.events[..]
            && arch::READS_REGISTERS
            && id.class().is_hardware()
            && is_one
        {
            this.page = Mapping::new(event, page_size(), ProtFlags::PROT_READ).ok();
        }
        Ok(this)
    }

    /// # Safety
    /// The caller must be the process that opened it.
    #[inline(always)]
    unsafe fn counts(&self) -> io::Result<Counts> {
        // SAFETY: it is called only when the page has just said that this thread may read the counter.
        let registers = |number| (unsafe { arch::read_register(Some(number)) }, arch::timestamp());
        // SAFETY: in that process, the page is mapped.
        let from_page = |page: &Mapping| unsafe { page::read(page.base(), registers) };
        if let Some(counts) = self.page.as_ref().and_then(from_page) {
            return Ok(counts);
        }
        match self.meter.feed {
            Feed::Perf(_) => Perf::read_all(&self.events),
            Feed::Usage(figure) => self.usage(figure),
        }
    }

    fn usage(&self, figure: UsageField) -> io::Result<Counts> {
        Ok(Counts { events: figure.of_thread()? - self.base, ..Counts::default() })
    }
}

impl ThreadSource for ThreadEvents {
    fn read(&self) -> Result<Reading> {
        // In a child the events would still be those of the parent's thread.
        if !self.owner.is_current() {
            return Err(Error::forked());
        }
        // SAFETY: this is the process that opened it.
        let counts = unsafe { self.counts() }.map_err(unreadable)?;
        Ok(self.meter.reading(counts, false))
    }
}

impl Drop for ThreadEvents {
    fn drop(&mut self) {
        if self.owner.is_current() {
            let _ = with_owner(|owner| {
                owner.release_for_thread(self.id);
                Ok(())
            });
        } else {
            // A child lacks the mapping, and may have something else at its address.
            std::mem::forget(self.page.take());
        }
    }
}
