//! Which package each CPU is in, and which kind of core it is.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::Features;

use super::interface::Arch;
use crate::support::{List, active_cpus, on_cpus};
use crate::{Kernel, Result, Sleepable};

/// One CPU's place.
#[derive(Clone, Copy, Default)]
pub(crate) struct Site {
    pub package: u32,
    /// As in [`Features::core`].
    pub core: u32,
}

impl Site {
    /// Its kind of core, numbered from 0.
    pub fn kind(self) -> usize {
        self.core.saturating_sub(Features::CORE_PERFORMANCE) as usize
    }
}

pub(crate) struct Topology<K: Kernel> {
    sites: List<K, Site>,
    pub packages: u32,
    /// One more than the highest [`Site::kind`].
    pub kinds: usize,
}

impl<K: Kernel> Topology<K> {
    #[inline(never)]
    pub fn survey<A: Arch<K>>(cx: &mut Sleepable) -> Result<Self> {
        let (count, active) = (K::cpu_count() as usize, active_cpus::<K>());
        let ids = List::<K, [AtomicU32; 2]>::filled(cx, count, |_| Ok(Default::default()))?;
        on_cpus::<K>(cx, &active, &|irq| {
            if let Some([package, core]) = ids.get(irq.cpu() as usize) {
                package.store(A::package_id(irq), Relaxed);
                core.store(A::core_id(irq), Relaxed);
            }
        });
        let ids = || {
            active.iter().filter_map(|cpu| {
                Some((cpu, ids.get(cpu as usize)?.each_ref().map(|id| id.load(Relaxed))))
            })
        };
        let (mut packages, mut cores) = (List::<K, u32>::new(), List::<K, u32>::new());
        for (_, [package, core]) in ids() {
            for (seen, id) in [(&mut packages, package), (&mut cores, core)] {
                if !seen.contains(&id) {
                    seen.push(cx, id)?;
                }
            }
        }
        let mut sites = List::filled(cx, count, |_| Ok(Site::default()))?;
        for (cpu, [package, core]) in ids() {
            let rank = cores.iter().filter(|&&other| other < core).count() as u32;
            if let Some(site) = sites.get_mut(cpu as usize) {
                site.package =
                    packages.iter().take_while(|&&other| other != package).count() as u32;
                site.core = A::core(core, rank, cores.len() as u32);
            }
        }
        let kinds = sites.iter().fold(1, |kinds, site| kinds.max(site.kind() + 1));
        Ok(Self { sites, packages: packages.len() as u32, kinds })
    }

    pub fn site(&self, cpu: u32) -> Site {
        self.sites.get(cpu as usize).copied().unwrap_or_default()
    }
}
