//! Which rows each class has, and how they are described.

use pmc_abi::Class;
use pmc_abi::op::RowInfo;
use pmc_abi::rules::row_bit;
use zerocopy::FromZeros;

use super::RowTable;
use crate::Machine;

/// The set of rows that `class` has.
pub(crate) fn rows_of(machine: &Machine, class: Class) -> u64 {
    let rows = (0..).zip(classes_by_row(machine)).filter(|(_, (owner, _))| *owner == class);
    rows.fold(0, |set, (row, _)| set | row_bit(row))
}

/// Each row's class, and its number in that class.
fn classes_by_row(machine: &Machine) -> impl Iterator<Item = (Class, u32)> {
    machine.classes.iter().flat_map(|info| (0..info.rows).map(|own| (info.class, own)))
}

pub(crate) fn describe_rows(machine: &Machine, table: &RowTable, cpu: u32) -> Vec<RowInfo> {
    let rows = table.rows(Some(cpu), 0);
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
        let mut entries = table.entries.iter();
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
