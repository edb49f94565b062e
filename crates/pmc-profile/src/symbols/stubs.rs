//! The code that has no symbol: PLT stubs, and functions that only the unwind tables tell of.

use std::ops::Range;

use addr2line::gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
};

use super::table::SymbolTable;
use crate::Map;

/// Adds them to a file's sorted `table`.
pub(super) fn add(file: &object::File<'_>, is_vdso: bool, table: &mut SymbolTable) {
    let mut found = stubs(file, table);
    let jumps = if is_vdso { jumps(file) } else { Map::default() };
    // A PLT's own entry in the tables covers all its stubs.
    let functions = described(file)
        .unwrap_or_default()
        .into_iter()
        .filter(|range| table.find(range.start).is_none());
    found.extend(functions.map(|range| {
        let name = jumps.get(&range.start).and_then(|&from| table.find(from));
        (name.map_or(Vec::new(), |(name, _)| name.to_vec()), range)
    }));
    found.into_iter().for_each(|(name, range)| table.add(&name, range, true, false));
    *table = std::mem::take(table).sorted();
}

/// The range of each function that `.eh_frame` describes.
fn described(file: &object::File<'_>) -> Option<Vec<Range<u64>>> {
    let section = file.section_by_name(".eh_frame").filter(|_| file.is_64())?;
    let (bases, frames) = (
        BaseAddresses::default().set_eh_frame(section.address()),
        EhFrame::new(section.data().ok()?, LittleEndian),
    );
    let (mut entries, mut ranges) = (frames.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry {
            ranges.extend(
                partial
                    .parse(EhFrame::cie_from_offset)
                    .map(|it| it.initial_address()..it.end_address()),
            );
        }
    }
    Some(ranges)
}

/// Each stub's name and range. A stub is named after the slot that it jumps through.
fn stubs(file: &object::File<'_>, table: &SymbolTable) -> Vec<(Vec<u8>, Range<u64>)> {
    let mut slots = Map::default();
    let sections = [".plt", ".plt.sec", ".plt.got", ".iplt"]
        .into_iter()
        .filter_map(|name| file.section_by_name(name));
    for section in sections {
        let code = section.data().unwrap_or_default();
        // Without marks for indirect branches, those that are bound at once take half the room.
        let size = if section.name() == Ok(".plt.got") && code.starts_with(&[0xFF, 0x25]) {
            8
        } else {
            16
        };
        for (nth, entry) in (0..).zip(code.chunks(size as usize)) {
            let start = section.address().wrapping_add(nth * size);
            slots.extend(
                slot_of(file.architecture(), start, entry)
                    .map(|slot| (slot, start..start.saturating_add(size))),
            );
        }
    }
    let relocations =
        file.dynamic_relocations().into_iter().flatten().take_while(|_| !slots.is_empty());
    let named = relocations.filter_map(|(slot, relocation)| {
        let range = slots.get(&slot)?.clone();
        let name = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name_bytes().ok()?
            }
            // An indirect function's slot is filled by a resolver that has its name.
            _ => table.find(relocation.addend().cast_unsigned())?.0,
        };
        Some(([name, b"@plt"].concat(), range))
    });
    named.collect()
}

/// The slot that the stub at `start` jumps through.
fn slot_of(architecture: Architecture, start: u64, code: &[u8]) -> Option<u64> {
    match architecture {
        Architecture::X86_64 => {
            // A jump through a slot, after at most a mark and a prefix.
            let at = code.windows(2).take(6).position(|two| two == [0xFF, 0x25])?;
            let distance = i32::from_le_bytes(*code.get(at + 2..)?.first_chunk()?);
            Some(start.wrapping_add(at as u64 + 6).wrapping_add_signed(distance.into()))
        }
        Architecture::Aarch64 => {
            // ADRP X16 and LDR X17.
            let [page, load] =
                [0, 4].map(|at| code.get(at..)?.first_chunk().copied().map(u32::from_le_bytes));
            let (page, load) = (
                page.filter(|it| it & 0x9F00_001F == 0x9000_0010)?,
                load.filter(|it| it & 0xFFC0_03FF == 0xF940_0211)?,
            );
            let pages = ((page >> 3 & 0x1F_FFFC | page >> 29 & 3) << 11).cast_signed() >> 11;
            Some(
                (start & !0xFFF)
                    .wrapping_add_signed(i64::from(pages) << 12)
                    .wrapping_add(u64::from(load >> 10 & 0xFFF) * 8),
            )
        }
        _ => None,
    }
}

/// By its target, each exported function that is only a jump. The vDSO's work is behind those.
fn jumps(file: &object::File<'_>) -> Map<u64, u64> {
    let jump = |symbol: object::Symbol<'_, '_>| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let end = symbol.address().wrapping_add(symbol.size());
        let code = section.data_range(symbol.address(), symbol.size()).ok()??;
        let target = match (file.architecture(), code) {
            (Architecture::X86_64, &[.., 0xE9, a, b, c, d]) => {
                end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into())
            }
            (Architecture::Aarch64, &[.., a, b, c, d]) if d >> 2 == 5 => {
                (end - 4).wrapping_add_signed((i32::from_le_bytes([a, b, c, d]) << 6 >> 4).into())
            }
            _ => return None,
        };
        Some((target, symbol.address()))
    };
    file.dynamic_symbols().filter_map(jump).collect()
}
