//! Mappings of code: from the kernel's records, and those that were there before.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use perf_event_open_sys::bindings::PERF_RECORD_MISC_MMAP_BUILD_ID;
use pmc_abi::log::Record;
use pmclog::linux::{modules, notes_path};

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
    /// That of an MMAP2 record, unless the memory has no name.
    pub fn from_record(raw: PerfRecord<'_>) -> Option<Self> {
        let path = Some(raw.string(72)).filter(|&path| path != b"//anon")?;
        let build_id = if raw.misc() & PERF_RECORD_MISC_MMAP_BUILD_ID == 0 {
            build_id_of(path)
        } else {
            raw.0.get(44..44 + usize::from(*raw.0.get(40)?))?.to_vec()
        };
        let (start, length, file_offset) = (raw.long(16), raw.long(24), raw.long(32));
        Some(Self { start, length, file_offset, build_id, path: path.to_vec() })
    }

    /// Those that a process has now.
    pub fn of_process(pid: i32) -> Vec<Self> {
        let parse = |line: &[u8]| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let mut text = || str::from_utf8(fields.next()?).ok();
            let ((start, end), access, offset) = (text()?.split_once('-')?, text()?, text()?);
            let path = fields.nth(2)?.trim_ascii_start();
            let (start, end, file_offset) = (hex(start)?, hex(end)?, hex(offset)?);
            (access.contains('x') && !path.is_empty()).then(|| Self {
                start,
                length: end - start,
                file_offset,
                build_id: build_id_of(&[format!("/proc/{pid}/root").as_bytes(), path].concat()),
                path: path.to_vec(),
            })
        };
        let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        maps.split(|&byte| byte == b'\n').filter_map(parse).collect()
    }

    /// The kernel's and its modules', where their addresses are not hidden from this user.
    pub fn of_kernel() -> Vec<Self> {
        let part = |module: Option<&str>, start: u64, length| {
            let notes = || fs::read(locate(&notes_path(module))).ok();
            (start != 0).then(|| Self {
                start,
                length,
                file_offset: 0,
                build_id: notes().and_then(|n| build_id_in(&n)).unwrap_or_default(),
                path: format!("[{}]", module.unwrap_or("kernel")).into_bytes(),
            })
        };
        let text = || {
            let symbols = BufReader::new(File::open(locate("/proc/kallsyms")).ok()?);
            let mut lines = symbols.lines().map_while(Result::ok);
            let first = lines.find(|line| line.ends_with(" _stext"))?;
            let start = hex(first.split(' ').next()?)?;
            // Finding `_etext` would mean reading the whole list, which takes longer than a short run.
            part(None, start, u64::MAX - start)
        };
        let list = fs::read_to_string(locate("/proc/modules")).unwrap_or_default();
        let modules =
            modules(&list).filter_map(|(name, at)| part(Some(name), at.start, at.end - at.start));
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
