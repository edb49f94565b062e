//! What the machine can count, and the perf events that count it.

mod cores;
mod directory;
mod energy;
pub(crate) mod features;
mod generic;
pub(crate) mod machine;
pub(crate) mod meter;
mod named;
mod route;
pub(crate) mod soft;
mod tracepoint;
