//! Finds and reads a CPU's tables on disk.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::json::{self, Row};
use super::{Entries, cores, map};
use crate::cpu::X86;

/// The most bytes in a map file, and in all the tables of one CPU.
const MAP_MAX: u64 = 1 << 20;
const TABLES_MAX: u64 = 16 << 20;
/// The most files that one CPU's tables may be in.
const FILES_MAX: usize = 256;
/// The most kinds of core that one table may name. Each gets a copy of the events that name none.
const KINDS_MAX: usize = 8;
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
        let names = parse_file(&map_file, MAP_MAX, |text| map::tables(text, cpu.0))
            .map_err(|problem| vec![problem])?;
        let directory = map_file.parent().unwrap_or(&map_file);
        let paths: Vec<_> = names.iter().map(|(name, _)| directory.join(name)).collect();
        if paths.is_empty() || paths.iter().any(|path| is_absent(path)) {
            continue;
        }
        let files = files_of(&paths).map_err(|problem| vec![problem])?;
        let mut problems = Vec::new();
        let tables = files.iter().zip(&names);
        let tables =
            tables.map(|(files, &(_, kind))| (kind, rows(cpu, files, &mut problems))).collect();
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

/// The files of each table, which is one file or a directory of them, unless they are too much.
fn files_of(tables: &[PathBuf]) -> Result<Vec<Vec<PathBuf>>, String> {
    let (mut all, mut count, mut bytes) = (Vec::new(), 0, 0u64);
    for table in tables {
        let files = if table.is_dir() { json_files(table) } else { Ok(vec![table.clone()]) };
        let files = files.map_err(|error| format!("{}: {error}", table.display()))?;
        for file in &files {
            count += 1;
            bytes = bytes.saturating_add(fs::metadata(file).map_or(0, |file| file.len()));
            let excess = match (count > FILES_MAX, bytes > TABLES_MAX) {
                (true, _) => format!("past the limit of {FILES_MAX} files"),
                (_, true) => too_large(TABLES_MAX),
                _ => continue,
            };
            return Err(format!("{}: {excess} for all of a CPU's tables", file.display()));
        }
        all.push(files);
    }
    Ok(all)
}

fn too_large(limit: u64) -> String {
    format!("larger than the limit of {} MiB", limit >> 20)
}

/// The rows of one table.
fn rows(cpu: X86, files: &[PathBuf], problems: &mut Vec<String>) -> Vec<Row> {
    let (mut rows, mut kinds) = (Vec::new(), BTreeSet::new());
    for file in files {
        let parse = |text: &str| {
            let rows = json::parse(cpu, text)?;
            kinds.extend(rows.iter().filter_map(|row| row.core.clone()));
            match kinds.len() {
                ..=KINDS_MAX => Ok(rows),
                _ => Err(format!("field Unit: past the limit of {KINDS_MAX} kinds of core")),
            }
        };
        match parse_file(file, TABLES_MAX, parse) {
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
fn parse_file<T>(
    path: &Path,
    limit: u64,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, String> {
    read(path, limit)
        .map_err(|error| error.to_string())
        .and_then(|bytes| parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{FEFF}')))
        .map_err(|problem| format!("{}: {problem}", path.display()))
}

fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if metadata.len() > limit {
        return Err(io::Error::other(too_large(limit)));
    }
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(limit).read_to_end(&mut bytes)?;
    match bytes[..] {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => Err(io::Error::other("UTF-16; save it as UTF-8")),
        [0x1F, 0x8B, ..] => Err(io::Error::other("compressed; unpack it with gunzip")),
        _ => Ok(bytes),
    }
}
