//! A cgroup on Linux, or a jail on FreeBSD.

use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::world::{Outcome, Skip};

/// The option that names one.
pub const OPTION: &str = if cfg!(target_os = "linux") { "--cgroup" } else { "--jail" };

/// It lasts until it is dropped.
pub struct Service {
    /// What the tools call it.
    pub name: String,
    #[cfg(target_os = "linux")]
    directory: std::path::PathBuf,
    #[cfg(target_os = "freebsd")]
    id: i32,
}

impl Service {
    /// Runs `command` in it to its end.
    pub fn run(&self, command: Command) {
        crate::tool::Ran::of(&mut self.enclose(command)).ok();
    }

    /// How the names of this process's begin.
    #[must_use]
    pub fn prefix() -> String {
        format!(
            "{}pmc-test-{}-",
            if cfg!(target_os = "linux") { "/" } else { "" },
            std::process::id()
        )
    }
}

#[cfg(target_os = "linux")]
impl Service {
    /// Makes one whose name ends with `tail`.
    pub fn new(tail: &str) -> Outcome<Self> {
        let (mounts, name) =
            (std::fs::read_to_string("/proc/mounts").unwrap(), Self::prefix() + tail);
        let mount = |word| mounts.lines().find(|line| line.contains(word))?.split(' ').nth(1);
        let root = mount("perf_event")
            .or(mount(" cgroup2 "))
            .ok_or(Skip("no cgroups are mounted".into()))?;
        let directory = std::path::PathBuf::from(root.to_owned() + &name);
        std::fs::create_dir(&directory)
            .map_err(|error| Skip(format!("it cannot make a cgroup: {error}")))?;
        Ok(Self { name, directory })
    }

    /// Makes `command` start in it.
    #[must_use]
    pub fn enclose(&self, mut command: Command) -> Command {
        let members =
            std::fs::File::options().write(true).open(self.directory.join("cgroup.procs")).unwrap();
        // SAFETY: the closure only makes a system call.
        unsafe { command.pre_exec(move || Ok(nix::unistd::write(&members, b"0").map(drop)?)) };
        command
    }
}

#[cfg(target_os = "freebsd")]
impl Service {
    /// Makes one whose name ends with `tail`.
    pub fn new(tail: &str) -> Outcome<Self> {
        let name = Self::prefix() + tail;
        let mut words = ["name\0", &format!("{name}\0"), "path\0", "/\0", "persist\0", ""]
            .map(|it| it.as_bytes().to_vec());
        let start = |it: &mut Vec<u8>| {
            if it.is_empty() { std::ptr::null_mut() } else { it.as_mut_ptr().cast() }
        };
        let mut pieces =
            words.each_mut().map(|it| libc::iovec { iov_base: start(it), iov_len: it.len() });
        // SAFETY: each piece is a buffer of its length.
        let id = unsafe { libc::jail_set(pieces.as_mut_ptr(), 6, libc::JAIL_CREATE) };
        if id < 0 {
            Err(Skip(format!("it cannot make a jail: {}", std::io::Error::last_os_error())))
        } else {
            Ok(Self { name, id })
        }
    }

    /// Makes `command` start in it.
    #[must_use]
    pub fn enclose(&self, mut command: Command) -> Command {
        let id = self.id;
        // SAFETY: the closure only makes a system call.
        unsafe {
            command
                .pre_exec(move || Ok(nix::errno::Errno::result(libc::jail_attach(id)).map(drop)?))
        };
        command
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        #[cfg(target_os = "linux")]
        let _ = std::fs::remove_dir(&self.directory);
        #[cfg(target_os = "freebsd")]
        // SAFETY: the call takes only a number.
        let _ = unsafe { libc::jail_remove(self.id) };
    }
}
