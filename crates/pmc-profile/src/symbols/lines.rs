//! Source lines and inlined functions, from DWARF.

use std::borrow::Cow;
use std::rc::Rc;

use addr2line::gimli::{DwarfSections, EndianSlice, RunTimeEndian};
use addr2line::{LookupContinuation, LookupResult};
use foldhash::HashMap;
use object::{Object, ObjectKind, ObjectSection, RelocationKind, RelocationTarget};

use super::binary::Binary;
use super::demangle::readable;
use super::elf;
use super::search::Root;
use super::split::SplitUnits;
use crate::profile::{Line, Place};

/// Gives each of a binary's places its lines. What cannot be read is left without.
pub(crate) fn add(root: &Root, binary: &Binary, places: &mut [&mut Place]) -> Option<()> {
    let path = binary.debug_file.as_ref().or(binary.file.as_ref())?;
    let bytes = elf::map(path).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let shared = root.supplement(&file, path).and_then(|path| elf::map(&path).ok());
    let shared = shared.as_ref().and_then(|bytes| sections(&object::File::parse(&**bytes).ok()?));
    let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let (own, kept) = (sections(&file)?, typed_arena::Arena::new());
    let split =
        SplitUnits::new(root, [Some(path), binary.file.as_ref()].into_iter().flatten(), &kept);
    let dwarf = own.borrow_with_sup(shared.as_ref(), |data| EndianSlice::new(data, endian));
    let context = addr2line::Context::from_dwarf(dwarf).ok()?;

    let (mut names, mut sources) = (HashMap::default(), HashMap::default());
    for place in places {
        let mut lookup = context.find_frames(place.lookup_address);
        let frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(split.load(&load))
                }
            }
        };
        let Ok(mut frames) = frames else { continue };
        while let Ok(Some(frame)) = frames.next() {
            let (source, number) = frame.location.map_or((None, None), |at| (at.file, at.line));
            let inlined = frame.function.map(|function| function.name.slice());
            place.lines.push(Line {
                inlined: inlined.map(|name| {
                    Rc::clone(names.entry(name).or_insert_with(|| readable(name).into()))
                }),
                source: source.map(|path| {
                    Rc::clone(
                        sources.entry(path).or_insert_with(|| crate::text(path.as_bytes()).into()),
                    )
                }),
                number: number.unwrap_or(0),
            });
        }
        // The outermost is the function itself, which has its symbol's name in every report. An
        // inlined function without a name would get that name too, and so look like a recursion.
        let Some(outermost) = place.lines.pop() else { continue };
        place.lacks_inlined = place.lines.iter().any(|line| line.inlined.is_none());
        place.lines.retain(|line| line.inlined.is_some());
        place.lines.push(Line { inlined: None, ..outermost });
    }
    Some(())
}

fn sections<'a>(file: &object::File<'a>) -> Option<DwarfSections<Cow<'a, [u8]>>> {
    let load = |name: &str| {
        let is_unused = name.starts_with(".debug_loc") || name.starts_with(".debug_mac");
        let Some(section) = file.section_by_name(name).filter(|_| !is_unused) else {
            return Ok(Cow::default());
        };
        let mut data = section.uncompressed_data()?;
        if file.kind() == ObjectKind::Relocatable {
            relocate(file, &section, data.to_mut());
        }
        object::Result::Ok(data)
    };
    DwarfSections::load(|id| load(id.name())).ok()
}

/// A FreeBSD module is an object file, whose DWARF has no addresses yet.
fn relocate(file: &object::File<'_>, section: &object::Section<'_, '_>, data: &mut [u8]) {
    let addresses = elf::section_addresses(file);
    for (offset, relocation) in section.relocations() {
        let size = usize::from(relocation.size() / 8).min(8);
        if let (RelocationKind::Absolute, RelocationTarget::Symbol(index)) =
            (relocation.kind(), relocation.target())
            && let Ok(symbol) = file.symbol_by_index(index)
            && let Some(field) =
                data.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size))
        {
            let value =
                elf::address_of(file, &symbol, &addresses).wrapping_add_signed(relocation.addend());
            field.copy_from_slice(&value.to_le_bytes()[..size]);
        }
    }
}
