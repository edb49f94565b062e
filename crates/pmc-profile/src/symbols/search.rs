//! Finding a log's files, and their separate debug files, under a root.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection};
use pmclog::hex;

use super::debuginfod::{self, Download};
use super::elf;

const DEBUG: &str = "/usr/lib/debug";

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Where files are looked for.
#[derive(Clone, Debug)]
pub(crate) struct Root {
    /// The top of the tree that the log's paths are in, unless that is this machine's.
    pub top: Option<PathBuf>,
    /// How to ask a server for a debug file that is not there, if that may be done.
    pub download: Option<Download>,
}

impl Root {
    pub fn new(top: Option<PathBuf>) -> Self {
        Self { top, download: None }
    }

    fn fetch(&self, id: &[u8]) -> Option<PathBuf> {
        debuginfod::fetch(id, self.download?, |path| has_build_id(path, id))
    }

    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.top.as_ref().map_or_else(
            || path.to_owned(),
            |root| root.join(path.strip_prefix("/").unwrap_or(path)),
        )
    }

    /// FreeBSD's kernel or a module, whose path is as the loader or `kldload` was given it.
    pub fn kernel_file(&self, path: &Path) -> PathBuf {
        // Only a bare name is an installed file's. `./hwpmc.ko` is not the one in `/boot/kernel`.
        let is_bare = path.file_name() == Some(path.as_os_str());
        let homes = ["/boot/kernel", "/boot/modules"].into_iter().filter(|_| is_bare);
        let mut installed = homes.map(|home| self.join(Path::new(home).join(path)));
        installed.find(|path| path.is_file()).unwrap_or_else(|| self.join(path))
    }

    /// The dynamic linker that a program names.
    pub fn interpreter(&self, program: &Path) -> Option<Vec<u8>> {
        let bytes = elf::map(&self.join(program)).ok()?;
        let name = object::File::parse(&*bytes).ok()?.section_by_name(".interp")?.data().ok()?;
        name.split(|&byte| byte == 0).next().map(<[u8]>::to_vec)
    }

    fn by_build_id(&self, id: &[u8]) -> Option<PathBuf> {
        let (first, rest) = id.split_first()?;
        Some(self.join(format!("{DEBUG}/.build-id/{first:02x}/{}.debug", hex(rest))))
    }

    /// The debug file of `file`, which is at `found`. It must be of the same build.
    pub fn debug_file(&self, file: &object::File<'_>, found: &Path) -> Option<PathBuf> {
        let (id, link) = (file.build_id().ok().flatten(), file.gnu_debuglink().ok().flatten());
        let home = found.parent()?;
        let unrooted =
            self.top.as_ref().and_then(|root| home.strip_prefix(root).ok()).unwrap_or(home);
        let under =
            |tree: &str, top: &str| Some(self.join(tree).join(unrooted.strip_prefix(top).ok()?));
        // FreeBSD's packages have a tree of their own.
        let homes = [
            Some(home.to_owned()),
            Some(home.join(".debug")),
            under(DEBUG, "/"),
            under("/usr/local/lib/debug", "/usr/local"),
            under("/usr/local/lib/debug", "/"),
        ];
        let own_name = found.file_name().map(|name| Path::new(name).with_added_extension("debug"));
        let name = link.map(|(name, _)| path_of(name).to_owned()).or(own_name)?;
        let linked = homes.into_iter().flatten().map(|directory| directory.join(&name));
        let mut candidates = id.and_then(|id| self.by_build_id(id)).into_iter().chain(linked);
        let local = candidates.find(|path| match id {
            _ if path == found => false,
            Some(id) => has_build_id(path, id),
            None => elf::map(path)
                .is_ok_and(|bytes| link.is_some_and(|(_, crc)| crc == crc32fast::hash(&bytes))),
        });
        local.or_else(|| self.fetch(id.filter(|_| !file.has_debug_symbols())?))
    }

    /// The file into which `dwz` has moved what the debug file at `found` shares with others.
    pub fn supplement(&self, file: &object::File<'_>, found: &Path) -> Option<PathBuf> {
        let (name, id) = file.gnu_debugaltlink().ok()??;
        let name = path_of(name);
        let named = if name.is_absolute() { self.join(name) } else { found.parent()?.join(name) };
        std::iter::once(named)
            .chain(self.by_build_id(id))
            .find(|path| has_build_id(path, id))
            .or_else(|| self.fetch(id))
    }
}

pub(crate) fn has_build_id(path: &Path, id: &[u8]) -> bool {
    elf::map(path).is_ok_and(|bytes| {
        object::File::parse(&*bytes).and_then(|file| file.build_id()) == Ok(Some(id))
    })
}
