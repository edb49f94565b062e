//! What happens on one CPU with interrupts off. These are the hot paths.

mod multiplex;
mod overflow;
mod runtime;
mod slots;
mod switch;
mod tick;
mod user_reads;

pub(crate) use runtime::{Cpu, Runtime};
