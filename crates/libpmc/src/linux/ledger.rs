//! The runtime directory, through which one user's programs share rows.
//!
//! Each file is lines of decimal numbers. `disabled` has a CPU and its set of rows per line.
//! `calls` has the number of calls and of failed ones. `owner-PID` has a counter per line: its id,
//! event and period, then its targets. Its owner holds a POSIX lock on it, which no child inherits
//! and which ends with an exec or an exit.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use nix::fcntl::{FcntlArg, fcntl};
use nix::unistd::geteuid;
use pmc_abi::CounterId;
use pmc_abi::rules::{Relation, Rows, row_bit};

use crate::error::OrRefuse;
use crate::{Error, ErrorKind, Result};

/// A counter, as other programs see it.
#[derive(Clone)]
pub(super) struct Entry {
    pub owner: i32,
    pub id: CounterId,
    pub event: u32,
    pub period: u64,
    pub targets: Vec<i32>,
}

/// The directory's state, locked until this is dropped. Where there is no directory that can be
/// trusted, it has only the caller's own counters.
pub(super) struct Ledger {
    pub path: PathBuf,
    lock: io::Result<File>,
    caller: i32,
    pub entries: Vec<Entry>,
    disabled: BTreeMap<u32, u64>,
}

fn directory() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    // Under sudo this can still name the other user's directory.
    let is_ours = |path: &PathBuf| path.metadata().is_ok_and(|dir| dir.uid() == geteuid().as_raw());
    variable("PMC_RUNTIME_DIR")
        .or_else(|| Some(variable("XDG_RUNTIME_DIR").filter(is_ours)?.join("pmc")))
        .unwrap_or_else(|| env::temp_dir().join(format!("pmc-{}", geteuid())))
}

fn lock_directory(path: &Path) -> io::Result<File> {
    let open =
        || File::options().read(true).custom_flags(libc::O_DIRECTORY | libc::O_NOFOLLOW).open(path);
    let dir = open().or_else(|_| {
        DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| open())
    })?;
    let metadata = dir.metadata()?;
    if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("it belongs to another user, or others may write to it"));
    }
    dir.lock()?;
    Ok(dir)
}

fn read_lines(path: &Path) -> Vec<Vec<u64>> {
    let numbers = |line: &str| line.split_whitespace().map(|word| word.parse().ok()).collect();
    fs::read_to_string(path).unwrap_or_default().lines().filter_map(numbers).collect()
}

/// Replaces a file's text without emptying it first, which would make ext4 write it to the disk.
fn overwrite(file: &File, text: &str) -> io::Result<()> {
    file.write_all_at(text.as_bytes(), 0)?;
    if file.metadata()?.len() > text.len() as u64 {
        file.set_len(text.len() as u64)
    } else {
        Ok(())
    }
}

