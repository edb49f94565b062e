//! The files that only a live process can give: those that it has deleted, those in its own tree, the
//! vDSO, and its runtime's names for generated code.

pub(crate) mod generator;
mod process;

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pmclog::Record;
use pmclog::linux::{DELETED, directory, replaced_file};

use self::generator::Generator;
use crate::Map;
use crate::samples::Image;
use crate::symbols::search::{has_build_id, path_of};

/// Each takes a descriptor.
const HELD_MAX: usize = 256;
const ROOTS_MAX: usize = 32;

/// A path and a build ID.
type Key = (Vec<u8>, Vec<u8>);

fn through(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn identity(path: impl AsRef<Path>) -> Option<(u64, u64)> {
    path.as_ref().metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// An open file, and the root of the tree that it is in if that is not ours.
#[derive(Clone, Debug)]
pub(crate) struct Held(Arc<File>, Option<Arc<File>>);

impl Held {
    pub fn path(&self) -> PathBuf {
        through(&self.0)
    }

    pub fn root(&self) -> Option<PathBuf> {
        self.1.as_deref().map(through)
    }
}

#[derive(Debug, Default)]
struct Known {
    /// One that is at its path has no entry of its own.
    files: Map<Key, Option<Held>>,
    held: usize,
    /// The roots of other trees, by their mount namespace and their directory.
    roots: Map<[(u64, u64); 2], Arc<File>>,
    generators: Map<Key, Generator>,
    /// The path of a MAP_IN, whose build ID is in the next record.
    mapped: Vec<u8>,
}

/// Takes hold of such files as a log tells of them. Its clones share them.
#[derive(Clone, Debug, Default)]
pub struct Files(Arc<Mutex<Known>>);

impl Files {
    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the next record of a log that `is_live`, or else of one whose pids may be others' by now.
    pub fn add(&self, record: &Record<'_>, is_live: bool) {
        match *record {
            Record::MapIn { path, .. } => path.clone_into(&mut self.lock().mapped),
            Record::MappingDetail { pid: pid @ 1.., start, length, build_id, .. } => {
                let mut known = self.lock();
                let key = (known.mapped.clone(), build_id.to_vec());
                if known.held < HELD_MAX && !known.files.contains_key(&key) {
                    let found = known.find(pid, start..start.saturating_add(length), &key, is_live);
                    known.held += usize::from(matches!(found, Some(Some(_))));
                    known.files.extend(found.map(|held| (key, held)));
                }
            }
            _ => {}
        }
    }

    pub(crate) fn held(&self, key: &Key) -> Option<Held> {
        self.lock().files.get(key).cloned().flatten()
    }

    pub(crate) fn generator(&self, key: &Key) -> Option<Generator> {
        self.lock().generators.get(key).cloned()
    }

    /// Describes process `pid` as one that may generate code.
    pub(crate) fn new_generator(&self, pid: i32, born: Option<i64>) -> Generator {
        Generator::new(pid, self.lock().root_of(pid), born)
    }

    /// Keeps what the log's `nth` record of generated code is about.
    pub(crate) fn set_generator(&self, nth: u32, generator: Generator) {
        let Image { path, build_id, .. } = Image::generated(nth);
        self.lock().generators.insert((path, build_id), generator);
    }
}

impl Known {
    /// The root of a process's tree, if that is not ours.
    fn root_of(&mut self, pid: i32) -> Option<Arc<File>> {
        let tree = |home: &str| {
            Some([identity(format!("{home}/ns/mnt"))?, identity(format!("{home}/root"))?])
        };
        let home = directory(pid);
        let its = tree(&home).filter(|&its| Some(its) != tree("/proc/self"))?;
        if !self.roots.contains_key(&its) {
            self.roots.drain(..self.roots.len().saturating_sub(ROOTS_MAX));
            self.roots.insert(its, File::open(format!("{home}/root")).ok()?.into());
        }
        self.roots.get(&its).cloned()
    }

    /// Where a mapped file is, if that can be told: in hand, or else at its path.
    fn find(
        &mut self,
        pid: i32,
        range: Range<u64>,
        (path, build_id): &Key,
        is_live: bool,
    ) -> Option<Option<Held>> {
        let held = |file: File, root| Some(Some(Held(file.into(), root)));
        if path.ends_with(DELETED) {
            return held(replaced_file(pid, range, path)?, None);
        } else if path == b"[vdso]" && is_live && range.start >> 32 != 0 {
            return held(process::vdso()?, None);
        } else if !is_live || !cfg!(target_os = "linux") {
            return Some(None);
        }
        let (path, own_root) = (path_of(path), self.root_of(pid));
        let relative = path.strip_prefix("/").ok()?;
        if !build_id.is_empty() && has_build_id(path, build_id) {
            return Some(None);
        }
        // A process that has gone may have been in the same container as another.
        let others = self.roots.values().filter(|_| !build_id.is_empty());
        let mut places =
            own_root.iter().chain(others).map(|root| (through(root).join(relative), root));
        let is_it = |place: &Path| {
            place.is_file() && (build_id.is_empty() || has_build_id(place, build_id))
        };
        match places.find(|(place, _)| is_it(place)) {
            Some((place, root)) if identity(&place) != identity(path) => {
                held(File::open(place).ok()?, Some(Arc::clone(root)))
            }
            _ => build_id.is_empty().then_some(None),
        }
    }
}
