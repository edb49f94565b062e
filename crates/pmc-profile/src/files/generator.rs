//! A process that generates code, and the files in which its runtime names that.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{process, through};
use crate::symbols::generated::Functions;
use crate::symbols::search::Root;

#[derive(Clone, Debug)]
pub(crate) struct Generator {
    user: u32,
    /// The root of its tree, if that is not ours.
    root: Option<Arc<File>>,
    map: PathBuf,
    pub dump: Option<PathBuf>,
    /// If it began during the run, a time before that in seconds since 1970.
    born: Option<i64>,
}

impl Generator {
    pub(super) fn new(pid: i32, root: Option<Arc<File>>, born: Option<i64>) -> Self {
        // Whoever is not root samples only their own processes.
        let (user, own_pid) =
            process::identity(pid).unwrap_or((nix::unistd::geteuid().as_raw(), pid));
        Self { user, root, map: format!("/tmp/perf-{own_pid}.map").into(), dump: None, born }
    }

    fn locate(&self, path: &Path) -> PathBuf {
        Root::new(self.root.as_deref().map(through)).join(path)
    }

    pub fn has_map(&self) -> bool {
        self.locate(&self.map).exists()
    }

    /// Opens one of its files, unless that is missing, or was left by an earlier process of its pid.
    /// Anyone can put a file in `/tmp`, so another user's is refused.
    fn open(&self, path: &Path) -> Result<Option<(File, u64)>, String> {
        let opened = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(self.locate(path));
        let Ok((facts, file)) = opened.and_then(|file| Ok((file.metadata()?, file))) else {
            return Ok(None);
        };
        if ![0, self.user].contains(&facts.uid()) {
            return Err(format!(
                "\"{}\" is not used for names: it belongs to neither root nor the process's user; remove it, and sample again",
                path.display()
            ));
        }
        Ok((facts.is_file() && self.born.is_none_or(|born| facts.mtime() >= born))
            .then_some((file, facts.len())))
    }

    /// Reads its jitdump if it has one, or else its perf map.
    pub fn read(&self, functions: &mut Functions) -> Result<(), String> {
        if let Some((file, length)) =
            self.dump.as_deref().map(|path| self.open(path)).transpose()?.flatten()
        {
            functions.read_dump(file, length);
        } else if let Some((file, _)) = self.open(&self.map)? {
            functions.read_map(file);
        }
        Ok(())
    }
}
