//! A guest's serial console.

use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

/// Longer than any one test's own limit.
const SILENCE_MAX: Duration = Duration::from_secs(360);

/// What the kernel says when WITNESS, malloc(9) or the PMU model objects.
const COMPLAINTS: [&str; 5] = [
    "lock order reversal",
    "non-sleepable locks held",
    "leaked memory",
    "hwpmc model:",
    "KDB: stack backtrace",
];

/// A running guest, which ends when this is dropped.
pub struct Console {
    qemu: Child,
    output: Receiver<Vec<u8>>,
    /// What `expect` has not consumed yet.
    pending: String,
    /// Everything since `take_complaints`.
    history: String,
    is_dead: bool,
    /// Whether all that it prints is copied to our output.
    echo: bool,
}

impl Console {
    pub fn start(qemu: &mut Command, echo: bool) -> Result<Self> {
        let started = qemu.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut qemu = started
            .context("cannot run QEMU: it needs Debian's qemu-system-x86 or qemu-system-arm")?;
        let (mut serial, (sender, output)) =
            (qemu.stdout.take().context("QEMU has no output")?, channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while serial
                .read(&mut buffer)
                .is_ok_and(|n| n > 0 && sender.send(buffer[..n].to_vec()).is_ok())
            {}
        });
        Ok(Self {
            qemu,
            output,
            pending: String::new(),
            history: String::new(),
            is_dead: false,
            echo,
        })
    }

    /// Types slowly enough for a loader that polls the port.
    pub fn send(&mut self, text: &str) -> Result<()> {
        for byte in text.bytes() {
            self.qemu.stdin.as_mut().context("QEMU has no input")?.write_all(&[byte])?;
            std::thread::sleep(Duration::from_millis(3));
        }
        Ok(())
    }

    /// Waits for `text`, and returns what came before it.
    pub fn expect(&mut self, text: &str) -> Result<String> {
        loop {
            if let Some((before, after)) = self.pending.split_once(text) {
                let before = before.to_owned();
                self.pending = after.to_owned();
                return Ok(before);
            }
            // After a panic, only the backtrace is still to come.
            let has_panicked = self.history.contains("panic: ");
            let received = self.output.recv_timeout(if has_panicked {
                Duration::from_secs(3)
            } else {
                SILENCE_MAX
            });
            self.is_dead = received.is_err();
            match received {
                Ok(bytes) => self.record(&bytes)?,
                Err(_) if has_panicked => bail!("the kernel panicked"),
                Err(RecvTimeoutError::Timeout) => bail!("the guest hangs before {text:?}"),
                Err(RecvTimeoutError::Disconnected) => bail!("the guest stopped before {text:?}"),
            }
        }
    }

    fn record(&mut self, bytes: &[u8]) -> io::Result<()> {
        // The firmware's escape sequences would reset our own terminal.
        let text = String::from_utf8_lossy(bytes)
            .replace(|c: char| c.is_control() && c != '\n' && c != '\t', "");
        self.pending += &text;
        self.history += &text;
        let shown = if self.echo { text.as_bytes() } else { b"" };
        io::stdout().write_all(shown).and_then(|()| io::stdout().flush())
    }

    /// Runs a shell command, which must succeed, and returns what was printed meanwhile.
    pub fn shell(&mut self, command: &str) -> Result<String> {
        ensure!(!self.is_dead, "`{command}` did not run");
        // The quotes keep the command's echo from matching.
        self.send(&format!("{command}; echo \"[status\" $?]\r"))?;
        let text = self.expect("[status ")?;
        let status = self.expect("]")?;
        self.expect("# ")?;
        ensure!(
            status == "0",
            "`{command}` exited with {status}{}",
            if self.echo { "" } else { &text }
        );
        Ok(text)
    }

    /// The kernel's complaints since the last call.
    pub fn take_complaints(&mut self) -> Vec<String> {
        let history = std::mem::take(&mut self.history);
        history
            .lines()
            .filter(|line| COMPLAINTS.iter().any(|words| line.contains(words)))
            .map(str::to_owned)
            .collect()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.qemu.kill().and_then(|()| self.qemu.wait());
        if self.echo {
            println!();
        }
    }
}
