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

mod backend;
mod counter;
mod error;
mod freebsd;
mod info;
#[cfg(target_os = "linux")]
mod linux;
mod pmc;
mod request;
mod spawn;

pub use counter::{Counter, Reading, Source};
pub use error::{Error, ErrorKind, Result};
#[doc(hidden)]
pub use freebsd::Syscall;
pub use info::{ClassInfo, EventInfo, Machine, Row, RowUser, Statistics};
pub use pmc::Pmc;
pub use pmc_abi::{Caps, Class, CounterId, Disposition, Flags, Mode};
pub use request::Request;
pub use spawn::Child;
