//! Finds a sampled file, checks that it is the build that was sampled, and reads its symbols.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::Object;
use pmclog::hex;
use pmclog::linux::DELETED;

use super::elf::{self, Layout};
use super::kallsyms;
use super::search::{Root, path_of};
use super::table::SymbolTable;
use crate::text;

/// How much newer than its samples a file may seem, since both times are in whole seconds.
const SLACK_SECONDS: i64 = 2;
const AS_OFFSETS: &str = "its addresses are shown as offsets";

#[derive(Debug, Default)]
pub(crate) struct Binary {
    /// The path at which it was looked for, and its file name, both safe to print.
    pub path: String,
    pub name: String,
    pub build_id: String,
    pub in_kernel: bool,
    /// The file, and its layout, if it is the one that was sampled.
    pub found: Option<(PathBuf, Layout)>,
    /// The file, if it has been deleted. `found` then names this descriptor.
    replaced: Option<Arc<File>>,
    pub debug_file: Option<PathBuf>,
    pub table: SymbolTable,
    pub is_stripped: bool,
    /// The warning, if it is missing or is not the build that was sampled.
    pub problem: Option<String>,
}

impl Binary {
    /// `mapped` is when it was first mapped, in seconds since 1970.
    pub fn load(
        root: &Root,
        path: &[u8],
        build_id: &[u8],
        in_kernel: bool,
        (mapped, replaced): (Option<i64>, Option<&Arc<File>>),
    ) -> Self {
        // The file that has its name now may be the same build.
        let is_identified = !build_id.is_empty() || replaced.is_some();
        let path = path.strip_suffix(DELETED).filter(|_| is_identified).unwrap_or(path);
        let is_file = !path.starts_with(b"[");
        let place = match (is_file, in_kernel) {
            (false, _) => path_of(path).to_owned(),
            (true, true) => root.kernel_file(path_of(path)),
            (true, false) => root.join(path_of(path)),
        };
        let mut binary = Self {
            path: text(place.as_os_str().as_bytes()),
            name: text(place.file_name().map_or(b"[unknown]", OsStrExt::as_bytes)),
            build_id: hex(build_id),
            in_kernel,
            replaced: replaced.cloned(),
            ..Self::default()
        };
        if is_file {
            binary.problem = binary.read(root, &place, build_id, mapped).err();
        } else if in_kernel {
            match kallsyms::read(root, path, build_id) {
                Ok(table) => binary.table = table,
                Err(why) => binary.problem = Some(format!("no symbols for {}: {why}", binary.path)),
            }
        }
        binary
    }

    fn read(
        &mut self,
        root: &Root,
        place: &Path,
        build_id: &[u8],
        mapped: Option<i64>,
    ) -> Result<(), String> {
        let path = &self.path;
        let unreadable = |why: &dyn std::fmt::Display| {
            format!(
                "cannot read \"{path}\": {why}; {AS_OFFSETS}; -r names the root of a copy of the sampled files"
            )
        };
        let held = self.replaced.as_ref().map(|file| format!("/proc/self/fd/{}", file.as_raw_fd()));
        let source = held.map_or(place.to_owned(), PathBuf::from);
        let bytes = elf::map(&source).map_err(|error| unreadable(&error))?;
        let file =
            object::File::parse(&*bytes).map_err(|_| unreadable(&"it is not a whole ELF file"))?;
        if !build_id.is_empty() && file.build_id() != Ok(Some(build_id)) {
            return Err(format!(
                "\"{path}\" has been rebuilt since it was sampled: its build ID differs; {AS_OFFSETS}; sample it again, or give -r the root of the old files"
            ));
        }
        let mut table = SymbolTable::default();
        elf::add_functions(&file, self.in_kernel, &mut table);
        self.is_stripped = file.symbols().next().is_none();
        self.debug_file = root.debug_file(&file, place);
        if let Some(bytes) = self.debug_file.as_ref().and_then(|path| elf::map(path).ok())
            && let Ok(debug) = object::File::parse(&*bytes)
        {
            elf::add_functions(&debug, self.in_kernel, &mut table);
            self.is_stripped &= debug.symbols().next().is_none();
        }
        self.table = table.sorted();
        self.found = Some((source.clone(), Layout::of(&file)));
        match (build_id, mapped, source.metadata()) {
            ([], Some(mapped), Ok(file)) if file.mtime() > mapped.saturating_add(SLACK_SECONDS) => {
                Err(format!(
                    "\"{path}\" is newer than its samples, and the log has no build ID for it: if it has been rebuilt, its names are wrong; sample it again"
                ))
            }
            _ => Ok(()),
        }
    }
}
