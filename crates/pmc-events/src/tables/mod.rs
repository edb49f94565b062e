//! The vendors' event tables on disk, as far as every architecture has them alike: where they
//! are, which of them a CPU has, and how their fields are written.

pub(crate) mod fields;
pub(crate) mod files;
pub(crate) mod map;
