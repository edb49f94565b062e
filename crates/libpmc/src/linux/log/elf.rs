//! What a mapping's record needs from the file: its build ID and where its code was linked.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use super::raw::Raw;

const NT_GNU_BUILD_ID: u32 = 3;
/// The most that is read of a table or of notes, whatever the file claims.
const READ_MAX: u64 = 1 << 16;

struct Segment {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    size: u64,
}

pub(super) struct Elf {
    file: File,
    segments: Vec<Segment>,
}

fn read(file: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length.min(READ_MAX) as usize];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

impl Elf {
    pub fn open(path: &[u8]) -> Option<Self> {
        let path = std::path::Path::new(OsStr::from_bytes(path));
        // Opening a device that someone has mapped could have effects.
        path.metadata().ok().filter(|file| path.is_absolute() && file.is_file())?;
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
        let header = read(&file, 0, 64).filter(|header| header.starts_with(b"\x7fELF"))?;
        let is_wide = header[libc::EI_CLASS] == libc::ELFCLASS64;
        let number = |raw: Raw<'_>, wide, narrow| {
            if is_wide { raw.long(wide) } else { raw.word(narrow).into() }
        };
        let (count_at, entry) = if is_wide { (56, 56) } else { (44, 32) };
        let count = u64::from(u16::from_ne_bytes([header[count_at], header[count_at + 1]]));
        let table = read(&file, number(Raw(&header), 32, 28), count * entry)?;
        let segments = table.chunks_exact(entry as usize).map(Raw).map(|raw| Segment {
            kind: raw.word(0),
            flags: raw.word(if is_wide { 4 } else { 24 }),
            offset: number(raw, 8, 4),
            address: number(raw, 16, 8),
            size: number(raw, 32, 16),
        });
        Some(Self { segments: segments.collect(), file })
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        let mut notes = self.segments.iter().filter(|segment| segment.kind == libc::PT_NOTE);
        notes.find_map(|notes| build_id_in(&read(&self.file, notes.offset, notes.size)?))
    }

    /// The first executable segment's linked address, less its place in the file.
    pub fn code_displacement(&self) -> Option<u64> {
        let is_code = |s: &&Segment| s.kind == libc::PT_LOAD && s.flags & libc::PF_X != 0;
        self.segments.iter().find(is_code).map(|code| code.address.wrapping_sub(code.offset))
    }
}

pub(super) fn build_id_in(mut notes: &[u8]) -> Option<Vec<u8>> {
    loop {
        let raw = Raw(notes);
        let (name, size) = (raw.word(0) as usize, raw.word(4) as usize);
        let body = 12 + name.next_multiple_of(4);
        if raw.word(8) == NT_GNU_BUILD_ID && raw.string(12) == b"GNU" {
            return notes.get(body..body + size).map(<[u8]>::to_vec);
        }
        notes = notes.get(body + size.next_multiple_of(4)..)?;
    }
}
