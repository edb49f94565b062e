//! Clock ticks: folding narrow counters in, rotating multiplexed ones, and logging samples.

use super::runtime::{Cpu, Runtime};
use super::slots::Here;
use crate::engine::stats::Statistic;
use crate::{IrqOff, Kernel};

impl<K: Kernel> Runtime<K> {
    pub fn tick(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq) else { return };
        cpu.ticks.update(|ticks| ticks.wrapping_add(1));
        K::want_ticks(irq, false);
        if self.sweep(cpu, &here) {
            self.stats.count(irq, Statistic::LogSweeps);
        }
        self.queues.get(irq).inspect(|queue| queue.watch_energy(irq, &self.classes));
        for slots in [&cpu.system, &cpu.process].into_iter().filter(|slots| slots.needs_ticks()) {
            slots.tick(&here);
        }
    }

    /// Folds in every counter of this CPU's, and logs its samples.
    pub(crate) fn catch_up(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq) else { return };
        [&cpu.system, &cpu.process].into_iter().for_each(|slots| slots.fold(&here, u64::MAX));
        self.sweep(cpu, &here);
    }

    /// Logs what the NMIs have left, and lets throttled counters interrupt again. Returns whether
    /// there were any samples.
    fn sweep(&self, cpu: &Cpu<K>, here: &Here<'_, K>) -> bool {
        let Some(queue) = self.queues.get(here.irq) else { return false };
        let had_samples = queue.drain(here.irq);
        if queue.throttle.end_throttling()
            || self.classes.entries().iter().any(|class| class.ops.must_rearm(here.irq))
        {
            [&cpu.system, &cpu.process].into_iter().for_each(|slots| slots.rearm(here));
        }
        had_samples
    }
}
