//! Where text and logs go. A run that fails to start leaves a file as it was.

use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal, Read};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::sys::stat::{fstat, stat};
use pmc_cli::{Context, Failure, Result};

use crate::plan::report::is_dash;

/// A log can hold the kernel's addresses, and what other users run.
const LOG_MODE: u32 = 0o600;

/// Whether a log's name means a host's port.
pub fn is_address(name: &str) -> bool {
    name.contains(':') && !name.starts_with(['/', '.'])
}

/// The host and the port that `option` was given.
pub fn address<'a>(name: &'a str, option: &str) -> Result<(&'a str, u16)> {
    let address = (name.rsplit_once(':'))
        .and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)));
    address.filter(|(host, _)| !host.is_empty()).ok_or_else(|| {
        Failure::usage(format!("bad address \"{name}\" for {option}: give HOST:PORT with the port as a number, or ./{name} for a file"))
    })
}

/// Whether what is written to one would end up in the other, and be kept there.
pub fn is_same(one: impl AsFd, other: impl AsFd) -> bool {
    let identity = |fd| fstat(fd).ok().map(|it| (it.st_dev, it.st_ino));
    let is_null =
        || identity(one.as_fd()) == stat("/dev/null").ok().map(|it| (it.st_dev, it.st_ino));
    identity(one.as_fd()) == identity(other.as_fd()) && !is_null()
}

/// Whether `log` is a file or a FIFO that `output` writes to. A socket's two directions are apart.
pub fn feeds_back(output: impl AsFd, log: &File) -> bool {
    log.metadata().is_ok_and(|it| it.is_file() || it.file_type().is_fifo()) && is_same(output, log)
}

/// Refuses to write over a program. That is what a forgotten file name asks for, as in
/// `--flamegraph ./prog arg`.
pub fn check_not_program(path: &Path) -> Result<()> {
    let Some(file) = path.metadata().ok().filter(|it| it.is_file() && it.len() > 0) else {
        return Ok(());
    };
    let mut start = Vec::new();
    // A file that cannot be read is judged by its mode alone.
    let _ = File::open(path).and_then(|file| file.take(4).read_to_end(&mut start));
    // A file system that keeps no modes shows every file as 777.
    let may_run = file.mode() & 0o111 != 0 && file.mode() & 0o777 != 0o777;
    if may_run || start.starts_with(b"\x7fELF") || start.starts_with(b"#!") {
        return Err(Failure::usage(format!(
            "cannot write to \"{}\": it is an executable; name an output file before the command, or remove this one first",
            path.display()
        )));
    }
    Ok(())
}

pub struct Output {
    file: File,
    /// Whether the file still has an earlier run's contents.
    is_stale: bool,
    /// The file, if it is new and the run has not begun.
    created: Option<PathBuf>,
}

impl Output {
    /// The file that `path` names, or standard output for `-`, or with no path `stream`.
    pub fn text(path: Option<&Path>, stream: impl AsFd) -> Result<Self> {
        match path {
            Some(path) => Self::open(path, 0o666),
            None => Ok(Self::of(stream.as_fd().try_clone_to_owned()?)),
        }
    }

    /// What `-O` names: standard output, a host's port, or a file.
    pub fn log(path: &Path) -> Result<Self> {
        let output = match path.to_str() {
            Some(name) if is_address(name) => Self::connect(name)?,
            _ => Self::open(path, LOG_MODE)?,
        };
        if output.file.is_terminal() {
            return Err(Failure::usage(
                "cannot write the log to a terminal: it is binary; name a file, or leave out -O for text",
            ));
        } else if is_same(&output.file, io::stderr()) {
            return Err(Failure::usage(
                "cannot write the log to standard error: messages would damage it; send one of them elsewhere",
            ));
        }
        Ok(output)
    }

    fn of(fd: OwnedFd) -> Self {
        Self { file: fd.into(), is_stale: false, created: None }
    }

    fn open(path: &Path, mode: u32) -> Result<Self> {
        if is_dash(path) {
            return Self::text(None, io::stdout());
        }
        // /dev/stdout and the like may be a file that the shell appends to, so they are not emptied.
        let is_stream = ["/dev", "/dev/fd"].iter().any(|it| path.parent() == Some(Path::new(it)));
        check_not_program(path)?;
        let created = path.symlink_metadata().is_err().then(|| path.to_owned());
        let file = (File::options().append(true).create(true).mode(mode).open(path))
            .context(format_args!("cannot write to \"{}\"", path.display()))?;
        let is_stale = !is_stream && file.metadata()?.is_file();
        Ok(Self { file, is_stale, created })
    }

    fn connect(name: &str) -> Result<Self> {
        let address = address(name, "-O")?;
        let stream = TcpStream::connect(address).context(format_args!(
            "cannot connect to \"{name}\", where the log's reader must be listening"
        ))?;
        Ok(Self::of(stream.into()))
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Whether beginning one of the two would empty the other.
    pub fn would_replace(&self, other: &Self) -> bool {
        (self.is_stale || other.is_stale) && is_same(&self.file, &other.file)
    }

    /// Begins a log, and takes away others' access to a file that was there before.
    pub fn begin_log(self) -> Result<File> {
        if self.file.metadata()?.is_file() {
            // This fails for a file that its owner shares with us, or where modes are not kept.
            let _ = self.file.set_permissions(Permissions::from_mode(LOG_MODE));
        }
        self.begin()
    }

    /// Empties the file, now that there is something to replace its contents.
    pub fn begin(mut self) -> Result<File> {
        self.created = None;
        if self.is_stale {
            self.file.set_len(0)?;
        }
        Ok(self.file.try_clone()?)
    }
}

/// The failure for text that would go into the log.
pub fn text_is_log() -> Failure {
    Failure::usage("cannot write text to its output: it is the log; name another file")
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(path) = &self.created {
            // At worst an empty file stays.
            let _ = fs::remove_file(path);
        }
    }
}
