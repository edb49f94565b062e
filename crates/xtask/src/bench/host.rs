//! Building and timing programs on this machine.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::toolchain::run;

/// A directory with the programs in it, and later their logs.
pub struct Host {
    directory: TempDir,
}

/// What a program cost, from before its fork to after its wait, and what it printed.
pub struct Ran {
    pub milliseconds: f64,
    pub peak_megabytes: f64,
    pub output: String,
}

impl Host {
    pub fn prepare() -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?;
        let target = root.join("target");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(&root).env("CARGO_TARGET_DIR", &target);
        cargo.args(
            "build --quiet --release --package pmcstat --package pmc-exporter --package pmc-bench"
                .split(' '),
        );
        run(&mut cargo, "see its messages")?;

        let this =
            Self { directory: tempfile::Builder::new().prefix("bench").tempdir_in(&target)? };
        for name in ["pmcstat", "pmc_exporter", "reads"] {
            fs::copy(target.join("release").join(name), this.path(name))?;
        }
        for name in ["bare", "work"] {
            let mut cc = Command::new("cc");
            cc.args(
                "-O2 -g -Wall -fno-omit-frame-pointer -fno-optimize-sibling-calls -o".split(' '),
            );
            cc.arg(this.path(name)).arg(root.join(format!("crates/pmc-bench/c/{name}.c")));
            run(&mut cc, "it needs a C compiler, and Linux's headers")?;
        }
        Ok(this)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Removes a file, since it costs more to replace a long one than to make a new one.
    pub fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.path(name));
    }

    /// Runs a shell's line there.
    pub fn shell(&self, line: &str) -> Result<Ran> {
        fs::write(self.path("script"), line)?;
        self.run("sh -e script").with_context(|| line.to_owned())
    }

    /// Runs a line of words in the directory. It must succeed.
    pub fn run(&self, line: &str) -> Result<Ran> {
        let mut words = line.split(' ');
        let program = words.next().unwrap_or_default();
        let mut command =
            Command::new(program.strip_prefix("./").map_or(program.into(), |name| self.path(name)));
        self.remove("output");
        let output = File::create(self.path("output"))?;
        command.args(words).current_dir(&self.directory).stdin(Stdio::null());
        command.stdout(output.try_clone()?).stderr(output);
        // Cargo's search path for libraries would slow the start of every program.
        command.env_remove("LD_LIBRARY_PATH").env_remove("PMC_LOG_BUFFER_KB");

        let began = Instant::now();
        let child = command.spawn().with_context(|| {
            format!("cannot run {program}; the peer is perf, from Debian's linux-perf")
        })?;
        let (pid, mut status) = (child.id().cast_signed(), 0);
        // SAFETY: all zeros is a valid `rusage`, and the call writes only that and the status.
        let (waited, usage) = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::wait4(pid, &raw mut status, 0, &raw mut usage), usage)
        };
        let milliseconds = began.elapsed().as_secs_f64() * 1e3;

        // A child's peak memory starts at ours, so ours must stay small.
        let mut output = Vec::new();
        File::open(self.path("output"))?.take(64 << 10).read_to_end(&mut output)?;
        let output = String::from_utf8_lossy(&output).into_owned();
        ensure!(waited == pid && status == 0, "`{line}` failed: {}", output.trim());
        Ok(Ran { milliseconds, peak_megabytes: usage.ru_maxrss as f64 * 1024e-6, output })
    }
}

impl Ran {
    /// The number that the program printed before `word`.
    pub fn number_before(&self, word: &str) -> Result<f64> {
        let words: Vec<_> = self.output.split([' ', '\n', '(', ')', ',', ';']).collect();
        let number =
            words.windows(2).filter(|two| two[1] == word).find_map(|two| two[0].parse().ok());
        number.with_context(|| format!("no number comes before \"{word}\" in: {}", self.output))
    }
}
