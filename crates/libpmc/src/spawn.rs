//! Running a command under counters, from its exec on.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus};
use std::sync::Arc;

use nix::errno::Errno;

use crate::backend::Backend;
use crate::{Counter, Error, ErrorKind, Group, Pmc, Result};

/// A command that [`Pmc::spawn`] has started.
///
/// ```
/// let mut command = std::process::Command::new("echo");
/// command.arg("hello").stdout(std::process::Stdio::piped());
/// let mut child = libpmc::Pmc::open()?.spawn(command, &[])?;
/// assert_eq!(std::io::read_to_string(child.stdout.take().unwrap())?, "hello\n");
/// assert!(child.wait()?.success());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[non_exhaustive]
pub struct Child {
    /// Its input, if that is a pipe.
    pub stdin: Option<ChildStdin>,
    /// Its output, if that is a pipe.
    pub stdout: Option<ChildStdout>,
    /// Its error output, if that is a pipe.
    pub stderr: Option<ChildStderr>,
    process: std::process::Child,
    status: Option<ExitStatus>,
    backend: Arc<dyn Backend>,
}

impl Pmc {
    /// Runs `command` and starts `counters`, which must be stopped. Those in process mode count the
    /// command from its exec, and so none of the work of launching it. On stock's module, and in
    /// system mode, counting starts just before the exec.
    ///
    /// If a counter cannot be attached or started, the command does not run.
    ///
    /// ```
    /// use libpmc::{Pmc, Request};
    ///
    /// let pmc = Pmc::open()?;
    /// let faults = pmc.allocate(&Request::process("page-faults").descendants(true))?;
    /// let status = pmc.spawn(std::process::Command::new("true"), &[&faults])?.wait()?;
    /// assert!(status.success() && faults.read()?.value > 0);
    /// # Ok::<(), libpmc::Error>(())
    /// ```
    pub fn spawn(&self, mut command: Command, counters: &[&Counter]) -> Result<Child> {
        let (ours, theirs) =
            UnixStream::pair().map_err(|cause| Error::system("socketpair", cause))?;
        let (our_fd, their_fd) = (ours.as_raw_fd(), theirs.as_raw_fd());
        // SAFETY: between fork and exec, the closure only makes system calls. Both descriptors are
        // open at the fork, and the child's copies are its own. It closes ours, so that it sees the
        // end of the stream if we die.
        unsafe {
            command.pre_exec(move || {
                libc::close(our_fd);
                #[cfg(target_os = "linux")]
                crate::linux::restore_file_limit();
                let mut theirs = UnixStream::from_raw_fd(their_fd);
                theirs.write_all(&libc::getpid().to_ne_bytes())?;
                theirs.read_exact(&mut [0]).map_err(|_| Errno::ECANCELED.into())
            });
        }
        let spawned = spawn_held(command, theirs, || arm(ours, counters))?;
        let mut process = spawned.map_err(|cause| Error::os(ErrorKind::Command, &cause))?;
        Ok(Child {
            stdin: process.stdin.take(),
            stdout: process.stdout.take(),
            stderr: process.stderr.take(),
            process,
            status: None,
            backend: Arc::clone(&self.backend),
        })
    }
}

/// Spawns `command`, and calls `serve` while the child waits before its exec. Our copy of the
/// child's socket is closed after the fork, so that `serve` notices if the child fails.
#[cfg(target_os = "linux")]
fn spawn_held(
    mut command: Command,
    theirs: UnixStream,
    serve: impl FnOnce() -> Result<()>,
) -> Result<io::Result<std::process::Child>> {
    let serve = || {
        drop(theirs);
        serve()
    };
    crate::linux::during_fork(|| command.spawn(), serve)
}

/// `Command::spawn` returns only after the exec, so here another thread serves the child.
#[cfg(not(target_os = "linux"))]
fn spawn_held(
    mut command: Command,
    theirs: UnixStream,
    serve: impl FnOnce() -> Result<()> + Send,
) -> Result<io::Result<std::process::Child>> {
    std::thread::scope(|scope| {
        let serving = std::thread::Builder::new()
            .spawn_scoped(scope, serve)
            .map_err(|cause| Error::system("cannot start a thread", cause))?;
        let spawned = command.spawn();
        drop(theirs);
        serving.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| spawned)
    })
}

/// Waits for the child's pid, readies the counters, and lets it go on. If the child has failed
/// before that, `Command::spawn` reports it.
fn arm(mut child: UnixStream, counters: &[&Counter]) -> Result<()> {
    let mut pid = [0; 4];
    if child.read_exact(&mut pid).is_err() {
        return Ok(());
    }
    let pid = i32::from_ne_bytes(pid);
    let armed =
        (counters.iter().filter(|it| !it.id().mode().is_system() && it.id().serial().is_none()))
            .try_for_each(|counter| counter.backend.attach_on_exec(counter.id(), pid))
            .and_then(|()| Group::start_each(counters));
    // Closing is not enough to refuse: another thread's waiting child can have a copy of our end.
    let _ = if armed.is_ok() { child.write_all(&[1]) } else { child.shutdown(Shutdown::Both) };
    armed
}

impl Child {
    /// Its process id.
    #[must_use]
    pub fn pid(&self) -> i32 {
        self.process.id().cast_signed()
    }

    /// Closes its input, and waits for it to exit.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        self.stdin = None;
        loop {
            if let Some(status) = self.reap(0)? {
                return Ok(status);
            }
        }
    }

    /// Its status, if it has exited.
    pub fn try_wait(&mut self) -> Result<Option<ExitStatus>> {
        self.reap(libc::WNOHANG)
    }

    fn reap(&mut self, options: i32) -> Result<Option<ExitStatus>> {
        let failed = |cause: io::Error| Error::system("cannot wait for the command", cause);
        if self.status.is_none() && has_exited(self.pid(), options).map_err(failed)? {
            self.backend.before_reaping(self.pid());
            self.status = Some(self.process.wait().map_err(failed)?);
        }
        Ok(self.status)
    }
}

/// Looks for a child's exit without reaping it.
fn has_exited(pid: i32, options: i32) -> io::Result<bool> {
    // SAFETY: all zeros is a valid `siginfo_t`, which the call fills only if the child has exited.
    let result = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let options = options | libc::WEXITED | libc::WNOWAIT;
        Errno::result(libc::waitid(libc::P_PID, pid as libc::id_t, &raw mut info, options))
            .map(|_| info.si_pid() != 0)
    };
    if result == Err(Errno::EINTR) { Ok(false) } else { Ok(result?) }
}
