//! Which package each CPU is in, and which kind of core it is.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use pmc_abi::Features;

use crate::support::{List, active_cpus, on_cpus};
use crate::{IrqOff, Kernel, Machine, Result, Sleepable};

const TOPOLOGY_LEAF: u32 = 0xB;
const HYBRID_LEAF: u32 = 0x1A;
const ATOM: u32 = 0x20;

/// One CPU's place.
#[derive(Clone, Copy, Default)]
pub(crate) struct Site {
    pub package: u32,
    /// As in [`Features::core`].
    pub core: u32,
}

impl Site {
    /// Which of an event's two encodings is for it.
    pub fn kind(self) -> usize {
        usize::from(self.core == Features::CORE_EFFICIENCY)
    }
}

pub(crate) struct Topology<K: Kernel> {
    sites: List<K, Site>,
    pub packages: u32,
}

impl<M: Machine> Topology<M> {
    #[inline(never)]
    pub fn survey(cx: &mut Sleepable) -> Result<Self> {
        const INACTIVE: u64 = u64::MAX;
        let blank = |_: &mut Sleepable| Ok((AtomicU64::new(INACTIVE), AtomicU32::new(0)));
        let found = List::<M, _>::filled(cx, M::cpu_count() as usize, blank)?;
        on_cpus::<M>(cx, &active_cpus::<M>(), &|irq| {
            if let Some((id, core)) = found.get(irq.cpu() as usize) {
                id.store(package_id::<M>(irq).into(), Relaxed);
                core.store(core_kind::<M>(irq), Relaxed);
            }
        });
        let mut this = Self { sites: List::with_capacity(cx, found.len())?, packages: 0 };
        for (id, core) in found.iter() {
            let id = id.load(Relaxed);
            let sibling =
                found.iter().zip(this.sites.iter()).find(|(it, _)| it.0.load(Relaxed) == id);
            let package = match sibling {
                _ if id == INACTIVE => 0,
                Some((_, site)) => site.package,
                None => {
                    this.packages += 1;
                    this.packages - 1
                }
            };
            this.sites.push(cx, Site { package, core: core.load(Relaxed) })?;
        }
        Ok(this)
    }
}

impl<K: Kernel> Topology<K> {
    pub fn site(&self, cpu: u32) -> Site {
        self.sites.get(cpu as usize).copied().unwrap_or_default()
    }
}

fn leaf<M: Machine>(irq: &IrqOff, leaf: u32, subleaf: u32) -> Option<[u32; 4]> {
    M::cpuid(irq, 0, 0)
        .filter(|&[last, ..]| last >= leaf)
        .and_then(|_| M::cpuid(irq, leaf, subleaf))
}

/// What is left of the APIC id without the bits that number the CPUs of a package.
fn package_id<M: Machine>(irq: &IrqOff) -> u32 {
    let levels = (0..8).map_while(|level| leaf::<M>(irq, TOPOLOGY_LEAF, level));
    let outermost = levels.take_while(|[_, _, ecx, _]| ecx >> 8 & 0xFF != 0).last();
    outermost.map_or(0, |[shift, _, _, apic_id]| apic_id >> (shift & 0x1F))
}

/// This CPU's [`Features::core`].
pub(super) fn core_kind<M: Machine>(irq: &IrqOff) -> u32 {
    let is_hybrid = M::x86(irq).and_then(|x86| x86.intel).is_some_and(|pmu| pmu.is_hybrid);
    match leaf::<M>(irq, HYBRID_LEAF, 0).filter(|_| is_hybrid) {
        None => Features::CORE_UNIFORM,
        Some([eax, ..]) if eax >> 24 == ATOM => Features::CORE_EFFICIENCY,
        Some(_) => Features::CORE_PERFORMANCE,
    }
}
