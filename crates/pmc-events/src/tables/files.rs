//! Finds and reads a CPU's tables on disk.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::directories;
use super::map::{self, Content};

/// The most bytes in a map file, and in all the tables of one CPU.
const MAP_MAX: u64 = 1 << 20;
pub(crate) const TABLES_MAX: u64 = 16 << 20;
/// The most files that one CPU's tables may be in.
const FILES_MAX: usize = 256;
/// The one JSON file among Linux's tables that is not a list.
const NOT_A_TABLE: &str = "metricgroups.json";

/// One table's files, and its kind of core if the map gives that.
pub(crate) type TableFiles = (Option<&'static str>, Vec<PathBuf>);

/// The tables of one CPU in one directory.
pub(crate) struct Found {
    /// The directory that has the map file.
    home: PathBuf,
    pub tables: Vec<TableFiles>,
}

impl Found {
    /// The files of all its tables.
    pub fn files(&self) -> Vec<PathBuf> {
        self.tables.iter().flat_map(|(_, files)| files.clone()).collect()
    }
    /// The files beside the map file. In them `pmu-events` defines an architecture's own events,
    /// which a CPU's table only names.
    pub fn shared_files(&self) -> Result<Vec<PathBuf>, String> {
        files_of(std::slice::from_ref(&self.home)).map(|files| files.concat())
    }
}

/// The directories to look for tables in, or `None` for the default ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct Search(pub Option<Vec<PathBuf>>);

impl Search {
    /// Where tables are looked for, in order.
    pub fn directories(&self) -> Vec<PathBuf> {
        self.0.clone().unwrap_or_else(directories::searched)
    }

    /// For each directory that has all the tables of the CPU with these `spellings`, those tables,
    /// or what is wrong there. `arch` is the architecture's directory in `pmu-events`.
    pub fn tables(
        &self,
        arch: &str,
        spellings: Vec<String>,
        content: Content,
    ) -> impl Iterator<Item = Result<Found, String>> {
        let homes = self
            .directories()
            .into_iter()
            .flat_map(move |it| [it.clone(), it.join("arch").join(arch)]);
        homes.filter_map(move |home| tables_in(&home, &spellings, content).transpose())
    }
}

fn tables_in(home: &Path, spellings: &[String], content: Content) -> Result<Option<Found>, String> {
    let map_file = home.join("mapfile.csv");
    if is_absent(&map_file) {
        return Ok(None);
    }
    let names = parse_file(&map_file, MAP_MAX, |text| map::tables(text, spellings, content))?;
    let paths: Vec<_> = names.iter().map(|(name, _)| home.join(name)).collect();
    if paths.is_empty() || paths.iter().any(|path| is_absent(path)) {
        return Ok(None);
    }
    let tables = names.iter().map(|&(_, kind)| kind).zip(files_of(&paths)?).collect();
    Ok(Some(Found { home: home.to_owned(), tables }))
}

fn is_absent(path: &Path) -> bool {
    let kind = fs::metadata(path).err().map(|error| error.kind());
    matches!(kind, Some(ErrorKind::NotFound | ErrorKind::NotADirectory))
}

/// The files of each table, which is one file or a directory of them, within the limits.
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
pub(crate) fn parse_file<T>(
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
