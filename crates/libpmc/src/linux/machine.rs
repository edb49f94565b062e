//! The machine's CPUs, and the rows that the library keeps for it.

use std::fs;

use pmc_abi::op::RowInfo;
use pmc_abi::rules::row_bit;
use pmc_abi::{Caps, Class, CpuType, SOFT_ROWS};
use zerocopy::FromZeros;

use super::extras::SYSFS;
use super::hardware;
use super::ledger::Ledger;
use crate::{ClassInfo, Error, Machine, Result};

pub(super) fn probe() -> Result<Machine> {
    let soft = Caps::READ | Caps::WRITE | Caps::INTERRUPT | Caps::USER | Caps::SYSTEM;
    let mut classes =
        vec![ClassInfo { class: Class::SOFT, caps: soft, width: 64, rows: SOFT_ROWS }];
    if cfg!(target_arch = "x86_64") {
        classes.push(ClassInfo { class: Class::TSC, caps: Caps::READ, width: 64, rows: 1 });
    }
    let x86 = hardware::this_cpu();
    let (mut pmu_classes, why_no_pmu) = hardware::classes(x86.as_ref(), &|pmu| {
        fs::exists(format!("/sys/bus/event_source/devices/{pmu}")).unwrap_or(false)
    });
    classes.append(&mut pmu_classes);
    classes.extend(SYSFS.energy_class());
    Ok(Machine {
        cpu: x86.map(|x86| x86.id.into()),
        why_no_pmu,
        cpu_type: x86.map_or(CpuType::GENERIC, |x86| x86.id.cpu_type()).to_string(),
        cpu_count: cpu_list("present")?.last().map_or(0, |last| last + 1),
        active_cpus: cpu_list("online")?,
        classes,
        is_stock: false,
        abilities: crate::Abilities::all(),
    })
}

pub(super) fn cpu_list(name: &str) -> Result<Vec<u32>> {
    let path = format!("/sys/devices/system/cpu/{name}");
    let text = fs::read_to_string(&path).map_err(|cause| Error::system(&path, cause))?;
    Ok(cpus_in(&text))
}

/// The CPUs in one of the kernel's lists, such as `0-3,8`.
pub(super) fn cpus_in(text: &str) -> Vec<u32> {
    let ranges = text.trim().split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    });
    ranges.flatten().collect()
}

/// The set of rows that `class` has.
pub(super) fn rows_of(machine: &Machine, class: Class) -> u64 {
    let rows = (0..).zip(classes_by_row(machine)).filter(|(_, (owner, _))| *owner == class);
    rows.fold(0, |set, (row, _)| set | row_bit(row))
}

/// Each row's class, and its number in that class.
fn classes_by_row(machine: &Machine) -> impl Iterator<Item = (Class, u32)> {
    machine.classes.iter().flat_map(|info| (0..info.rows).map(|own| (info.class, own)))
}

pub(super) fn describe_rows(machine: &Machine, ledger: &Ledger, cpu: u32) -> Vec<RowInfo> {
    let rows = ledger.rows(Some(cpu), 0);
    let describe = |(row, (class, own)): (u32, (Class, u32))| {
        let mut info = RowInfo {
            class: class.0,
            enabled: rows.is_enabled(row).into(),
            disposition: rows.disposition(row) as u32,
            owner: -1,
            ..RowInfo::new_zeroed()
        };
        let name = match class {
            Class::TSC => class.to_string(),
            Class::SOFT => format!("{class}{own}"),
            _ => format!("{class}-{own}"),
        };
        info.name[..name.len()].copy_from_slice(name.as_bytes());
        let mut entries = ledger.entries.iter();
        if let Some(entry) =
            entries.find(|e| e.id.row() == row && e.id.cpu().is_none_or(|its| its == cpu))
        {
            (info.owner, info.mode) = (entry.owner, entry.id.mode() as u32);
            (info.event, info.period) = (entry.event, entry.period);
        }
        info
    };
    (0..).zip(classes_by_row(machine)).map(describe).collect()
}