/// Takes a POSIX lock on the whole file, unless another process has one.
fn try_lock(file: &File) -> nix::Result<i32> {
    let whole =
        libc::flock { l_type: libc::F_WRLCK as i16, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(file, FcntlArg::F_SETLK(&whole))
}

impl Ledger {
    /// Locks the directory at `path`, for a caller that only writes to it.
    pub fn lock_unread(path: PathBuf, caller: i32, own: Vec<Entry>) -> Self {
        Self { lock: lock_directory(&path), path, caller, entries: own, disabled: BTreeMap::new() }
    }

    /// Reads the directory, and removes the files of owners that have died.
    pub fn lock(caller: i32, own: Vec<Entry>) -> Self {
        let mut this = Self::lock_unread(directory(), caller, own);
        if this.lock.is_err() {
            return this;
        }
        for line in read_lines(&this.path.join("disabled")) {
            if let [cpu, rows] = line[..] {
                this.disabled.insert(cpu as u32, rows);
            }
        }
        for file in fs::read_dir(&this.path).into_iter().flatten().flatten() {
            let owner = file
                .file_name()
                .to_str()
                .and_then(|name| name.strip_prefix("owner-")?.parse().ok());
            // Closing any descriptor of our own file would drop our lock on it.
            if let Some(owner) = owner.filter(|&owner| owner != caller) {
                this.read_owner(owner, &file.path());
            }
        }
        this
    }

    fn read_owner(&mut self, owner: i32, path: &Path) {
        if File::options().write(true).open(path).is_ok_and(|file| try_lock(&file).is_ok()) {
            let _ = fs::remove_file(path);
            return;
        }
        for line in read_lines(path) {
            if let [id, event, period, ref targets @ ..] = line[..] {
                let targets = targets.iter().map(|&pid| pid as i32).collect();
                self.entries.push(Entry {
                    owner,
                    id: CounterId(id as u32),
                    event: event as u32,
                    period,
                    targets,
                });
            }
        }
    }

    /// The rows as the caller sees them from `cpu`, if it wants one in `turn`.
    pub fn rows(&self, cpu: Option<u32>, turn: u32) -> Rows {
        let mut rows = Rows::seen_from(cpu);
        for entry in &self.entries {
            let relation = if entry.owner == self.caller {
                Relation::Owned(turn)
            } else if entry.targets.contains(&self.caller) {
                Relation::Target
            } else {
                Relation::Stranger
            };
            rows.add_counter(entry.id, relation);
        }
        self.disabled.iter().for_each(|(&cpu, &disabled)| rows.add_disabled(cpu, disabled));
        rows
    }

    /// Rewrites the caller's file. Counting goes on without it, so a failure is not reported.
    pub fn publish(&self, file: &mut Option<File>, own: &[Entry]) {
        let path = self.path.join(format!("owner-{}", self.caller));
        if own.is_empty() {
            let _ = file.take().map(|_| fs::remove_file(&path));
            return;
        }
        if file.is_none() && self.lock.is_ok() {
            let opened = File::options().write(true).create(true).truncate(false).open(&path);
            *file = opened.ok().filter(|file| try_lock(file).is_ok());
        }
        if let Some(file) = file {
            let line = |entry: &Entry| {
                let targets: String = entry.targets.iter().map(|pid| format!(" {pid}")).collect();
                format!("{} {} {}{targets}\n", entry.id.0, entry.event, entry.period)
            };
            let text: String = own.iter().map(line).collect();
            let _ = overwrite(file, &text);
        }
    }

    pub fn set_row_enabled(mut self, cpu: u32, row: u32, enabled: bool) -> Result<()> {
        if !enabled {
            self.rows(Some(cpu), 0).check_disable(row).or_refuse()?;
        }
        let rows = self.disabled.entry(cpu).or_default();
        *rows = if enabled { *rows & !row_bit(row) } else { *rows | row_bit(row) };
        let text: String =
            self.disabled.iter().map(|(cpu, rows)| format!("{cpu} {rows}\n")).collect();
        let unusable = |cause: &io::Error| {
            let why = Error::os(ErrorKind::System, cause);
            let path = self.path.display();
            let message = format!(
                "cannot keep state in {path}: {why}; set PMC_RUNTIME_DIR to a directory of your own"
            );
            Error::new(ErrorKind::System, message)
        };
        self.lock.as_ref().map_err(unusable)?;
        fs::write(self.path.join("disabled"), text).map_err(|cause| unusable(&cause))
    }

    /// Moves `pending` calls into the user's totals if it can, and returns the sum of both.
    pub fn add_calls(&self, pending: &mut (u32, u32)) -> (u32, u32) {
        if self.lock.is_err() {
            return *pending;
        }
        let path = self.path.join("calls");
        let stored = read_lines(&path).concat();
        let sum = |index: usize, more: u32| {
            stored.get(index).map_or(more, |&n| more.wrapping_add(n as u32))
        };
        let totals = (sum(0, pending.0), sum(1, pending.1));
        let file = File::options().write(true).create(true).truncate(false).open(path);
        if file.and_then(|file| overwrite(&file, &format!("{} {}\n", totals.0, totals.1))).is_ok() {
            *pending = (0, 0);
        }
        totals
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        // Closing is not enough if another thread has forked meanwhile.
        if let Ok(dir) = &self.lock {
            let _ = dir.unlock();
        }
    }
}
