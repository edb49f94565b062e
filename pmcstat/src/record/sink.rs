//! Where records go: to a log, to text or to reports.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use pmc_cli::{Context, Result};
use pmc_measure::ThreadCounts;
use pmclog::{Record, Summary, Writer};

use crate::report::Feed;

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
