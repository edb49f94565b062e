//! Finds a sampled file, checks that it is the build that was sampled, and reads its symbols.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::{Object, ObjectSection};
use pmclog::hex;
use pmclog::linux::DELETED;

use super::search::{Root, path_of};
use super::table::SymbolTable;
use super::{elf, kallsyms, pack, stubs};
use crate::files::Held;
use crate::packed::{Layout, Names};
use crate::text;

/// How much newer than its samples a file may seem, since both times are in whole seconds.
const SLACK_SECONDS: i64 = 2;

/// The most that the symbols in a `.gnu_debugdata` section may unpack to.
const UNPACKED_MAX: usize = 256 << 20;

const AS_OFFSETS: &str = "its addresses are shown as offsets";

#[derive(Debug, Default)]
pub(crate) struct Binary {
    /// The path at which it was looked for, and its file name, both safe to print.
    pub path: String,
    pub name: String,
    pub build_id: String,
    pub in_kernel: bool,
    /// The file, if it is the one that was sampled.
    pub file: Option<PathBuf>,
    pub layout: Option<Layout>,
    /// The file, if it is not at its path. `file` then names this descriptor.
    held: Option<Held>,
    pub debug_file: Option<PathBuf>,
    pub table: SymbolTable,
    pub is_stripped: bool,
    /// The log's names for it, if they stand in for the file.
    pub packed: Option<Arc<Names>>,
    /// The warning, if it is missing or is not the build that was sampled.
    pub problem: Option<String>,
}

/// What is known of a file before it is read.
pub(super) struct Wanted<'a> {
    pub path: &'a [u8],
    pub build_id: &'a [u8],
    pub in_kernel: bool,
    /// When it was first mapped, in seconds since 1970.
    pub mapped: Option<i64>,
    pub held: Option<Held>,
    pub packed: Option<&'a Arc<Names>>,
}

impl Binary {
    /// One that has only its name, and where to look for it.
    pub(super) fn unread(root: &Root, wanted: &Wanted<'_>) -> (Self, PathBuf) {
        let &Wanted { path, build_id, in_kernel, .. } = wanted;
        // The file that has its name now may be the same build.
        let is_identified =
            !build_id.is_empty() || wanted.held.is_some() || wanted.packed.is_some();
        let path = path.strip_suffix(DELETED).filter(|_| is_identified).unwrap_or(path);
        let place = match (path.starts_with(b"["), in_kernel) {
            (true, _) => path_of(path).to_owned(),
            (_, true) => root.kernel_file(path_of(path)),
            _ => root.join(path_of(path)),
        };
        let binary = Self {
            path: text(place.as_os_str().as_bytes()),
            name: text(place.file_name().map_or(b"[unknown]", OsStrExt::as_bytes)),
            build_id: hex(build_id),
            in_kernel,
            held: wanted.held.clone(),
            ..Self::default()
        };
        (binary, place)
    }

    pub(super) fn load(root: &Root, wanted: &Wanted<'_>) -> Self {
        let (mut binary, place) = Self::unread(root, wanted);
        let is_complete = wanted.packed.is_some_and(|names| names.is_complete);
        if !wanted.path.starts_with(b"[") || wanted.held.is_some() {
            binary.problem = binary.read(root, &place, wanted).err();
        } else if wanted.in_kernel && !is_complete {
            match kallsyms::read(root, wanted.path, wanted.build_id) {
                Ok(table) => binary.table = table,
                Err(why) => binary.problem = Some(format!("no symbols for {}: {why}", binary.path)),
            }
        }
        binary.file.take_if(|_| binary.problem.is_some() && wanted.packed.is_some());
        if let Some(names) = wanted.packed.filter(|_| is_complete || binary.file.is_none()) {
            (binary.table, binary.layout) = (pack::table_of(names), names.layout.clone());
            (binary.is_stripped, binary.problem) =
                (names.is_stripped, names.problem.as_deref().map(pack::checked));
            binary.packed = Some(Arc::clone(names));
        }
        binary
    }

    /// Whether anything has been found out about it.
    pub fn is_known(&self) -> bool {
        self.layout.is_some() || !self.table.is_empty()
    }

    fn read(&mut self, root: &Root, place: &Path, wanted: &Wanted<'_>) -> Result<(), String> {
        let (path, build_id) = (&self.path, wanted.build_id);
        let unreadable = |why: &dyn std::fmt::Display| {
            format!(
                "cannot read \"{path}\": {why}; {AS_OFFSETS}; -r names the root of a copy of the sampled files"
            )
        };
        let source = self.held.as_ref().map_or(place.to_owned(), Held::path);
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
        let own_root = self.held.as_ref().and_then(Held::root).map(|top| Root::new(Some(top)));
        let in_own_root = own_root.and_then(|root| root.debug_file(&file, &root.join(place)));
        self.debug_file = in_own_root.or_else(|| root.debug_file(&file, place));
        let separate = self.debug_file.as_ref().and_then(|path| elf::map(path).ok());
        let embedded = separate.is_none().then(|| embedded_symbols(&file)).flatten();
        if let Some(Ok(debug)) =
            separate.as_deref().or(embedded.as_deref()).map(object::File::parse)
        {
            elf::add_functions(&debug, self.in_kernel, &mut table);
            self.is_stripped &= debug.symbols().next().is_none();
        }
        self.table = table.sorted();
        if !self.in_kernel {
            stubs::add(&file, wanted.path.starts_with(b"["), &mut self.table);
        }
        (self.file, self.layout) = (Some(source.clone()), Some(Layout::of(&file)));
        match (
            build_id,
            wanted.mapped.filter(|_| !wanted.path.starts_with(b"[")),
            source.metadata(),
        ) {
            ([], Some(mapped), Ok(file)) if file.mtime() > mapped.saturating_add(SLACK_SECONDS) => {
                let (than, since) = match self.in_kernel {
                    true => ("the boot", "since it was loaded, its names are wrong; load and"),
                    false => ("its samples", "since then, its names are wrong;"),
                };
                Err(format!(
                    "\"{path}\" is newer than {than}, and the log has no build ID for it: if it has been rebuilt {since} sample it again"
                ))
            }
            _ => Ok(()),
        }
    }
}

/// The file of symbols that Fedora compresses into each of its stripped ones.
fn embedded_symbols(file: &object::File<'_>) -> Option<Vec<u8>> {
    let mut packed = file.section_by_name(".gnu_debugdata")?.data().ok()?;
    // Pages that are never written cost nothing.
    let mut room = std::io::Cursor::new(vec![0; UNPACKED_MAX].into_boxed_slice());
    lzma_rs::xz_decompress(&mut packed, &mut room).ok()?;
    Some(room.get_ref()[..room.position() as usize].to_vec())
}
