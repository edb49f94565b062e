//! Performance counters on FreeBSD, through `hwpmc`, and on Linux, through `perf_event`.
//!
//! ```
//! use libpmc::{Pmc, Request};
//!
//! let faults = Pmc::open()?.allocate(&Request::process("page-faults"))?;
//! faults.start()?;
//! let memory = std::hint::black_box(vec![1u8; 64 << 20]);
//! faults.stop()?;
//!
//! let reading = faults.read()?;
//! println!("{} faults for {} bytes ({:?})", reading.value, memory.len(), reading.source);
//! assert!(reading.value > 0);
//! # Ok::<(), libpmc::Error>(())
//! ```
//!
//! A [`Counter`] covers all threads of its targets. To measure a short stretch of one thread's code,
//! use [`Pmc::thread_counter`].

mod allocate;
mod arch;
mod backend;
mod counter;
mod cpu_events;
mod error;
mod freebsd;
mod group;
mod info;
#[cfg(target_os = "linux")]
mod linux;
mod log;
mod pmc;
mod raw;
mod reading;
mod request;
mod spawn;
mod thread;

pub use counter::Counter;
pub use cpu_events::CpuEvents;
pub use error::{Error, ErrorKind, Result};
#[cfg(target_os = "freebsd")]
#[doc(hidden)]
pub use freebsd::Module;
#[doc(hidden)]
pub use freebsd::Syscall;
pub use group::Group;
#[doc(hidden)]
pub use info::NoPmu;
pub use info::{Abilities, ClassInfo, Domain, EventInfo, Machine, Row, RowUser, Statistics};
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub use linux::{Host, Lifetime, OpenCall, ProcessStat, has_any_target_forked, present};
pub use log::Log;
pub use pmc::Pmc;
pub use pmc_abi::{Caps, Class, CounterId, Disposition, Flags, Mode};
#[doc(hidden)]
pub use raw::Raw;
pub use reading::{Reading, Source, Turns};
pub use request::{Request, Service};
pub use spawn::Child;
pub use thread::ThreadCounter;
