//! The counters of Arm's PMUv3.

mod counters;
mod features;
mod takeover;

use super::soft::Soft;
use crate::arch::arm64::{Arm64, Registers};
use crate::class::{Classes, Probe};
use crate::{Kernel, Result, Sleepable};

impl<M: Kernel + Registers> Probe<M> for Arm64 {
    fn register(cx: &mut Sleepable, classes: &mut Classes<M>) -> Result<()> {
        classes.register(cx, Soft::<M>::probe)?;
        let topology = classes.topology.clone();
        classes.register(cx, |cx| counters::Armv8::probe(cx, &topology))
    }
}
