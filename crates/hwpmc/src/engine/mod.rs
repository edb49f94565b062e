//! The engine: rows, owners and targets. It names no class and no architecture.
//!
//! Each part uses only those before it: `stats` and `quota`, `log`, `state`, `sample`, `cpu`,
//! `ops`, `entry`.
//!
//! Locks, outermost first: the registry (sleepable, and never taken by a hot path), an owner's list
//! of counters, a counter's control, a target's attachments, the list of system
//! logs, an owner's log.

mod cpu;
mod entry;
mod log;
mod ops;
mod quota;
mod sample;
mod state;
mod stats;

pub use stats::Statistic;

pub use entry::Exec;
pub use ops::Driver;
