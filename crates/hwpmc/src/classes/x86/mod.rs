//! The classes of x86 machines.

mod amd;
mod bank;
mod intel;
mod rapl;
mod selector;
mod tsc;
mod uncore;

use pmc_abi::Class;

use crate::arch::x86::{Amd64, Machine};
use crate::class::{Classes, Probe};
use crate::{Result, Sleepable};

impl<M: Machine> Probe<M> for Amd64 {
    fn register(cx: &mut Sleepable, classes: &mut Classes<M>) -> Result<()> {
        classes.register(cx, super::soft::Soft::<M>::probe)?;
        classes.register(cx, tsc::Tsc::<M>::probe)?;
        let intel = intel::probe::<M>(cx)?;
        classes.register(cx, |_| Ok(intel.clone().map(intel::Programmable)))?;
        classes.register(cx, |cx| intel.map_or(Ok(None), |core| intel::Fixed::new(cx, core)))?;
        for class in [Class::UCP, Class::UCF] {
            classes.register(cx, |cx| uncore::Uncore::<M>::probe(cx, class))?;
        }
        classes.register(cx, amd::Amd::<M>::probe)?;
        let topology = classes.topology.clone();
        classes.register(cx, |cx| rapl::Energy::probe(cx, topology))
    }
}
