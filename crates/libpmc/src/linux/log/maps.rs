//! Mappings of code: from the kernel's records, and those that were there before.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStringExt;

use perf_event_open_sys::bindings::PERF_RECORD_MISC_MMAP_BUILD_ID;
use pmc_abi::log::Record;
use pmclog::linux::{directory, modules, notes_path, replaced_file};

use super::elf::{Elf, build_id_in};
use crate::linux::record::PerfRecord;
use crate::linux::sys::host::locate;

pub(super) struct Mapping {
    start: u64,
    length: u64,
    file_offset: u64,
    build_id: Vec<u8>,
    pub path: Vec<u8>,
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}

fn build_id_of(path: &[u8]) -> Vec<u8> {
    Elf::open(path).and_then(|elf| elf.build_id()).unwrap_or_default()
}

impl Mapping {
    /// That of an MMAP2 record.
    pub fn from_record(raw: PerfRecord<'_>) -> Self {
        let (start, length, file_offset) = (raw.long(16), raw.long(24), raw.long(32));
        let path = raw.string(72).to_vec();
        let mut this = Self { start, length, file_offset, build_id: Vec::new(), path };
        if raw.misc() & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 {
            let length = raw.0.get(40).map_or(0, |&length| usize::from(length));
            this.build_id = raw.0.get(44..44 + length).unwrap_or_default().to_vec();
        } else if !this.is_anonymous() {
            this.build_id = build_id_of(&this.path);
        }
        this
    }

    /// Whether the kernel has no name for it, and says `//anon` or `//toolong`.
    pub fn is_anonymous(&self) -> bool {
        self.path.starts_with(b"//")
    }

    pub fn range(&self) -> (u64, u64) {
        (self.start, self.start.saturating_add(self.length))
    }

    pub fn overlaps(&self, (start, end): (u64, u64)) -> bool {
        self.start < end && start < self.range().1
    }

    /// Those that a process has now.
    pub fn of_process(pid: i32) -> Vec<Self> {
        let home = directory(pid);
        let parse = |line: &[u8]| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let mut text = || str::from_utf8(fields.next()?).ok();
            let ((start, end), access, offset) = (text()?.split_once('-')?, text()?, text()?);
            let listed = fields.nth(2)?.trim_ascii_start();
            let (start, end, file_offset) = (hex(start)?, hex(end)?, hex(offset)?);
            if !access.contains('x') || listed.is_empty() {
                return None;
            }
            // The list writes a line end as `\012`, and a backslash as it is.
            let link = || fs::read_link(format!("{home}/map_files/{start:x}-{end:x}")).ok();
            let exact = listed.contains(&b'\\').then(link).flatten();
            let path = exact.map_or(listed.to_vec(), |path| path.into_os_string().into_vec());
            let build_id = match replaced_file(pid, start..end, &path) {
                Some(file) => Elf::of(file).and_then(|elf| elf.build_id()).unwrap_or_default(),
                None => build_id_of(&[home.as_bytes(), b"/root", &path].concat()),
            };
            Some(Self { start, length: end - start, file_offset, build_id, path })
        };
        let maps = fs::read(format!("{home}/maps")).unwrap_or_default();
        maps.split(|&byte| byte == b'\n').filter_map(parse).collect()
    }

    /// The kernel's and its modules', where their addresses are not hidden from this user.
    pub fn of_kernel() -> Vec<Self> {
        let part = |module: Option<&[u8]>, start: u64, length| {
            let notes = || fs::read(locate("/").join(notes_path(module))).ok();
            (start != 0).then(|| Self {
                start,
                length,
                file_offset: 0,
                build_id: notes().and_then(|n| build_id_in(&n)).unwrap_or_default(),
                path: [b"[", module.unwrap_or(b"kernel"), b"]"].concat(),
            })
        };
        let text = || {
            let symbols = BufReader::new(File::open(locate("/proc/kallsyms")).ok()?);
            let mut lines = symbols.split(b'\n').map_while(Result::ok);
            let first = lines.find(|line| line.ends_with(b" _stext"))?;
            let start = hex(str::from_utf8(&first).ok()?.split(' ').next()?)?;
            // Finding `_etext` would mean reading the whole list, which takes longer than a short run.
            part(None, start, u64::MAX - start)
        };
        let list = fs::read(locate("/proc/modules")).unwrap_or_default();
        let modules = (modules(&list).into_iter())
            .filter_map(|(name, at)| part(Some(name), at.start, at.end - at.start));
        text().into_iter().chain(modules).collect()
    }

    /// What was added to the file's addresses.
    pub fn load_bias(&self) -> u64 {
        let displacement = Elf::open(&self.path).and_then(|elf| elf.code_displacement);
        self.start.wrapping_sub(self.file_offset).wrapping_sub(displacement.unwrap_or(0))
    }

    pub fn records(&self, pid: i32) -> [Record<'_>; 2] {
        let Self { start, length, file_offset, ref build_id, ref path } = *self;
        [
            Record::MapIn { pid, start, path },
            Record::MappingDetail { pid, start, length, file_offset, build_id },
        ]
    }
}
