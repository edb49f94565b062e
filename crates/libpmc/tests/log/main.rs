//! Sampling, the log, spawning and thread scope on Linux. Counters belong to the process, so the tests run one at a time.

#[cfg(target_os = "linux")]
mod linux;

fn main() {
    #[cfg(target_os = "linux")]
    linux::main();
}
