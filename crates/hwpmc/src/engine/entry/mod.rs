//! The ways into the driver: load and unload, the system call, and the kernel's hooks.

mod hooks;
mod load;
mod syscall;

pub use hooks::Exec;
