//! What the driver asks of an operating system.

mod cpu_set;
mod recording;
mod services;

pub use cpu_set::{CpuSet, MAX_CPUS};
pub use recording::{Frame, LogSource, Mapping, PAGE, Recording, Ring, Sizes, ThreadName, WriteFn};
pub use services::{Allowance, Kernel, Pid, Privilege, Signal};
