//! Containers and locks whose every allocation is fallible and needs a
//! [`Sleepable`](crate::Sleepable).

mod boxed;
mod buffer;
mod cpus;
mod lazy;
mod list;
mod lock;
mod name;

pub(crate) use boxed::{Boxed, Shared};
pub(crate) use buffer::Buffer;
pub use cpus::active_cpus;
pub(crate) use cpus::{PerCpu, on_cpus};
pub(crate) use lazy::Lazy;
pub(crate) use list::List;
pub(crate) use lock::{Mutex, SpinLock};
pub use name::Name;
