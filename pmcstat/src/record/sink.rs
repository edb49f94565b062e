//! Where records go: to a log, to text or to reports, with the events' names filled in.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use pmc_cli::{Context, Failure, Result, Status};
use pmc_measure::ThreadCounts;
use pmclog::{Ending, Reader, Record, Summary, Writer};

use crate::report::Feed;

/// Each counter's event as it was typed, by the counter's id.
pub type Names = HashMap<u32, String>;

/// Where records go. Each write ends where a record does.
pub enum Sink {
    Log {
        writer: Writer<BufWriter<File>>,
        path: PathBuf,
    },
    Text {
        out: BufWriter<File>,
        lines: Vec<u8>,
    },
    PerThread(Arc<Mutex<ThreadCounts>>),
    /// Reports, and where else the records go.
    Reports(Feed, Option<Box<Sink>>),
}

impl Sink {
    pub fn log(file: File, path: &Path) -> Self {
        let writer = Writer::new(BufWriter::with_capacity(1 << 16, file));
        Self::Log { writer, path: path.to_owned() }
    }

    pub fn text(file: File) -> Self {
        Self::Text { out: BufWriter::with_capacity(4096, file), lines: Vec::new() }
    }

    /// Writes a record that `summary` has been fed.
    pub fn write(&mut self, tsc: u64, record: &Record<'_>, summary: &Summary) -> Result<()> {
        match self {
            Self::Log { writer, path } => in_log(writer.write(tsc, record), path),
            Self::Text { out, lines } => {
                lines.clear();
                pmclog::dump(record, summary, lines)?;
                Ok(out.write_all(lines)?)
            }
            Self::Reports(feed, also) => {
                feed.add(tsc, record);
                also.iter_mut().try_for_each(|sink| sink.write(tsc, record, summary))
            }
            Self::PerThread(counts) => {
                counts.lock().unwrap_or_else(PoisonError::into_inner).add(record);
                Ok(())
            }
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        match self {
            Self::Log { writer, path } => in_log(writer.flush(), path),
            Self::Text { out, .. } => Ok(out.flush()?),
            Self::Reports(_, also) => also.iter_mut().try_for_each(|sink| sink.flush()),
            Self::PerThread(_) => Ok(()),
        }
    }
}

fn in_log(result: io::Result<()>, path: &Path) -> Result<()> {
    let Err(error) = result else { return Ok(()) };
    let remedy = match error.kind() {
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => {
            "its reader must stay until the run ends"
        }
        io::ErrorKind::FileTooLarge => "raise `ulimit -f`",
        _ => "make room, or send it elsewhere with -O",
    };
    Err(io::Error::new(error.kind(), format!("{error}; the log is cut short; {remedy}")))
        .context(format_args!("cannot write the log to \"{}\"", path.display()))
}

/// Copies the driver's log from `input` to `sink`, to its end.
pub fn copy_log(input: impl Read, mut sink: Sink, names: &Names) -> Result<Summary> {
    let failed = |why: &dyn std::fmt::Display| {
        Failure::new(Status::System, format!("cannot get the log from the driver: {why}"))
    };
    let (mut reader, mut summary) = (Reader::new(input), Summary::default());
    let mut is_extended = false;
    while let Some((_, tsc, record)) = reader.next_record().map_err(|error| failed(&error))? {
        is_extended |= matches!(record, Record::Format { .. });
        for record in named(record, names, is_extended).into_iter().flatten() {
            summary.add(&record);
            sink.write(tsc, &record, &summary)?;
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
    use libpmc::{CounterId, Flags};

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
