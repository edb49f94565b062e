//! The programs and headers that a cross build needs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::release::Release;

pub struct Toolchain {
    /// The workspace.
    pub root: PathBuf,
    pub arch: Arch,
    /// `target/freebsd`, or for arm64 its directory `arm64`.
    pub out: PathBuf,
    /// Where intermediate files go.
    pub work: PathBuf,
    /// Cargo's target directory, which the architectures share.
    pub builds: PathBuf,
    /// Those of each major release.
    headers: BTreeMap<u32, PathBuf>,
}

/// Runs a command, and returns its output. Its error output goes to ours.
pub fn run(command: &mut Command, remedy: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {program}: {remedy}"))?;
    ensure!(output.status.success(), "{program} failed ({}): {remedy}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// An LLVM tool: the one that `variable` names, or else Debian's.
pub fn llvm(variable: &str, name: &str) -> Command {
    Command::new(env::var_os(variable).unwrap_or_else(|| format!("{name}-19").into()))
}

pub const CLANG_REMEDY: &str = "it needs Debian's clang-19 (or CLANG set) and libck-dev";

impl Toolchain {
    pub fn find(arch: Arch) -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?;
        let builds = root.join("target/freebsd-work");
        let (mut out, mut work) = (root.join("target/freebsd"), builds.clone());
        if arch != Arch::Amd64 {
            [&mut out, &mut work].into_iter().for_each(|path| path.push(arch.name()));
        }
        fs::create_dir_all(&out).and_then(|()| fs::create_dir_all(&work))?;
        let headers = Release::ALL.map(|release| Ok((release.major(), release.headers(&builds)?)));
        Ok(Self {
            headers: headers.into_iter().collect::<Result<_>>()?,
            root,
            arch,
            out,
            work,
            builds,
        })
    }

    /// Rust's target for programs on FreeBSD.
    pub fn target(&self) -> String {
        format!("{}-unknown-freebsd", self.arch.cpu())
    }

    /// Clang, with a release's headers.
    pub fn clang(&self, release: Release) -> Command {
        let mut clang = llvm("CLANG", "clang");
        clang.arg(format!("--target={}{}", self.target(), release.major()));
        clang.arg(format!("-D__FreeBSD_version={}", release.version));
        clang.args("-nostdinc -Wall -Wextra -Werror -Wno-unused-parameter".split(' '));
        for directory in [&format!("{}-freebsd-none", self.arch.cpu()), "generic-freebsd"] {
            clang.arg("-isystem").arg(self.headers[&release.major()].join(directory));
        }
        clang
    }

    /// Cargo, allowed to build the standard library from its source.
    pub fn cargo(&self, program: &str) -> Command {
        let mut cargo = Command::new(program);
        cargo
            .current_dir(&self.root)
            .env("RUSTC_BOOTSTRAP", "1")
            .env("CARGO_TARGET_DIR", &self.builds);
        // These would replace the flags that the kernel needs.
        cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
        cargo
    }
}
