//! Finds and reads the vendors' event tables on disk. What their fields mean is in `arch`.

pub mod directories;
pub(crate) mod fields;
pub(crate) mod files;
pub(crate) mod map;
pub(crate) mod outside;
