//! The class ops table. A new class is a module here and a line in [`Classes::probe`].

mod amd;
pub(crate) mod beri;
mod energy;
mod extras;
mod intel;
mod ops;
mod sampler;
mod selector;
mod soft;
mod table;
mod topology;
mod tsc;

pub use extras::{BranchRecords, EnergyMeter, Origin};
pub use ops::{ClassInfo, ClassOps, Config, Exposure, Hit, Pace, RowName, Unfinished};
pub use table::Classes;
pub(crate) use table::{ClassRef, Entry};

use crate::support::Shared;
use crate::{Machine, Result, Sleepable};

impl<M: Machine> Classes<M> {
    /// Registers each class whose hardware is there. Rows are numbered in this order, and stock's
    /// library expects SOFT to come first.
    #[inline(never)]
    pub fn probe(cx: &mut Sleepable) -> Result<Self> {
        let topology = topology::Topology::survey(cx).and_then(|it| Shared::new(cx, it))?;
        let mut classes = Self::empty(topology.clone());
        classes.register(cx, soft::Soft::<M>::probe)?;
        classes.register(cx, tsc::Tsc::<M>::probe)?;
        let intel = intel::probe::<M>(cx)?;
        classes.register(cx, |_| Ok(intel.clone().map(intel::Programmable)))?;
        classes.register(cx, |_| Ok(intel.and_then(intel::Fixed::new)))?;
        classes.register(cx, amd::Amd::<M>::probe)?;
        classes.register(cx, beri::Beri::<M>::probe)?;
        classes.register(cx, |cx| energy::Energy::probe(cx, topology))?;
        Ok(classes)
    }
}
