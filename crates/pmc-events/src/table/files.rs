//! Finds and reads a CPU's tables on disk.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::json::{self, Row};
use super::{Entries, cores, map};
use crate::cpu::X86;

/// The most bytes in one file.
const FILE_MAX: u64 = 16 << 20;
const FREEBSD_SOURCE: &str = "/usr/src/lib/libpmc/pmu-events/arch/x86";
/// Where the map file may be, so that `pmu-events` itself can be named.
const MAP_FILES: [&str; 2] = ["mapfile.csv", "arch/x86/mapfile.csv"];
/// The one JSON file among Linux's tables that is not a list.
const NOT_A_TABLE: &str = "metricgroups.json";

/// Where tables are looked for, in order.
pub(crate) fn default_directories() -> Vec<PathBuf> {
    let chosen = env::var_os("PMC_EVENTS_DIR").filter(|path| !path.is_empty()).map(PathBuf::from);
    let installed = env::current_exe()
        .ok()
        .and_then(|program| Some(program.parent()?.parent()?.join("share/pmc/events")));
    chosen.into_iter().chain(installed).chain([FREEBSD_SOURCE.into()]).collect()
}

/// The events in the first of `directories` that has tables for `cpu`, or a message for each
/// damaged file. Nothing is taken from a damaged set: the missing part may be what shows that an
/// event differs between the kinds of core.
pub(super) fn load(cpu: X86, directories: &[PathBuf]) -> Result<Entries, Vec<String>> {
    for map_file in directories.iter().flat_map(|path| MAP_FILES.map(|name| path.join(name))) {
        if is_absent(&map_file) {
            continue;
        }
        let names = parse_file(&map_file, |text| map::tables(text, cpu.0)).map_err(|e| vec![e])?;
        let directory = map_file.parent().unwrap_or(&map_file);
        let paths: Vec<_> = names.iter().map(|(name, _)| directory.join(name)).collect();
        if paths.is_empty() || paths.iter().any(|path| is_absent(path)) {
            continue;
        }
        let mut problems = Vec::new();
        let tables = paths.iter().zip(&names);
        let tables =
            tables.map(|(path, &(_, kind))| (kind, rows(cpu, path, &mut problems))).collect();
        if !problems.is_empty() {
            return Err(problems);
        }
        let entries = cores::common(cpu, tables);
        if !entries.is_empty() {
            return Ok(entries);
        }
    }
    Ok(Entries::new())
}

fn is_absent(path: &Path) -> bool {
    let kind = fs::metadata(path).err().map(|error| error.kind());
    matches!(kind, Some(ErrorKind::NotFound | ErrorKind::NotADirectory))
}

/// The rows of the table at `path`, which is one file or a directory of them.
fn rows(cpu: X86, path: &Path, problems: &mut Vec<String>) -> Vec<Row> {
    let files = if path.is_dir() { json_files(path) } else { Ok(vec![path.to_owned()]) };
    let files = files.map_err(|error| problems.push(format!("{}: {error}", path.display())));
    let mut rows = Vec::new();
    for file in files.unwrap_or_default() {
        match parse_file(&file, |text| json::parse(cpu, text)) {
            Ok(more) => rows.extend(more),
            Err(problem) => problems.push(problem),
        }
    }
    rows
}

fn json_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_ascii_lowercase();
        if name.ends_with(".json") && !name.starts_with('.') && name != NOT_A_TABLE {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

/// Gives the file's text to `parse`, and puts its path before any error.
fn parse_file<T>(path: &Path, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, String> {
    read(path)
        .map_err(|error| error.to_string())
        .and_then(|bytes| parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{FEFF}')))
        .map_err(|problem| format!("{}: {problem}", path.display()))
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if metadata.len() > FILE_MAX {
        let limit = FILE_MAX >> 20;
        return Err(io::Error::other(format!("larger than the limit of {limit} MiB")));
    }
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(FILE_MAX).read_to_end(&mut bytes)?;
    Ok(bytes)
}
