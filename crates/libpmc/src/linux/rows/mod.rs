//! The runtime directory, through which one user's programs share rows.
//!
//! Each file is lines of decimal numbers. `disabled` has a CPU and its set of rows per line.
//! `calls` has the number of calls and of failed ones. `owner-PID` has a counter per line: its id,
//! event and period, then its targets. A line with an id alone says that this counter is gone. The
//! owner holds a POSIX lock on its file, which no child inherits and which ends with an exec or an exit.

mod directory;
pub(crate) mod numbering;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};
use pmc_abi::CounterId;
use pmc_abi::rules::{Relation, Rows, row_bit};

use self::directory::Directory;
use crate::error::OrRefuse;
use crate::{Error, ErrorKind, Result};

/// The most that is read of a file.
const FILE_MAX: u64 = 4 << 20;

/// A counter, as other programs see it.
#[derive(Clone)]
pub(crate) struct Entry {
    pub owner: i32,
    pub id: CounterId,
    pub event: u32,
    pub period: u64,
    pub targets: Vec<i32>,
}

impl Entry {
    fn line(&self) -> String {
        let targets: String = self.targets.iter().map(|pid| format!(" {pid}")).collect();
        format!("{} {} {}{targets}\n", self.id.0, self.event, self.period)
    }
}

/// Who holds each row, and which rows are disabled. The directory is locked until this is dropped.
/// Where there is no directory that can be trusted, it has only the caller's own counters.
pub(crate) struct RowTable {
    pub path: PathBuf,
    directory: io::Result<Directory>,
    caller: i32,
    pub entries: Vec<Entry>,
    disabled: BTreeMap<u32, u64>,
}

fn read_lines(file: &File) -> Vec<Vec<u64>> {
    let numbers = |line: &str| line.split_whitespace().map(|word| word.parse().ok()).collect();
    let text = io::read_to_string(file.take(FILE_MAX)).unwrap_or_default();
    text.lines().filter_map(numbers).collect()
}

/// The counters in the file `name`, if it is that of an owner other than `caller`. A dead owner's
/// file is removed.
fn read_owner(directory: &Directory, name: &str, caller: i32) -> Option<Vec<Entry>> {
    // Closing any descriptor of our own file would drop our lock on it.
    let owner = name.strip_prefix("owner-")?.parse().ok().filter(|&owner| owner != caller)?;
    let file = directory.open(name, false).ok()?;
    if try_lock(&file).is_ok() {
        directory.remove(name);
        return None;
    }
    let entry = |line: Vec<u64>| {
        let [id, event, period, ref targets @ ..] = line[..] else { return None };
        let targets = targets.iter().map(|&pid| pid as i32).collect();
        Some(Entry { owner, id: CounterId(id as u32), event: event as u32, period, targets })
    };
    let mut entries = Vec::<Entry>::new();
    for line in read_lines(&file) {
        match line[..] {
            [gone] => entries.retain(|entry| entry.id.0 != gone as u32),
            _ => entries.extend(entry(line)),
        }
    }
    Some(entries)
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

impl RowTable {
    /// Locks the directory at `path`, for a caller that only writes to it.
    pub fn lock_unread(path: PathBuf, caller: i32, own: Vec<Entry>) -> Self {
        let directory = Directory::lock(&path);
        Self { directory, path, caller, entries: own, disabled: BTreeMap::new() }
    }

    /// Reads the directory, and removes the files of owners that have died.
    pub fn lock(caller: i32, own: Vec<Entry>) -> Self {
        let mut this = Self::lock_unread(directory::path(), caller, own);
        let Ok(directory) = &this.directory else { return this };
        for line in directory.open("disabled", false).iter().flat_map(read_lines) {
            if let [cpu, rows] = line[..] {
                this.disabled.insert(cpu as u32, rows);
            }
        }
        for name in directory.names() {
            this.entries.extend(read_owner(directory, &name, caller).into_iter().flatten());
        }
        this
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
        let name = format!("owner-{}", self.caller);
        match (&self.directory, file.is_some(), own.is_empty()) {
            (Ok(directory), true, true) => directory.remove(&name),
            (Ok(directory), false, false) => {
                *file = directory.open(&name, true).ok().filter(|file| try_lock(file).is_ok());
            }
            _ => {}
        }
        if own.is_empty() {
            *file = None;
        }
        if let Some(file) = file {
            let _ = overwrite(file, &String::from_iter(own.iter().map(Entry::line)));
        }
    }

    /// Adds the counter `id` to the caller's file, or with no `entry` says that it is gone.
    pub fn append(&self, file: &File, id: CounterId, entry: Option<Entry>) {
        let line = entry.map_or_else(|| format!("{}\n", id.0), |entry| entry.line());
        let _ = file.metadata().and_then(|it| file.write_all_at(line.as_bytes(), it.len()));
    }

    pub fn set_row_enabled(mut self, cpu: u32, row: u32, enabled: bool) -> Result<()> {
        if !enabled {
            self.rows(Some(cpu), 0).check_disable(row).or_refuse()?;
        }
        let rows = self.disabled.entry(cpu).or_default();
        *rows = if enabled { *rows & !row_bit(row) } else { *rows | row_bit(row) };
        let text: String =
            self.disabled.iter().map(|(cpu, rows)| format!("{cpu} {rows}\n")).collect();
        let unusable = |path: &Path, cause: &io::Error, remedy: &str| {
            let (path, why) = (path.display(), Error::os(ErrorKind::System, cause));
            Error::new(ErrorKind::System, format!("cannot keep state in {path}: {why}"))
                .with_remedy(format!("{remedy}set PMC_RUNTIME_DIR to a directory of your own"))
        };
        let directory = self.directory.as_ref().map_err(|cause| unusable(&self.path, cause, ""))?;
        (directory.open("disabled", true).and_then(|file| overwrite(&file, &text)))
            .map_err(|cause| unusable(&self.path.join("disabled"), &cause, "remove it, or "))
    }

    /// Moves `pending` calls into the user's totals if it can, and returns the sum of both.
    pub fn add_calls(&self, pending: &mut (u32, u32)) -> (u32, u32) {
        let Ok(Ok(file)) = self.directory.as_ref().map(|it| it.open("calls", true)) else {
            return *pending;
        };
        let stored = read_lines(&file).concat();
        let sum = |index: usize, more: u32| {
            stored.get(index).map_or(more, |&n| more.wrapping_add(n as u32))
        };
        let totals = (sum(0, pending.0), sum(1, pending.1));
        if overwrite(&file, &format!("{} {}\n", totals.0, totals.1)).is_ok() {
            *pending = (0, 0);
        }
        totals
    }
}
