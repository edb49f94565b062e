//! Where Linux describes its kernel, modules and processes. A log's writer and its readers both
//! look there.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// What Linux adds to the path of a file that has been deleted or replaced.
pub const DELETED: &[u8] = b" (deleted)";

/// Each module of `/proc/modules`, with the addresses that its code can have, in their order.
///
/// From Linux 6.4 on, the address is that of the code, but the size includes data that is elsewhere.
/// So a module ends at the next one, if not before.
#[must_use]
pub fn modules(list: &[u8]) -> Vec<(&[u8], Range<u64>)> {
    let lines = list.split(|&byte| byte == b'\n');
    let mut all = Vec::from_iter(lines.filter_map(|line| {
        let [name, size, _, _, _, start, ..] = Vec::from_iter(line.split(|&it| it == b' '))[..]
        else {
            return None;
        };
        let (start, size) = (str::from_utf8(start).ok()?, str::from_utf8(size).ok()?);
        let start = u64::from_str_radix(start.trim_start_matches("0x"), 16).ok()?;
        Some((name, start..start.checked_add(size.parse().ok()?)?))
    }));
    all.sort_by_key(|(_, extent)| extent.start);
    for next in 1..all.len() {
        all[next - 1].1.end = all[next - 1].1.end.min(all[next].1.start);
    }
    all
}

/// The file of ELF notes that has the build ID of a module or of the kernel, relative to the root.
#[must_use]
pub fn notes_path(module: Option<&[u8]>) -> PathBuf {
    let of_module = |name: &[u8]| [b"sys/module/", name, b"/notes/.note.gnu.build-id"].concat();
    OsStr::from_bytes(&module.map_or(b"sys/kernel/notes".to_vec(), of_module)).into()
}

/// The directory that has a process's program and mappings. Once its first thread has exited, only
/// another thread's does.
#[must_use]
pub fn directory(pid: i32) -> String {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut homes = threads.map(|thread| format!("/proc/{}", thread.file_name().display()));
    homes
        .find(|home| fs::read_link(format!("{home}/exe")).is_ok())
        .unwrap_or(format!("/proc/{pid}"))
}

/// If `path` is that of a deleted file, the file that process `pid` still has at `range`. Only root
/// can open a library in this way.
#[must_use]
pub fn replaced_file(pid: i32, range: Range<u64>, path: &[u8]) -> Option<File> {
    let home = path.ends_with(DELETED).then(|| directory(pid))?;
    let links =
        [format!("{home}/map_files/{:x}-{:x}", range.start, range.end), format!("{home}/exe")];
    let is_it = |link: &String| {
        fs::read_link(link).is_ok_and(|target| target.as_os_str().as_bytes() == path)
            && fs::metadata(link).is_ok_and(|file| file.is_file())
    };
    links.into_iter().filter(is_it).find_map(|link| File::open(link).ok())
}
