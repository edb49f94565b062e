//! The tools on machines that this is not: each has a sysfs tree and CPUID values as the real one
//! does. The tests check what the tools ask of `perf_event_open`, and what they print.
//!
//! No hardware event is counted. The real kernel counts page faults in place of each.

#[cfg(target_os = "linux")]
mod linux;

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    return linux::main();
    #[cfg(not(target_os = "linux"))]
    std::process::ExitCode::SUCCESS
}
