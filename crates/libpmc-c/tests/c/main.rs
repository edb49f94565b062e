//! C programs, compiled against our headers and library. The guest's tests run them on FreeBSD.

#[cfg(target_os = "linux")]
mod logs;
#[cfg(target_os = "linux")]
mod programs;

fn main() {
    #[cfg(target_os = "linux")]
    programs::main();
}
