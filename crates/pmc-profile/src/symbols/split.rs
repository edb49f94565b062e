//! Split DWARF: the units that a compiler has left in `.dwo` files, or that are gathered in a `.dwp`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::SplitDwarfLoad;
use addr2line::gimli::{self, Dwarf, DwarfPackage, EndianSlice, RunTimeEndian, SectionId};
use object::{Object, ObjectSection};
use typed_arena::Arena;

use super::elf;
use super::search::{Root, path_of};

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;

pub(super) struct SplitUnits<'a, 'r> {
    root: &'r Root,
    /// The directories of the file and of its debug file.
    homes: Vec<PathBuf>,
    package: Option<DwarfPackage<Reader<'a>>>,
    kept: &'a Arena<Vec<u8>>,
}

/// Hands `read` a loader of the split sections of the file at `path`.
fn with_sections<'a, T>(
    path: &Path,
    kept: &'a Arena<Vec<u8>>,
    read: impl FnOnce(&dyn Fn(SectionId) -> gimli::Result<Reader<'a>>) -> gimli::Result<T>,
) -> Option<T> {
    let bytes = elf::map(path).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let load = |id: SectionId| {
        let data =
            id.dwo_name().and_then(|name| file.section_by_name(name)?.uncompressed_data().ok());
        Ok(EndianSlice::new(
            kept.alloc(data.unwrap_or_default().into_owned()),
            RunTimeEndian::Little,
        ))
    };
    read(&load).ok()
}

impl<'a, 'r> SplitUnits<'a, 'r> {
    pub fn new<'p>(
        root: &'r Root,
        files: impl Iterator<Item = &'p PathBuf> + Clone,
        kept: &'a Arena<Vec<u8>>,
    ) -> Self {
        let empty = EndianSlice::new(&[], RunTimeEndian::Little);
        let package = |file: &PathBuf| {
            with_sections(&file.with_added_extension("dwp"), kept, |load| {
                DwarfPackage::load(load, empty)
            })
        };
        let homes = files.clone().filter_map(|file| Some(file.parent()?.to_owned())).collect();
        Self { root, homes, package: { files }.find_map(package), kept }
    }

    /// The unit that a skeleton asks for, if one with its id can be found.
    pub fn load(&self, wanted: &SplitDwarfLoad<Reader<'a>>) -> Option<Arc<Dwarf<Reader<'a>>>> {
        let packaged =
            self.package.as_ref().and_then(|it| it.find_cu(wanted.dwo_id, &wanted.parent).ok()?);
        let alone = || {
            let name = path_of(wanted.path?.slice());
            let compiled =
                self.root.join(path_of(wanted.comp_dir.map_or(&[], |it| it.slice())).join(name));
            let moved = self.homes.iter().filter_map(|home| Some(home.join(name.file_name()?)));
            std::iter::once(compiled).chain(moved).find_map(|path| {
                let mut unit = with_sections(&path, self.kept, |load| Dwarf::load(load))?;
                unit.make_dwo(&wanted.parent);
                let id = unit.unit(unit.units().next().ok()??).ok()?.dwo_id;
                (id == Some(wanted.dwo_id)).then_some(unit)
            })
        };
        packaged.or_else(alone).map(Arc::new)
    }
}
