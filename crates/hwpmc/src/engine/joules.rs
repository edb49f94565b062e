//! Sharing out each package's energy among one owner's samples, so that none is in two of them.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use pmc_abi::ENERGY_DOMAINS;

use crate::classes::EnergyMeter;
use crate::support::{List, Shared, SpinLock};
use crate::{IrqOff, Kernel, Pinned, Result, Sleepable};

#[derive(Default)]
struct Domain {
    /// The meter's reading up to which all is accounted for.
    mark: AtomicU64,
    /// What was used before the last pause, and is in no sample yet.
    left_over: AtomicU64,
}

impl Domain {
    fn advance(&self, now: u64) -> u64 {
        now.saturating_sub(self.mark.fetch_max(now, SeqCst))
    }
}

/// One package's energy. It counts while one of the owner's counters samples on one of its CPUs.
pub(super) struct Account<K: Kernel> {
    samplers: SpinLock<K, u32>,
    domains: [Domain; ENERGY_DOMAINS],
}

pub(super) struct Ledger<K: Kernel>(List<K, Account<K>>);

impl<K: Kernel> Ledger<K> {
    pub fn new(cx: &mut Sleepable, packages: u32) -> Result<Shared<K, Self>> {
        let account = |_: &mut Sleepable| {
            Ok(Account { samplers: SpinLock::new(0), domains: Default::default() })
        };
        let accounts = List::filled(cx, packages as usize, account)?;
        Shared::new(cx, Self(accounts))
    }

    pub fn of(&self, package: u32) -> Option<&Account<K>> {
        self.0.get(package as usize)
    }
}

impl<K: Kernel> Account<K> {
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
    pub fn take(&self, cpu: &Pinned, meter: &dyn EnergyMeter) -> [Option<u64>; ENERGY_DOMAINS] {
        core::array::from_fn(|index| {
            let (domain, now) = (self.domains.get(index)?, meter.microjoules(cpu, index)?);
            Some(domain.advance(now).wrapping_add(domain.left_over.swap(0, SeqCst)))
        })
    }
}
