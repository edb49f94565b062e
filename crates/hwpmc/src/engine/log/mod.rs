//! A log's buffer, from which a kernel thread writes its file.

mod buffer;
mod build_id;

pub(crate) use buffer::{Appender, Log, Room};
pub(crate) use build_id::build_id;
