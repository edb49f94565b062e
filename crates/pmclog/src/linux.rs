//! Where Linux describes its kernel and modules. A log's writer and its readers both look there.

use std::ops::Range;

/// The name and addresses of each module in the text of `/proc/modules`.
pub fn modules(list: &str) -> impl Iterator<Item = (&str, Range<u64>)> {
    list.lines().filter_map(|line| {
        let [name, size, _, _, _, start, ..] = Vec::from_iter(line.split(' '))[..] else {
            return None;
        };
        let start = u64::from_str_radix(start.trim_start_matches("0x"), 16).ok()?;
        Some((name, start..start.checked_add(size.parse().ok()?)?))
    })
}

/// The file of ELF notes that has the build ID of a module, or of the kernel.
#[must_use]
pub fn notes_path(module: Option<&str>) -> String {
    let of_module = |name| format!("/sys/module/{name}/notes/.note.gnu.build-id");
    module.map_or("/sys/kernel/notes".to_owned(), of_module)
}
