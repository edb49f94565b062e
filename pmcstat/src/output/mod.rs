//! Where text goes, and how counts look there.

pub mod data;
pub mod file;
pub mod losses;
pub mod marks;
mod metrics;
pub mod printer;
pub mod statistics;
mod style;
mod summary;
mod table;
