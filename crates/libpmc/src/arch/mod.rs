//! What depends on the processor's architecture. A new one adds a file like `x86_64.rs`.

#[cfg(target_os = "linux")]
pub(crate) mod arm_pmu;
#[cfg(target_os = "linux")]
pub(crate) mod x86_pmu;

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(not(any(target_arch = "aarch64", target_arch = "x86_64")), path = "other.rs")]
mod native;

pub(crate) use self::native::*;
