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
            intr_bufferfull: self.statistic(Statistic::SamplingStalls) as u32,
            buffer_requests: self.statistic(Statistic::BufferRequests) as u32,
            buffer_requests_failed: self.statistic(Statistic::BufferRequestsFailed) as u32,
            log_sweeps: self.statistic(Statistic::LogSweeps) as u32,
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

    /// The register from which the caller can read a counter that counts the caller alone.
    pub(super) fn msr(&self, cx: &mut Sleepable, id: CounterId) -> Result<u32> {
        let counter = self.callers_counter(cx, id)?;
        let only_owner = counter.control.with(cx, |control| counter.counts_only_owner(control));
        if !only_owner || counter.flags.contains(Flags::DESCENDANTS) {
            return Err(Refusal::NotPrivate);
        }
        counter.class.msr(counter.own_row).ok_or(Refusal::NoRegister)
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
        info.flags = (counter.flags & Flags::all()).bits();
        info.period = counter.period.load(Ordering::Relaxed);
    }
    info
}

/// A name, padded with NULs. `core::fmt` would bring paths that can panic.
pub(super) struct Name(pub [u8; NAME_MAX]);

impl Name {
    pub fn new() -> Self {
        Self([0; NAME_MAX])
    }

    pub fn text(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// Appends as much of `text` as fits, up to any NUL.
    pub fn add(&mut self, text: &[u8]) -> &mut Self {
        let len = self.text().len();
        let room = self.0.iter_mut().take(NAME_MAX - 1).skip(len);
        room.zip(text.iter().take_while(|&&byte| byte != 0)).for_each(|(to, &from)| *to = from);
        self
    }

    /// Appends `prefix`, then `value` in upper case with at least this many digits.
    pub fn number(&mut self, prefix: &str, value: u64, radix: u64, digits: u32) -> &mut Self {
        self.add(prefix.as_bytes());
        for place in (0..digits.max(value.checked_ilog(radix).unwrap_or(0) + 1)).rev() {
            let digit = value
                .checked_div(radix.wrapping_pow(place))
                .and_then(|rest| rest.checked_rem(radix))
                .unwrap_or(0) as u8;
            self.add(&[if digit < 10 { b'0' + digit } else { b'A' + digit - 10 }]);
        }
        self
    }
}
