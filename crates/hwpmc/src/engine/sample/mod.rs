//! How an overflow becomes a record in a log.

mod arm;
mod callchain;
mod capture;
mod gather;
mod late;
mod payload;
mod queue;
mod throttle;
mod user_stack;

pub(crate) use capture::Due;
pub(crate) use payload::WITH_SAMPLES;
pub(crate) use queue::{Queue, depth};
