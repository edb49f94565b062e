//! Reading the files of `/sys` and `/proc/sys`.

use std::str::FromStr;
use std::{fs, io};

use super::host::locate;
use crate::{Error, Result};

/// It has a directory for each PMU.
pub(crate) const PMUS: &str = "/sys/bus/event_source/devices";

pub(crate) fn exists(path: &str) -> bool {
    fs::exists(locate(path)).unwrap_or(false)
}

pub(crate) fn text(path: &str) -> io::Result<String> {
    fs::read_to_string(locate(path))
}

/// The names in a directory, in order.
pub(crate) fn names(path: &str) -> Vec<String> {
    let entries = fs::read_dir(locate(path)).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(entries.filter_map(|it| it.file_name().into_string().ok()));
    names.sort_unstable();
    names
}

pub(crate) fn number<T: FromStr>(path: &str) -> io::Result<T> {
    text(path)?.trim().parse().map_err(|_| io::ErrorKind::InvalidData.into())
}

pub(crate) fn cpu_list(name: &str) -> Result<Vec<u32>> {
    let path = format!("/sys/devices/system/cpu/{name}");
    let list = text(&path).map_err(|cause| Error::system(&path, cause))?;
    Ok(numbers_in(&list))
}

/// The CPUs or the bits in one of the kernel's lists, such as `0-3,8`.
pub(crate) fn numbers_in(text: &str) -> Vec<u32> {
    let ranges = text.trim().split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    });
    ranges.flatten().collect()
}
