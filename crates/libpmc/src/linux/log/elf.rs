//! What a mapping's record needs from the file: its build ID and where its code was linked.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use object::NativeEndian;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};

/// The most that is read of a table or of notes, whatever the file claims.
const READ_MAX: u64 = 1 << 16;

pub(super) struct Elf {
    file: File,
    /// The offset and size of each segment of notes.
    notes: Vec<(u64, u64)>,
    /// The first executable segment's linked address, less its place in the file.
    pub code_displacement: Option<u64>,
}

fn read(file: &File, (offset, length): (u64, u64)) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length.min(READ_MAX) as usize];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

impl Elf {
    pub fn open(path: &[u8]) -> Option<Self> {
        let path = std::path::Path::new(OsStr::from_bytes(path));
        // Opening a device that someone has mapped could have effects.
        path.metadata().ok().filter(|file| path.is_absolute() && file.is_file())?;
        Self::of(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?)
    }

    pub fn of(file: File) -> Option<Self> {
        let header = &read(&file, (0, 64))?[..];
        match FileHeader64::parse(header) {
            Ok(wide) => Self::with_header(file, wide),
            Err(_) => Self::with_header(file, FileHeader32::parse(header).ok()?),
        }
    }

    fn with_header<H: FileHeader<Endian = NativeEndian>>(file: File, header: &H) -> Option<Self> {
        let (endian, entry) = (header.endian().ok()?, size_of::<H::ProgramHeader>());
        let length = u64::from(header.e_phnum(endian)) * entry as u64;
        let table = read(&file, (header.e_phoff(endian).into(), length))?;
        let (segments, _) =
            object::slice_from_bytes::<H::ProgramHeader>(&table, table.len() / entry).ok()?;
        let of_type = |kind| segments.iter().filter(move |it| it.p_type(endian) == kind);
        let notes = of_type(elf::PT_NOTE).map(|it| it.file_range(endian)).collect();
        let code_displacement = of_type(elf::PT_LOAD)
            .find(|it| it.p_flags(endian) & elf::PF_X != 0)
            .map(|it| it.p_vaddr(endian).into().wrapping_sub(it.p_offset(endian).into()));
        Some(Self { file, notes, code_displacement })
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        self.notes.iter().find_map(|&range| build_id_in(&read(&self.file, range)?))
    }
}

pub(super) fn build_id_in(notes: &[u8]) -> Option<Vec<u8>> {
    let endian = NativeEndian::default();
    let notes = NoteIterator::<FileHeader64<_>>::new(endian, 4, notes).ok()?;
    let note = notes
        .map_while(Result::ok)
        .find(|it| (it.name(), it.n_type(endian)) == (elf::ELF_NOTE_GNU, elf::NT_GNU_BUILD_ID));
    Some(note?.desc().to_vec())
}
