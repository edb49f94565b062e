//! The parts of a live run: its counters, its targets, its command and its log.

pub mod copy;
pub mod counters;
pub mod follow;
pub mod logging;
pub mod sink;
pub mod targets;
