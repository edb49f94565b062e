//! Turns a copy of a thread's registers and stack into a call chain, by the `.eh_frame` tables of
//! its files. It does so for this machine's architecture and system, and is not a stable API.
//!
//! `framehop` takes each step that a table describes. This crate takes the others, and tells a stack
//! that has reached its root from one that has only stopped.

#![forbid(unsafe_code)]

mod memory;
mod native;
mod signal;
mod tables;
mod walk;

pub use walk::{Process, Snapshot, Unwinder};
