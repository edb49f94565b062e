//! The parts of a live run: its counters, its command, its signals and its log.

pub mod counters;
pub mod follow;
pub mod logging;
pub mod signals;
pub mod sink;
pub mod targets;
