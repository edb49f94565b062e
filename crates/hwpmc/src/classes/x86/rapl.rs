//! Intel's energy counters (RAPL), which run freely, have 32 bits and belong to a package.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use pmc_abi::op::Allocate;
use pmc_abi::rules::Refusal;
use pmc_abi::{Caps, Class, CpuId, ENERGY_DOMAINS, EVENT_ENERGY_FIRST, Features};

use crate::arch::Topology;
use crate::arch::x86::Machine;
use crate::class::{ClassInfo, ClassOps, Config, EnergyMeter, RowName, first_row};
use crate::support::{List, PerCpu, Shared};
use crate::{IrqOff, Pinned, Result, Sleepable};

const UNIT: u32 = 0x606;
const COUNTERS: [u32; ENERGY_DOMAINS] = [0x611, 0x639, 0x619];
const DRAM: usize = 2;
/// Any row counts any domain, and two owners can have all three on one CPU.
const ROWS: usize = 6;
/// A row reads as microjoules. Fewer than 64 bits has the engine read it at each tick, which keeps
/// track of the register's wraps.
const WIDTH: u32 = 48;

/// Servers whose memory's energy is in units of 2^-16 J, whatever the unit register says.
const FIXED_DRAM_UNIT: [u32; 8] = [0x3F, 0x4F, 0x55, 0x56, 0x57, 0x6A, 0x6C, 0x85];
/// Silvermont and Airmont, whose unit register means something else.
const OTHER_UNITS: [u32; 5] = [0x37, 0x4A, 0x4C, 0x5A, 0x5D];

/// A row's selector is its domain.
pub(super) struct Energy<M: Machine> {
    /// For each domain that is there, the power of two by which its ticks divide a joule.
    units: [Option<u32>; ENERGY_DOMAINS],
    /// Each package's counters, extended to 64 bits.
    ticks: List<M, [AtomicU64; ENERGY_DOMAINS]>,
    topology: Shared<M, Topology<M>>,
    rows: PerCpu<M, [Cell<Option<Config>>; ROWS]>,
}

impl<M: Machine> Energy<M> {
    #[inline(never)]
    pub fn probe(cx: &mut Sleepable, topology: Shared<M, Topology<M>>) -> Result<Option<Self>> {
        let units = M::irq_off(cx, |irq| units::<M>(irq, &M::x86(irq).id));
        let Some(units) = units.filter(|units| units.iter().any(Option::is_some)) else {
            return Ok(None);
        };
        let ticks = List::filled(cx, topology.packages as usize, |_| Ok(Default::default()))?;
        let rows = PerCpu::new(cx, |_| Ok(Default::default()))?;
        Ok(Some(Self { units, ticks, topology, rows }))
    }

    fn row<'a>(&'a self, irq: &'a IrqOff, row: u32) -> Option<&'a Cell<Option<Config>>> {
        self.rows.get(irq)?.get(row as usize)
    }
}

/// A domain that the part lacks, and a hypervisor's imitation of one, fault or read 0.
fn units<M: Machine>(irq: &IrqOff, id: &CpuId) -> Option<[Option<u32>; ENERGY_DOMAINS]> {
    let is_one_of = |models: &[u32]| id.family == 6 && models.contains(&id.model);
    (id.is_intel() && !is_one_of(&OTHER_UNITS)).then_some(())?;
    let unit = M::try_rdmsr(irq, UNIT)? as u32 >> 8 & 0x1F;
    Some(core::array::from_fn(|domain| {
        M::try_rdmsr(irq, *COUNTERS.get(domain)?).filter(|&value| value as u32 != 0)?;
        Some(if domain == DRAM && is_one_of(&FIXED_DRAM_UNIT) { 16 } else { unit })
    }))
}

impl<M: Machine> EnergyMeter for Energy<M> {
    fn microjoules(&self, cpu: &Pinned, domain: usize) -> Option<u64> {
        let (unit, &msr) = ((*self.units.get(domain)?)?, COUNTERS.get(domain)?);
        let extended =
            self.ticks.get(self.topology.site(cpu.cpu()).package as usize)?.get(domain)?;
        let mut now = 0;
        // The register is read after the figure that it is compared with, so it is never behind
        // that.
        let advance = |before: u64| {
            now =
                before.wrapping_add((M::rdmsr(cpu, msr) as u32).wrapping_sub(before as u32).into());
            Some(now)
        };
        extended.fetch_update(SeqCst, SeqCst, advance).ok()?;
        Some((u128::from(now) * 1_000_000).wrapping_shr(unit) as u64)
    }
}

impl<M: Machine> ClassOps for Energy<M> {
    fn info(&self) -> ClassInfo {
        let caps = Caps::READ | Caps::WRITE;
        ClassInfo { class: Class::ENERGY, caps, width: WIDTH, rows: ROWS as u32, shareable: false }
    }

    fn describe(&self) -> RowName {
        RowName::Numbered("ENERGY-")
    }

    fn features(&self, _: &mut Sleepable, features: &mut Features) {
        let present = (0..).zip(self.units).filter(|(_, unit)| unit.is_some());
        features.energy = present.fold(0, |set, (domain, _)| set | 1 << domain);
    }

    fn allocate(&self, _: &mut Sleepable, request: &Allocate, rows: u64) -> Result<(u32, Config)> {
        let domain = request.event.wrapping_sub(EVENT_ENERGY_FIRST);
        self.units.get(domain as usize).copied().flatten().ok_or(Refusal::NoEnergy)?;
        let config = Config { selector: domain.into(), width: WIDTH, ..Config::default() };
        Ok((first_row(rows)?, config))
    }

    fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>) {
        self.row(irq, row).inspect(|row| row.set(config.copied()));
    }

    fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config> {
        self.row(irq, row)?.get()
    }

    fn read(&self, irq: &IrqOff, row: u32) -> u64 {
        let config = self.configuration(irq, row);
        config.and_then(|config| self.microjoules(irq, config.selector as usize)).unwrap_or(0)
    }

    fn energy_meter(&self) -> Option<&dyn EnergyMeter> {
        Some(self)
    }
}
