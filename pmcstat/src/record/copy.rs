//! Copying the driver's log to its sink, with what only this tool knows: the events as they were typed,
//! whole call chains, the kernel's build ID, the names of addresses, and what the run has left out.

use std::collections::HashMap;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use libpmc::CounterId;
use pmc_cli::{Failure, Result, Status};
use pmc_profile::{Files, Naming, Recording};
use pmclog::{Cause, Ending, Reader, Record, Summary};

use super::sink::Sink;

/// Each counter's event as it was typed, by the counter's id.
type Names = HashMap<u32, String>;

pub struct Additions {
    names: Names,
    files: Files,
    naming: Naming,
    /// They go before their counters' totals.
    gaps: Mutex<Vec<(CounterId, Cause)>>,
    /// Whether it is reading symbols, and so writes nothing though its sink has room.
    pub is_naming: AtomicBool,
}

impl Additions {
    pub fn new(names: Names, files: Files, naming: Naming) -> Self {
        Self { names, files, naming, gaps: Mutex::default(), is_naming: false.into() }
    }

    pub fn add_gap(&self, id: CounterId, cause: Cause) {
        self.gaps.lock().unwrap_or_else(PoisonError::into_inner).push((id, cause));
    }

    /// Takes the gaps of counter `only`, or else all.
    fn take_gaps(&self, only: Option<CounterId>) -> Vec<Record<'static>> {
        let mut gaps = self.gaps.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = gaps.extract_if(.., |(id, _)| only.is_none_or(|only| only == *id));
        taken.map(|(id, cause)| Record::Gap { id, cause, figure: 0 }).collect()
    }

    /// Copies the log from `input` to `sink`, to its end.
    pub fn copy(&self, input: impl Read, mut sink: Sink) -> Result<Summary> {
        let failed = |why: &dyn std::fmt::Display| {
            Failure::new(Status::System, format!("cannot get the log from the driver: {why}"))
        };
        let (mut reader, mut summary) = (Reader::new(input), Summary::default());
        let (mut recording, mut is_extended) =
            (Recording::live(self.files.clone(), self.naming), false);
        let (kernel_id, mut kernel_start) = (pmc_measure::kernel_build_id(), None);
        while let Some((_, tsc, mut record)) =
            reader.next_record().map_err(|error| failed(&error))?
        {
            is_extended |= matches!(record, Record::Format { .. });
            // The kernel comes before its modules.
            if let Record::MappingDetail { pid: -1, start, build_id: id @ [], .. } = &mut record
                && *kernel_start.get_or_insert(*start) == *start
            {
                *id = &kernel_id;
            }
            let mut put = |tsc, record: &Record<'_>| {
                self.is_naming.store(false, Ordering::Relaxed);
                summary.add(record);
                sink.write(tsc, record, &summary)
            };
            match record {
                Record::Totals { id, .. } => {
                    self.take_gaps(Some(id)).iter().try_for_each(|gap| put(tsc, gap))?
                }
                Record::End | Record::CloseLog => {
                    self.take_gaps(None).iter().try_for_each(|gap| put(tsc, gap))?;
                    self.is_naming.store(true, Ordering::Relaxed);
                }
                _ => {}
            }
            for record in named(record, &self.names, is_extended).into_iter().flatten() {
                recording.add(tsc, &record, &mut put)?;
            }
            if reader.is_drained() {
                sink.flush()?;
            }
        }
        sink.flush()?;
        match reader.ending() {
            Some(Ending::Unfinished) => Err(failed(&"it was cut short")),
            _ => Ok(summary),
        }
    }
}

/// What to write for `record`. An allocation keeps the driver's name for its event, if it has one.
/// A log in our extended format also gets the event as it was typed.
fn named<'a>(record: Record<'a>, names: &'a Names, is_extended: bool) -> [Option<Record<'a>>; 2] {
    let (id, event, flags, period, known) = match record {
        Record::Allocate { id, event, flags, period } => (id, event, flags, period, &b""[..]),
        Record::AllocateDyn { id, event, flags, period, name } => (id, event, flags, period, name),
        Record::EventName { id, .. } if names.contains_key(&id.0) => return [None, None],
        _ => return [Some(record), None],
    };
    let Some(typed) = names.get(&id.0) else { return [Some(record), None] };
    let bare = pmc_events::typed_name(typed).as_bytes();
    let name = if known.is_empty() { bare } else { known };
    let whole = Record::EventName { id, name: typed.as_bytes() };
    [Some(Record::allocation(id, event, flags, period, name)), is_extended.then_some(whole)]
}

#[cfg(test)]
mod tests {
    use libpmc::Flags;

    use super::*;

    #[test]
    fn an_allocation_without_a_name_gets_the_typed_one() {
        let (id, event, flags, period) = (CounterId(7), 0x2a, Flags::EV_PMU, 1000);
        let names = Names::from([(7, "branches,usr".to_owned())]);
        let with = |name| Record::allocation(id, event, flags, period, name);
        let whole = Record::EventName { id, name: b"branches,usr" };
        let stock = Record::Allocate { id, event, flags, period };
        assert_eq!(named(stock, &names, false), [Some(with(b"branches")), None]);
        assert_eq!(named(with(b""), &names, true), [Some(with(b"branches")), Some(whole)]);
        assert_eq!(named(with(b"KNOWN"), &names, true), [Some(with(b"KNOWN")), Some(whole)]);
    }
}
