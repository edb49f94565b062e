//! Tests of the log format, from the writer's bytes to the reader's text.

mod common;
mod damage;
mod layout;
mod newer;
mod reading;
mod samples;
mod stored;
mod summary;
mod writing;
