//! Reads, writes and prints `hwpmc` logs, ours and FreeBSD's, on any host.
//!
//! `docs/log-format.md` describes the format, and the order that records must have. The format is
//! stable. This crate changes with the tools, and [`Record`] grows with the format.
//!
//! ```
//! use pmclog::{Ending, Reader, Summary};
//!
//! let mut reader = Reader::new(std::fs::File::open("tests/data/version-1.pmclog")?);
//! let mut summary = Summary::default();
//! while let Some((_offset, _tsc, record)) = reader.next_record()? {
//!     summary.add(&record);
//!     pmclog::dump(&record, &summary, &mut std::io::stdout())?;
//! }
//! assert_eq!(reader.ending(), Some(Ending::Clean));
//! let faults = &summary.counters()[0];
//! assert_eq!((&*faults.name, faults.samples_logged, faults.samples_lost), ("PAGE_FAULT.ALL", 1, 2));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod decode;
mod dump;
mod error;
mod gaps;
#[doc(hidden)]
pub mod linux;
mod reader;
mod summary;
mod text;
mod writer;

pub use dump::dump;
pub use error::{Error, Problem};
pub use pmc_abi::log::{Cause, Record};
pub use reader::{Ending, Reader};
pub use summary::{Counter, Summary, Totals};
pub use writer::Writer;
#[doc(hidden)]
pub use {
    decode::Lists, decode::decode_body, gaps::UNMEASURED, summary::grow, text::Escaped, text::hex,
    text::is_control,
};
