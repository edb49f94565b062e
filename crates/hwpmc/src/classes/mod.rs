//! The classes. A new one is a module here, and a line in its architecture's `Probe::register`.

mod armv8;
pub(crate) mod beri;
mod soft;
mod x86;
