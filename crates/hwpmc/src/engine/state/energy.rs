//! Sharing out each package's energy among one owner's samples, so that none is in two of them.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use pmc_abi::ENERGY_DOMAINS;

use crate::class::EnergyMeter;
use crate::support::{List, Shared, SpinLock};
use crate::{IrqOff, Kernel, Pinned, Result, Sleepable};

#[derive(Default)]
struct Domain {
    /// The meter's reading at the last sample, or when sampling last began or ended.
    mark: AtomicU64,
    /// What was used between the last sample and the end of sampling. The next sample gets it.
    left_over: AtomicU64,
}

impl Domain {
    fn advance(&self, now: u64) -> u64 {
        now.saturating_sub(self.mark.fetch_max(now, SeqCst))
    }
}

/// One package's energy. It counts while one of the owner's counters samples on one of its CPUs.
pub(crate) struct PackageEnergy<K: Kernel> {
    samplers: SpinLock<K, u32>,
    domains: [Domain; ENERGY_DOMAINS],
}

pub(crate) struct EnergyAccounts<K: Kernel>(List<K, PackageEnergy<K>>);

impl<K: Kernel> EnergyAccounts<K> {
    pub fn new(cx: &mut Sleepable, packages: u32) -> Result<Shared<K, Self>> {
        let account = |_: &mut Sleepable| {
            Ok(PackageEnergy { samplers: SpinLock::new(0), domains: Default::default() })
        };
        let accounts = List::filled(cx, packages as usize, account)?;
        Shared::new(cx, Self(accounts))
    }

    pub fn of(&self, package: u32) -> Option<&PackageEnergy<K>> {
        self.0.get(package as usize)
    }
}

impl<K: Kernel> PackageEnergy<K> {
    /// Takes note that a counter has begun or ceased to sample on this CPU.
    pub fn set_sampling(&self, irq: &IrqOff, meter: &dyn EnergyMeter, begins: bool) {
        let mut samplers = self.samplers.lock(irq);
        let others = if begins { *samplers } else { samplers.wrapping_sub(1) };
        *samplers = others.wrapping_add(begins.into());
        if others == 0 {
            for (domain, now) in self.domains.iter().zip(meter.all(irq)) {
                let used = domain.advance(now.unwrap_or(0));
                domain.left_over.fetch_add(if begins { 0 } else { used }, SeqCst);
            }
        }
    }

    /// The microjoules that are in no sample yet.
    pub fn collect(&self, cpu: &Pinned, meter: &dyn EnergyMeter) -> [Option<u64>; ENERGY_DOMAINS] {
        core::array::from_fn(|index| {
            let (domain, now) = (self.domains.get(index)?, meter.microjoules(cpu, index)?);
            Some(domain.advance(now).wrapping_add(domain.left_over.swap(0, SeqCst)))
        })
    }
}
