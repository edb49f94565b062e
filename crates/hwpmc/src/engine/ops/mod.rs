//! The operations of the system call, once their arguments have been copied in.

mod allocate;
mod attach;
mod control;
mod driver;
mod features;
mod info;
mod jail;
mod log;
mod release;
mod rows;
mod trace;

pub(crate) use allocate::Within;
pub(crate) use attach::When;
pub use driver::Driver;
pub(crate) use driver::machine_cpus;
