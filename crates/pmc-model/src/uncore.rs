//! The counters that the CPUs of a package share: Zen's L3 caches and data fabric, and Nehalem's uncore.

use crate::bits::{bit, low};
use crate::{Model, Reason};

/// A unit outside the cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    /// The L3 cache of a CPU. Each two CPUs have one.
    Cache(u32),
    /// The data fabric, or the programmable counters of Nehalem's uncore.
    Package,
    /// The clock of Nehalem's uncore.
    Clock,
}

/// A selector and its counter.
type Pair = [u64; 2];

/// One package's shared registers.
#[derive(Clone, Debug)]
pub struct Uncore {
    caches: [[Pair; 6]; 2],
    package: [Pair; 16],
    clock: Pair,
    global: u64,
}

const ENABLE: u64 = 1 << 22;
/// In a selector of Zen 3's L3 cache or a later one: all slices and all cores, and both their threads.
const WHOLE_CACHE: u64 = 0b11 << 46 | 0b11 << 56;

impl Uncore {
    /// As after reset, except that each counter is about to wrap.
    pub const RESET: Self = {
        let pair = [0, 0xFFFF_FFFF_FFF0];
        Self { caches: [[pair; 6]; 2], package: [pair; 16], clock: pair, global: 0 }
    };

    /// The register that `msr` is on `cpu`, and the bits that it takes.
    fn look_up(&mut self, model: Model, cpu: u32, msr: u32) -> Option<(&mut u64, u64)> {
        let offset = |base: u32, count: u32| {
            msr.checked_sub(base).filter(|&it| it < count).map(|it| it as usize)
        };
        let (pair, is_counter, fields) = match (model, msr) {
            (Model::Nehalem, 0x391) => return Some((&mut self.global, low(8) | bit(32))),
            (Model::Nehalem, 0x394 | 0x395) => (&mut self.clock, msr == 0x394, 0b101),
            (Model::Nehalem, _) => {
                let index = offset(0x3B0, 8).or(offset(0x3C0, 8))?;
                (self.package.get_mut(index)?, msr < 0x3C0, 0xFFD6_FFFF)
            }
            (Model::Zen | Model::Zen4, 0xC001_0230..0xC001_0240) => {
                let pair = self.cache(cpu)?.get_mut(offset(0xC001_0230, 12)? >> 1)?;
                (pair, msr & 1 != 0, 0xFFFF | ENABLE | WHOLE_CACHE | 0b111 << 42 | 0b111 << 48)
            }
            (Model::Zen, _) => (
                self.package.get_mut(offset(0xC001_0240, 8)? >> 1)?,
                msr & 1 != 0,
                0x1800_000F_0040_FFFF,
            ),
            (Model::Zen4, _) => {
                (self.package.get_mut(offset(0xC001_0240, 32)? >> 1)?, msr & 1 != 0, 0x3F_0F40_FFFF)
            }
            _ => return None,
        };
        let [selector, counter] = pair;
        Some(if is_counter { (counter, low(48)) } else { (selector, fields) })
    }

    fn cache(&mut self, cpu: u32) -> Option<&mut [Pair; 6]> {
        self.caches.get_mut(cpu as usize >> 1 & 1)
    }

    /// Executes RDMSR on `cpu` of a `model`, if the register is one of these.
    pub fn rdmsr(&mut self, model: Model, cpu: u32, msr: u32) -> Option<u64> {
        self.look_up(model, cpu, msr).map(|(register, _)| *register)
    }

    /// Executes WRMSR likewise.
    pub fn wrmsr(
        &mut self,
        model: Model,
        cpu: u32,
        msr: u32,
        value: u64,
    ) -> Option<Result<(), Reason>> {
        let (register, bits) = self.look_up(model, cpu, msr)?;
        if value & !bits != 0 {
            return Some(Err(Reason::ReservedBits(value & !bits)));
        }
        *register = value;
        Some(Ok(()))
    }

    /// Makes the event that `selector` names happen `n` times in `unit`. In a cache, it counts only
    /// for a counter that takes in all cores and slices.
    pub fn cause(&mut self, model: Model, unit: Outside, selector: u64, n: u64) {
        let global = if model == Model::Nehalem { self.global } else { u64::MAX };
        let (pairs, wanted, switches) = match unit {
            Outside::Cache(cpu) => (
                self.cache(cpu).map_or(&mut [][..], |it| it),
                selector | ENABLE | WHOLE_CACHE,
                global,
            ),
            Outside::Package => (&mut self.package[..], selector | ENABLE, global),
            Outside::Clock => (core::slice::from_mut(&mut self.clock), 1, global >> 32),
        };
        for (index, [selected, counter]) in (0..16).zip(pairs) {
            if *selected == wanted && switches & bit(index) != 0 {
                *counter = counter.wrapping_add(n) & low(48);
            }
        }
    }

    /// Whether every control register is as after reset.
    pub fn is_idle(&self) -> bool {
        let mut pairs = self.caches.as_flattened().iter().chain(&self.package).chain([&self.clock]);
        self.global == 0 && pairs.all(|&[selector, _]| selector == 0)
    }
}
