//! Reads, writes and prints `hwpmc` logs, ours and FreeBSD's, on any host.
//!
//! `docs/log-format.md` describes the format, and the order that records must have. The format is
//! stable. This crate changes with the tools, and [`Record`] grows with the format.
//!
//! ```
//! use pmclog::{Ending, Reader, Record, Summary, Writer};
//!
//! let mut writer = Writer::new(Vec::new());
//! for record in [
//!     Record::Initialize {
//!         version: pmc_abi::VERSION,
//!         cpu_type: pmc_abi::CpuType::GENERIC,
//!         tsc_frequency: 1_000_000_000,
//!         seconds: 0,
//!         nanoseconds: 0,
//!         cpuid: b"",
//!     },
//!     Record::Format { version: pmc_abi::log::FORMAT_VERSION },
//!     Record::End,
//!     Record::CloseLog,
//! ] {
//!     writer.write(0, &record)?;
//! }
//! let log = writer.into_inner();
//!
//! let mut reader = Reader::new(&log[..]);
//! let mut summary = Summary::default();
//! while let Some((_offset, _tsc, record)) = reader.next_record()? {
//!     summary.add(&record);
//!     pmclog::dump(&record, &summary, &mut std::io::stdout())?;
//! }
//! assert_eq!(reader.ending(), Some(Ending::Clean));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod decode;
mod dump;
mod error;
#[doc(hidden)]
pub mod linux;
mod reader;
mod summary;
mod text;
mod writer;

pub use dump::dump;
pub use error::{Error, Problem};
pub use pmc_abi::log::Record;
pub use reader::{Ending, Reader};
pub use summary::{Counter, Summary, Totals};
pub use writer::Writer;
#[doc(hidden)]
pub use {decode::Lists, decode::decode_body, summary::grow, text::Escaped, text::hex};
