//! What happens on one CPU with interrupts off. These are the hot paths.

mod multiplex;
mod overflow;
mod power;
mod runtime;
mod slots;
mod switch;
mod tick;
mod user_reads;

pub(crate) use runtime::{Cpu, Runtime};
