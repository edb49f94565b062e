//! A measurement, apart from how it is asked for and shown. It is not a stable API.
//!
//! An [`Allocator`] turns each [`Wanted`] event into [`Column`]s, one for the processes or one for
//! each CPU. Reading a column gives a [`Figure`]: a value that says how exact it is.

mod allocate;
mod children;
mod column;
mod derived;
mod error;
mod figure;
#[cfg(target_os = "freebsd")]
mod kqueue;
mod machine;
pub mod metrics;
pub mod processes;
mod series;
pub mod services;
mod statistics;
mod summary;
mod threads;
pub mod usage;

pub use allocate::{Allocator, Targets, means_tsc};
pub use children::Children;
pub use column::{Column, Cpus, Scope, Wanted, sums};
pub use derived::{Derived, derive};
pub use error::{Error, Result};
pub use figure::{Figure, Gap, Method, Unit};
pub use machine::{ENLARGE_LOG, check_cpu, kernel_build_id, phantom_counters};
pub use series::{Results, Series, Statistic, compare};
pub use statistics::{CONFIDENCE, Change, Spread, Verdict};
pub use summary::Summary;
pub use threads::{Thread, ThreadCounts};
