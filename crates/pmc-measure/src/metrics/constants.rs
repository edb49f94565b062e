//! What formulas need to know of the machine.

/// A machine's shape.
#[derive(Clone, Copy, Debug)]
pub struct Constants {
    /// The CPUs of each core that are online, for the kind of core that has the most.
    pub threads_per_core: u32,
    /// How many packages there are.
    pub packages: u32,
}

impl Constants {
    #[cfg(target_os = "linux")]
    pub(super) fn of(pmc: &libpmc::Pmc) -> Self {
        let each = |file: &'static str| {
            let path = move |cpu| format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}");
            let mut texts = Vec::from_iter(
                pmc.machine().active_cpus.iter().flat_map(|cpu| std::fs::read(path(cpu))),
            );
            texts.sort();
            Vec::from_iter(texts.chunk_by(PartialEq::eq).map(|same| same.len() as u32))
        };
        Self {
            threads_per_core: each("core_cpus_list").into_iter().max().unwrap_or(1),
            packages: each("physical_package_id").len().max(1) as u32,
        }
    }

    #[cfg(target_os = "freebsd")]
    pub(super) fn of(pmc: &libpmc::Pmc) -> Self {
        let threads = crate::usage::integers::<i32, 1>(c"kern.smp.threads_per_core")
            .map_or(1, |[it]| it as u32);
        let packages =
            pmc.machine().active_cpus.iter().filter_map(|&cpu| pmc.domain("energy-pkg", cpu));
        Self {
            threads_per_core: threads.max(1),
            packages: std::collections::BTreeSet::from_iter(packages).len().max(1) as u32,
        }
    }
}

/// The ticks of the time-stamp counter in a second, as measured over 20 ms.
pub(super) fn tsc_rate() -> Option<f64> {
    #[cfg(target_arch = "x86_64")]
    return Some({
        // SAFETY: every amd64 CPU has the instruction.
        let now = || (std::time::Instant::now(), unsafe { std::arch::x86_64::_rdtsc() });
        // A pair that an interrupt has come between is left out.
        let close = || {
            (0..5)
                .map(|_| (now(), std::time::Instant::now()))
                .min_by_key(|(pair, after)| *after - pair.0)
                .map(|it| it.0)
        };
        let (start, first) = close()?;
        std::thread::sleep(std::time::Duration::from_millis(20));
        let (end, last) = close()?;
        last.wrapping_sub(first) as f64 / (end - start).as_secs_f64()
    });
    #[cfg(not(target_arch = "x86_64"))]
    None
}
