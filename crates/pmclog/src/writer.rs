//! Writes records to a stream.

use std::io::{self, Write};

use pmc_abi::log::{RECORD_MAX, Record};

/// Writes a log, with one `write_all` for each record. Give it a `BufWriter` to batch them.
///
/// The order of the records is the caller's to keep.
///
/// This copies a log without its samples of the kernel:
///
/// ```
/// use pmclog::{Reader, Record, Writer};
///
/// let mut reader = Reader::new(std::fs::File::open("tests/data/version-1.pmclog")?);
/// let mut writer = Writer::new(Vec::new());
/// while let Some((_, time, record)) = reader.next_record()? {
///     if !matches!(record, Record::CallChain { user: false, .. }) {
///         writer.write(time, &record)?;
///     }
/// }
/// let copy = writer.into_inner();
/// assert!(matches!(Reader::new(&copy[..]).next_record()?, Some((0, _, Record::Initialize { .. }))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Writer<W> {
    output: W,
    bytes: Vec<u8>,
    failed: Option<io::ErrorKind>,
}

impl<W: Write> Writer<W> {
    /// A writer that has written nothing yet.
    pub fn new(output: W) -> Self {
        Self { output, bytes: Vec::with_capacity(RECORD_MAX), failed: None }
    }

    /// Appends a record with the time stamp `tsc`.
    ///
    /// # Errors
    ///
    /// The output failed. Every later record is then refused: after half a record, a reader would take
    /// its bytes for the other half.
    pub fn write(&mut self, tsc: u64, record: &Record<'_>) -> io::Result<()> {
        if let Some(kind) = self.failed {
            return Err(io::Error::new(
                kind,
                format!("an earlier write to the log failed: {kind}"),
            ));
        }
        self.bytes.clear();
        record.write(tsc, &mut |piece| self.bytes.extend_from_slice(piece));
        self.output.write_all(&self.bytes).inspect_err(|error| self.failed = Some(error.kind()))
    }

    /// Flushes the output.
    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }

    /// Gives the output back, without flushing it.
    pub fn into_inner(self) -> W {
        self.output
    }
}
