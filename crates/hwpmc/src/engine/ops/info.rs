//! The operations that describe the machine, its rows and its events.

use core::sync::atomic::Ordering;

use pmc_abi::op::{ClassInfo, CpuInfo, DriverStats, RowInfo};
use pmc_abi::rules::{Refusal, Rows};
use pmc_abi::{CounterId, Flags, newer};
use zerocopy::FromZeros;

use super::driver::{Driver, machine_cpus};
use crate::class::RowName;
use crate::engine::state::Registry;
use crate::engine::stats::Statistic;
use crate::support::{List, Name};
use crate::{Kernel, Result, Sleepable};

impl<K: Kernel> Driver<K> {
    pub(crate) fn cpu_info(&self) -> CpuInfo {
        let mut info = CpuInfo {
            cpu_type: self.identity.cpu_type.0,
            cpus: K::cpu_count(),
            rows: self.runtime.classes.rows(),
            ..CpuInfo::new_zeroed()
        };
        let classes = self.runtime.classes.entries().iter().map(|class| ClassInfo {
            class: class.info.class.0,
            caps: class.info.caps.bits(),
            width: class.info.width,
            rows: class.info.rows,
        });
        let aliases = classes.clone().filter_map(|class| newer::alias(&class));
        for (to, class) in info.classes.iter_mut().zip(classes.chain(aliases)) {
            *to = class;
            info.class_count += 1;
        }
        info
    }

    /// A statistic's sum over all CPUs.
    pub fn statistic(&self, statistic: Statistic) -> u64 {
        match statistic {
            Statistic::Merges => {
                self.runtime.queues.all().map(|it| it.merges.load(Ordering::Relaxed)).sum()
            }
            _ => self.runtime.stats.sum(statistic),
        }
    }

    pub(crate) fn driver_stats(&self) -> DriverStats {
        DriverStats {
            intr_ignored: self.statistic(Statistic::InterruptsIgnored) as u32,
            intr_processed: self.statistic(Statistic::InterruptsProcessed) as u32,
            syscalls: self.statistic(Statistic::Syscalls) as u32,
            syscall_errors: self.statistic(Statistic::SyscallErrors) as u32,
            intr_bufferfull: self.statistic(Statistic::SamplingStalls) as u32,
            buffer_requests: self.statistic(Statistic::BufferRequests) as u32,
            buffer_requests_failed: self.statistic(Statistic::BufferRequestsFailed) as u32,
            log_sweeps: self.statistic(Statistic::LogSweeps) as u32,
        }
    }

    pub(crate) fn row_info(&self, cx: &mut Sleepable, cpu: u32) -> Result<List<K, RowInfo>> {
        machine_cpus::<K>().check(cpu)?;
        let mut infos = List::with_capacity(cx, self.runtime.classes.rows() as usize)?;
        self.registry.with(cx, |cx, registry| {
            for class in self.runtime.classes.entries() {
                let rows = self.rows(cx, registry, class, Some(cpu), None);
                for own in 0..class.info.rows {
                    let mut info = row_state(cx, registry, &rows, cpu, class.first_row + own);
                    info.name = match class.ops.describe() {
                        RowName::Plain(text) => Name::new().add(text.as_bytes()).0,
                        RowName::Numbered(text) => Name::new().number(text, own.into(), 10, 1).0,
                    };
                    info.class = class.info.class.0;
                    infos.push(cx, info)?;
                }
            }
            Ok(())
        })?;
        Ok(infos)
    }

    /// What one of the caller's counters can do.
    pub(crate) fn caps(&self, cx: &mut Sleepable, id: CounterId) -> Result<u32> {
        let class = self.callers_counter(cx, id)?.id.class();
        let entry = self.runtime.classes.find(class).ok_or(Refusal::NoSuchCounter)?;
        Ok(newer::reported_caps(class, entry.info.caps.bits()))
    }

    /// The register from which the caller can read a counter that counts the caller alone.
    pub(crate) fn msr(&self, cx: &mut Sleepable, id: CounterId) -> Result<u32> {
        let counter = self.callers_counter(cx, id)?;
        let only_owner = counter.control.with(cx, |control| counter.counts_only_owner(control));
        if !only_owner || counter.flags.contains(Flags::DESCENDANTS) {
            return Err(Refusal::NotPrivate);
        }
        counter.class.msr(counter.own_row).ok_or(Refusal::NoRegister)
    }
}

/// A row's state. Of the counters that have it, this names one whose owner the caller may see.
fn row_state<K: Kernel>(
    cx: &mut Sleepable,
    registry: &Registry<K>,
    rows: &Rows,
    cpu: u32,
    row: u32,
) -> RowInfo {
    let mut info = RowInfo {
        enabled: rows.is_enabled(row).into(),
        disposition: rows.disposition(row) as u32,
        owner: -1,
        ..RowInfo::new_zeroed()
    };
    let user = registry.counters.iter().find(|counter| {
        counter.has_row(row)
            && counter.id.cpu().is_none_or(|its| its == cpu)
            && K::caller_sees(cx, counter.owner.handle(registry))
    });
    if let Some(counter) = user {
        info.owner = counter.owner.pid;
        info.mode = counter.id.mode() as u32;
        info.event = counter.event;
        info.flags = (counter.flags & Flags::all()).bits();
        info.period = counter.period.load(Ordering::Relaxed);
    }
    info
}
