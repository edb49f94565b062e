//! Why a log cannot be read any further.

use std::io;

use pmc_abi::VERSION;
use pmc_abi::log::FORMAT_VERSION;

/// A record that cannot be read. Every record before it was whole.
///
/// ```
/// use pmclog::{Problem, Reader};
///
/// let error = Reader::new(&b"#!/bin/sh\n"[..]).next_record().unwrap_err();
/// assert!(matches!(error.problem, Problem::NotALog) && error.offset == 0);
/// ```
#[derive(Debug, thiserror::Error)]
#[error("{problem} (at byte {offset})")]
pub struct Error {
    /// Where the record begins, in bytes from the start of the log.
    pub offset: u64,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What is wrong with a log.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The input failed.
    #[error("cannot read the log: {0}")]
    Io(io::Error),
    /// The input has no bytes.
    #[error("the log is empty")]
    Empty,
    /// The input is something else.
    #[error("not a pmcstat log: it does not begin with an INITIALIZE record")]
    NotALog,
    /// The log has this major version, and not ours.
    #[error("the log has pmclog version {0}, and only version {ours} can be read", ours = VERSION >> 24)]
    Version(u32),
    /// Our additions have this version, which this release does not know.
    #[error("the log has format version {0}, and this release reads up to {FORMAT_VERSION}")]
    Format(u32),
    /// The header of `pmc record` has this version, which this release does not know.
    #[error("the log's header from `pmc record` has version {0}, and only version 0 can be read")]
    HeaderVersion(u16),
    /// The header of `pmc record` says that the log's addresses have 32 bits.
    #[error("the log is from a 32-bit machine, and only those with 64-bit addresses can be read")]
    Narrow,
    /// The input ends inside a record.
    #[error("the log was cut short inside a record")]
    Cut,
    /// A record cannot be what it claims, for this reason.
    #[error("the log is damaged: {0}")]
    Damaged(&'static str),
}
