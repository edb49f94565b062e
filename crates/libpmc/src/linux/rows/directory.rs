//! Finding the runtime directory, and opening only what is this user's alone.
//!
//! Whatever is checked is checked on a descriptor, and then used through that descriptor.

use std::ffi::OsString;
use std::fs::{DirBuilder, File, Metadata, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, io};

use nix::dir::Dir;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};

/// How long to wait for the lock. Anyone who may list the directory can hold that.
const PATIENCE: Duration = Duration::from_secs(2);

/// Where this user's directory should be.
pub(crate) fn path() -> PathBuf {
    // SAFETY: the call only reads what the kernel gave the program at its start.
    let is_set_id = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    let is_usable = |value: &OsString| !value.is_empty() && !is_set_id;
    let variable = |name| env::var_os(name).filter(is_usable).map(PathBuf::from);
    // Under sudo this can still name the other user's directory.
    let is_ours = |path: &PathBuf| path.metadata().is_ok_and(|dir| dir.uid() == geteuid().as_raw());
    let path = variable("PMC_RUNTIME_DIR")
        .or_else(|| Some(variable("XDG_RUNTIME_DIR").filter(is_ours)?.join("pmc")))
        .unwrap_or_else(|| {
            variable("TMPDIR").unwrap_or_else(|| "/tmp".into()).join(format!("pmc-{}", geteuid()))
        });
    // With a slash or a dot after its name, a link would be followed.
    path.components().collect()
}

/// Refuses what is another user's, or has one of the permission bits `exposing`.
fn check_private(metadata: &Metadata, exposing: u32) -> io::Result<()> {
    if metadata.uid() != geteuid().as_raw() {
        Err(io::Error::other(format!("it belongs to another user (uid {})", metadata.uid())))
    } else if metadata.mode() & exposing != 0 {
        Err(io::Error::other("others may write to it"))
    } else {
        Ok(())
    }
}

/// A directory that only this user can change, locked until this is dropped.
pub(crate) struct Directory {
    file: File,
    /// The write permissions of those others who may enter it.
    exposing: u32,
}

impl Directory {
    /// Opens it, after making it if need be.
    pub fn lock(path: &Path) -> io::Result<Self> {
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        let open = || File::options().read(true).custom_flags(flags).open(path);
        let file = open().or_else(|cause| match cause.kind() {
            io::ErrorKind::NotFound => {
                DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| open())
            }
            _ if path.is_symlink() => Err(io::Error::other("it is a symbolic link")),
            _ => Err(path.metadata().and_then(|it| check_private(&it, 0)).err().unwrap_or(cause)),
        })?;
        let metadata = file.metadata()?;
        check_private(&metadata, 0o022)?;
        let began = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { file, exposing: (metadata.mode() & 0o011) << 1 }),
                Err(TryLockError::Error(cause)) => return Err(cause),
                Err(TryLockError::WouldBlock) if began.elapsed() > PATIENCE => {
                    return Err(io::Error::other("another program keeps it locked"));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(200)),
            }
        }
    }

    /// Opens one of its files to read and write, and with `create` makes it if need be.
    pub fn open(&self, name: &str, create: bool) -> io::Result<File> {
        // A FIFO must not keep us waiting, nor a terminal become ours.
        let mut flags = OFlag::O_RDWR | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        flags.set(OFlag::O_CREAT, create);
        let mode = Mode::S_IRUSR | Mode::S_IWUSR;
        let file = match openat(&self.file, name, flags | OFlag::O_CLOEXEC, mode) {
            Err(nix::Error::ELOOP) => return Err(io::Error::other("it is a symbolic link")),
            result => File::from(result?),
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        } else if metadata.nlink() != 1 {
            return Err(io::Error::other("it is a hard link"));
        }
        check_private(&metadata, self.exposing).map(|()| file)
    }

    /// The names in it that are text.
    pub fn names(&self) -> Vec<String> {
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let entries = Dir::openat(&self.file, ".", flags, Mode::empty()).into_iter().flatten();
        let entries = entries.map_while(Result::ok);
        entries.filter_map(|entry| Some(entry.file_name().to_str().ok()?.to_owned())).collect()
    }

    /// Removes a file, or leaves it to the next program that looks.
    pub fn remove(&self, name: &str) {
        let _ = unlinkat(&self.file, name, UnlinkatFlags::NoRemoveDir);
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Closing is not enough if another thread has forked meanwhile.
        let _ = self.file.unlock();
    }
}
