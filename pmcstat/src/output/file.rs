//! Where text and logs go. A run that fails to start leaves a file as it was.

use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pmc_cli::{Context, Failure, Result};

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

pub struct Output {
    file: File,
    /// Whether the file still has an earlier run's contents.
    is_stale: bool,
    /// The file, if it is new and the run has not begun.
    created: Option<PathBuf>,
}

impl Output {
    /// The file of `-o`, or else `stream`.
    pub fn text(path: Option<&Path>, stream: impl AsFd) -> Result<Self> {
        match path {
            Some(path) => Self::open(path),
            None => Ok(Self::of(stream.as_fd().try_clone_to_owned()?)),
        }
    }

    /// What `-O` names: standard output, a host's port, or a file.
    pub fn log(path: &Path) -> Result<Self> {
        let output = match path.to_str() {
            Some("-") => Self::text(None, io::stdout())?,
            Some(name) if is_address(name) => Self::connect(name)?,
            _ => Self::open(path)?,
        };
        if output.file.is_terminal() {
            return Err(Failure::usage(
                "cannot write the log to a terminal: it is binary; name a file, or leave out -O for text",
            ));
        }
        Ok(output)
    }

    fn of(fd: OwnedFd) -> Self {
        Self { file: fd.into(), is_stale: false, created: None }
    }

    fn open(path: &Path) -> Result<Self> {
        let created = path.symlink_metadata().is_err().then(|| path.to_owned());
        let file = (File::options().append(true).create(true).open(path))
            .context(format_args!("cannot write to \"{}\"", path.display()))?;
        // /dev/stdout and the like may be a file that the shell appends to, so they are not emptied.
        let is_stream = ["/dev", "/dev/fd"].iter().any(|it| path.parent() == Some(Path::new(it)));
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

    /// Whether beginning would empty `other`.
    pub fn would_replace(&self, other: &File) -> bool {
        let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino())).ok();
        self.is_stale && identity(&self.file) == identity(other)
    }

    /// Refuses to write text over `log`.
    pub fn check_apart_from(&self, log: &File) -> Result<()> {
        if self.would_replace(log) {
            return Err(Failure::usage(
                "cannot write text to the file of -o: it is the log; name another",
            ));
        }
        Ok(())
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

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(path) = &self.created {
            // At worst an empty file stays.
            let _ = fs::remove_file(path);
        }
    }
}
