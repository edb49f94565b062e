//! The operations that describe the machine, its rows and its events.

use core::sync::atomic::Ordering;

use pmc_abi::op::{ClassInfo, CpuInfo, DriverStats, EventInfo, RowInfo};
use pmc_abi::rules::{Refusal, Rows};
use pmc_abi::{CounterId, EVENT_SOFT_COUNT, EVENT_SOFT_FIRST, Flags, NAME_MAX};
use zerocopy::FromZeros;

use super::{Driver, Registry, Statistic, machine_cpus};
use crate::classes::RowName;
use crate::support::List;
use crate::{Kernel, Result, Sleepable};

impl<K: Kernel> Driver<K> {
    pub(super) fn cpu_info(&self) -> CpuInfo {
        let mut info = CpuInfo {
            cpu_type: self.cpu_type().0,
            cpus: K::cpu_count(),
            rows: self.classes.rows(),
            class_count: self.classes.entries().len() as u32,
            ..CpuInfo::new_zeroed()
        };
        for (to, class) in info.classes.iter_mut().zip(self.classes.entries()) {
            let from = class.info;
            *to = ClassInfo {
                class: from.class.0,
                caps: from.caps.bits(),
                width: from.width,
                rows: from.rows,
            };
        }
        info
    }

    pub(super) fn driver_stats(&self) -> DriverStats {
        DriverStats {
            intr_ignored: self.statistic(Statistic::InterruptsIgnored) as u32,
            intr_processed: self.statistic(Statistic::InterruptsProcessed) as u32,
            syscalls: self.statistic(Statistic::Syscalls) as u32,
            syscall_errors: self.statistic(Statistic::SyscallErrors) as u32,
            ..DriverStats::default()
        }
    }

    pub(super) fn row_info(&self, cx: &mut Sleepable, cpu: u32) -> Result<List<K, RowInfo>> {
        machine_cpus::<K>().check(cpu)?;
        let mut infos = List::with_capacity(cx, self.classes.rows() as usize)?;
        self.registry.with(cx, |cx, registry| {
            let rows = self.rows(cx, registry, Some(cpu), None);
            for class in self.classes.entries() {
                for own in 0..class.info.rows {
                    let mut info = row_state(cx, registry, &rows, cpu, class.first_row + own);
                    info.name = row_name(class.ops.describe(), own);
                    info.class = class.info.class.0;
                    infos.push(cx, info)?;
                }
            }
            Ok(())
        })?;
        Ok(infos)
    }

    /// The register from which the caller can read a counter that counts the caller alone.
    pub(super) fn msr(&self, cx: &mut Sleepable, id: CounterId) -> Result<u32> {
        let counter = self.callers_counter(cx, id)?;
        let only_owner = counter
            .control
            .with(cx, |control| matches!(&*control.targets, [only] if only.is(&counter.owner)));
        if !only_owner || counter.flags.contains(Flags::DESCENDANTS) {
            return Err(Refusal::NotPrivate);
        }
        let class = self.classes.entries().get(counter.class);
        class.and_then(|class| class.ops.msr(id.row() - class.first_row)).ok_or(Refusal::NoRegister)
    }
}

/// Hands each software event that the kernel has now to `take`.
pub(super) fn soft_events<K: Kernel>(
    cx: &mut Sleepable,
    mut take: impl FnMut(&mut Sleepable, &EventInfo) -> Result<()>,
) -> Result<()> {
    for code in EVENT_SOFT_FIRST..EVENT_SOFT_FIRST + EVENT_SOFT_COUNT {
        if let Some(name) = K::soft_event_name(cx, code) {
            take(cx, &EventInfo { name, code })?;
        }
    }
    Ok(())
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
        counter.id.row() == row
            && counter.id.cpu().is_none_or(|its| its == cpu)
            && K::caller_sees(cx, counter.owner.handle(registry))
    });
    if let Some(counter) = user {
        info.owner = counter.owner.pid;
        info.mode = counter.id.mode() as u32;
        info.event = counter.event;
        info.flags = counter.flags.bits();
        info.period = counter.period.load(Ordering::Relaxed);
    }
    info
}

fn row_name(name: RowName, row: u32) -> [u8; NAME_MAX] {
    let (text, digits) = match name {
        RowName::Plain(text) => (text, [None, None]),
        RowName::Numbered(text) => (text, [(row >= 10).then_some(row / 10), Some(row % 10)]),
    };
    let bytes = text.bytes().chain(digits.into_iter().flatten().map(|digit| b'0' + digit as u8));
    let mut name = [0; NAME_MAX];
    name.iter_mut().zip(bytes.take(NAME_MAX - 1)).for_each(|(to, from)| *to = from);
    name
}
