//! What a profile needs from an ELF file: its layout and its functions.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use memmap2::Mmap;
use object::elf::{PF_X, SHF_ALLOC, SHF_EXECINSTR, SHT_NOTE};
use object::{
    Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol, SectionFlags, SectionKind,
    SegmentFlags, SymbolKind,
};

use super::table::SymbolTable;
use crate::packed::{Layout, Segment};
use crate::samples::Base;

const PAGE: u64 = 4096;

/// Maps a file. Callers drop the mapping soon, because reading a truncated file raises SIGBUS.
pub(crate) fn map(path: &Path) -> io::Result<Mmap> {
    // Opening a FIFO would wait, and opening a device could have effects.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // SAFETY: the bytes are only parsed, with bounds checks. Linkers and installers replace a file,
    // and do not rewrite it in place.
    unsafe { Mmap::map(&File::open(path)?) }
}

fn has_flag(section: &object::Section<'_, '_>, flag: u32) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(flag) != 0)
}

/// Each section's address, by its index. In a module, FreeBSD's kernel puts one after the other.
pub(crate) fn section_addresses(file: &object::File<'_>) -> Vec<u64> {
    let mut next = 0u64;
    let place = |section: object::Section<'_, '_>| {
        let is_note = matches!(section.kind(), SectionKind::Note | SectionKind::Elf(SHT_NOTE));
        if file.kind() != ObjectKind::Relocatable {
            section.address()
        } else if has_flag(&section, SHF_ALLOC) && section.size() > 0 && !is_note {
            let start = next.checked_next_multiple_of(section.align()).unwrap_or(next);
            next = start.saturating_add(section.size());
            start
        } else {
            0
        }
    };
    std::iter::once(0).chain(file.sections().map(place)).collect()
}

/// Where a symbol is, given the [`section_addresses`].
pub(crate) fn address_of(
    file: &object::File<'_>,
    symbol: &object::Symbol<'_, '_>,
    sections: &[u64],
) -> u64 {
    let section = symbol.section_index().filter(|_| file.kind() == ObjectKind::Relocatable);
    symbol.address().wrapping_add(section.and_then(|at| sections.get(at.0)).map_or(0, |&base| base))
}

pub(crate) fn add_functions(file: &object::File<'_>, in_kernel: bool, table: &mut SymbolTable) {
    let sections = section_addresses(file);
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        let (SymbolKind::Text, Some(index), Ok(name @ [_, ..])) =
            (symbol.kind(), symbol.section_index(), symbol.name_bytes())
        else {
            continue;
        };
        let start = address_of(file, &symbol, &sections);
        // The kernel keeps all its symbols, so one without a size ends at the next. Elsewhere the
        // next may have been stripped.
        let end = match (symbol.size(), file.section_by_index(index), sections.get(index.0)) {
            (0, Ok(section), Some(base)) if in_kernel => base.saturating_add(section.size()),
            (size, ..) => start.saturating_add(size.max(1)),
        };
        let unversioned = name.split(|&byte| byte == b'@').next().filter(|name| !name.is_empty());
        table.add(unversioned.unwrap_or(name), start..end, symbol.size() > 0, symbol.is_global());
    }
}

impl Layout {
    pub fn of(file: &object::File<'_>) -> Self {
        let executable = file.segments().filter(
            |segment| matches!(segment.flags(), SegmentFlags::Elf { p_flags } if p_flags & PF_X != 0),
        );
        let segments: Vec<_> = executable
            .map(|s| Segment { address: s.address(), offset: s.file_range().0, size: s.size() })
            .collect();
        let addresses = section_addresses(file);
        let hull = |a: Range<u64>, b: Range<u64>| a.start.min(b.start)..a.end.max(b.end);
        let range = |start: u64, size| start..start.saturating_add(size);
        let code = (file.sections().zip(&addresses[1..]))
            .filter(|(section, _)| has_flag(section, SHF_EXECINSTR) && section.size() > 0)
            .map(|(section, &start)| range(start, section.size()))
            .reduce(hull)
            .or_else(|| segments.iter().map(|s| range(s.address, s.size)).reduce(hull));
        let Range { start, end } = code.unwrap_or_default();
        Self { segments, start, end, is_fixed: file.kind() == ObjectKind::Executable }
    }

    /// The linked address of a position, if there is code at it.
    pub fn address(&self, base: Base, position: u64) -> Option<u64> {
        let address = match base {
            Base::File => self.segments.iter().find_map(|segment| {
                let within =
                    position.checked_sub(segment.offset).filter(|&at| at <= segment.size)?;
                segment.address.checked_add(within)
            })?,
            Base::Code => position.checked_add(self.segments.first()?.address / PAGE * PAGE)?,
            Base::Kernel(start) if self.is_fixed => position.checked_add(start)?,
            Base::Linked | Base::Interpreter | Base::Kernel(_) => position,
        };
        // A return address can be just past the end.
        (self.start..=self.end).contains(&address).then_some(address)
    }

    /// Where in the file a linked address is.
    pub fn offset(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let within = address.checked_sub(segment.address).filter(|&at| at <= segment.size)?;
            segment.offset.checked_add(within)
        })
    }
}
