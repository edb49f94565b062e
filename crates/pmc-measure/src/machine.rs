//! Which of a machine's CPUs and counters can be used.

use libpmc::{Abilities, Class, ErrorKind, Machine};

use crate::error::{Error, Result};

/// What to do about a log that loses records.
pub const ENLARGE_LOG: &str = if cfg!(target_os = "freebsd") {
    "raise kern.hwpmc.nbuffers_pcpu"
} else {
    "raise PMC_LOG_BUFFER_KB"
};

/// Checks that the machine has `cpu`, and that it is online.
pub fn check_cpu(machine: &Machine, cpu: u32) -> Result<u32> {
    let why = if cpu >= machine.cpu_count {
        format!("this machine has CPUs 0 to {}", machine.cpu_count.saturating_sub(1))
    } else if !machine.active_cpus.contains(&cpu) {
        "it is halted or offline".to_owned()
    } else {
        return Ok(cpu);
    };
    Err(Error::new(ErrorKind::CpuOffline, format_args!("bad CPU {cpu}"), why))
}

/// Why this machine's hardware counters must be used only if the user names them, if that is so.
///
/// Stock's module offers AMD's counters without trying them. Where a hypervisor only pretends to have
/// them they count nothing, and with INVARIANTS the first use panics the kernel.
pub fn phantom_counters(machine: &Machine) -> Option<Error> {
    let offers_amds = machine.classes.iter().any(|info| info.class == Class::K8);
    let cause = "in a virtual machine, FreeBSD's own hwpmc offers counters that may not exist, and can panic on them";
    (!machine.can(Abilities::VERIFY_COUNTERS) && offers_amds && is_virtual())
        .then(|| Error::unavailable("cannot count", cause, "load this project's hwpmc.ko"))
}

fn is_virtual() -> bool {
    #[cfg(target_arch = "x86_64")]
    return raw_cpuid::CpuId::new().get_feature_info().is_some_and(|info| info.has_hypervisor());
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The build ID of FreeBSD's running kernel, which the driver does not log. Elsewhere it is empty.
#[must_use]
pub fn kernel_build_id() -> Vec<u8> {
    #[cfg(target_os = "freebsd")]
    if let Ok(text) = crate::usage::integers::<u8, 41>(c"kern.build_id") {
        let digit = |code: u64| char::from(code as u8).to_digit(16);
        let byte = |pair: &[u64]| Some((digit(pair[0])? << 4 | digit(pair[1])?) as u8);
        return text.chunks_exact(2).map_while(byte).collect();
    }
    Vec::new()
}
