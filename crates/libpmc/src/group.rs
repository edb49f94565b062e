//! Several counters that one call starts, stops or reads.

use pmc_abi::op::{GROUP_READ, GROUP_START, GROUP_STOP};
use pmc_abi::rules::Refusal;
use pmc_abi::{CounterId, GROUP_MAX};

use crate::backend::Backend;
use crate::error::IntoError;
use crate::{Counter, Reading, Result, Source};

/// Up to 32 counters that start and stop together, so that they cover the same interval. If one
/// cannot start or stop, none does.
///
/// On Linux they become perf's groups when they are started: one for the software events, and one
/// or more for the hardware's. `docs/linux.md` has the exceptions. Stock's module has no groups.
///
/// ```
/// use libpmc::{Group, Pmc, Request};
///
/// let pmc = Pmc::open()?;
/// let all = pmc.allocate(&Request::process("page-faults"))?;
/// let again = pmc.allocate(&Request::process("PAGE_FAULT.ALL"))?;
/// let mut group = Group::new(&[&all, &again])?;
/// group.start()?;
/// std::hint::black_box(vec![1u8; 64 << 20]);
/// group.stop()?;
/// assert!(group.read()?.iter().all(|reading| reading.value > 0));
/// # Ok::<(), libpmc::Error>(())
/// ```
pub struct Group<'a> {
    backend: &'a dyn Backend,
    ids: Vec<CounterId>,
    readings: Vec<Reading>,
}

impl<'a> Group<'a> {
    /// Groups `counters`, which can still be used one by one.
    pub fn new(counters: &[&'a Counter]) -> Result<Self> {
        let first = counters
            .first()
            .filter(|_| counters.len() <= GROUP_MAX)
            .ok_or_else(|| Refusal::BadGroupSize.into_error())?;
        let unread = Reading {
            value: 0,
            source: Source::Counter,
            incomplete: false,
            throttled: false,
            turns: None,
        };
        Ok(Self {
            backend: &*first.backend,
            ids: counters.iter().map(|counter| counter.id()).collect(),
            readings: vec![unread; counters.len()],
        })
    }

    /// Starts them, as [`Counter::start`] does.
    pub fn start(&self) -> Result<()> {
        self.backend.group(GROUP_START, &self.ids, &mut [])
    }

    /// Stops them.
    pub fn stop(&self) -> Result<()> {
        self.backend.group(GROUP_STOP, &self.ids, &mut [])
    }

    /// Reads them, in the order given. While targets run on other CPUs, a context switch during the
    /// call can show in some of the readings and not yet in others.
    pub fn read(&mut self) -> Result<&[Reading]> {
        self.backend.group(GROUP_READ, &self.ids, &mut self.readings)?;
        Ok(&self.readings)
    }

    /// Starts any number of counters, together as far as the driver allows.
    pub fn start_each(counters: &[&Counter]) -> Result<()> {
        in_batches(counters, Counter::start, GROUP_START)
    }

    /// Stops them likewise.
    pub fn stop_each(counters: &[&Counter]) -> Result<()> {
        in_batches(counters, Counter::stop, GROUP_STOP)
    }
}

/// Only the counters of one CPU, or those in process mode, have an interval in common.
fn in_batches(counters: &[&Counter], alone: fn(&Counter) -> Result<()>, action: u32) -> Result<()> {
    if counters.iter().any(|counter| !counter.backend.machine().can(crate::Abilities::USE_GROUPS)) {
        return counters.iter().try_for_each(|counter| alone(counter));
    }
    let mut sorted = counters.to_vec();
    sorted.sort_by_key(|counter| counter.id().cpu());
    for batch in
        sorted.chunk_by(|a, b| a.id().cpu() == b.id().cpu()).flat_map(|same| same.chunks(GROUP_MAX))
    {
        let group = Group::new(batch)?;
        group.backend.group(action, &group.ids, &mut [])?;
    }
    Ok(())
}
