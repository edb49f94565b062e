//! What depends on the processor's architecture. A new one adds a file like `x86_64.rs`.

#[cfg(target_os = "linux")]
pub(crate) mod arm_pmu;
#[cfg(target_os = "linux")]
pub(crate) mod x86_pmu;

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
mod other;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub(crate) use self::aarch64::*;
#[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
pub(crate) use self::other::*;
#[cfg(target_arch = "x86_64")]
pub(crate) use self::x86_64::*;
