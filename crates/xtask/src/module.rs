//! Building kernel modules away from FreeBSD.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::arch::Arch;
use crate::inspect;
use crate::release::Release;
use crate::toolchain::{CLANG_REMEDY, Toolchain, llvm, run};

/// What FreeBSD's own makefiles give a module that is built apart from a kernel.
const KERNEL_FLAGS: &str = "-O2 -D_KERNEL -DKLD_MODULE -DSMP -DMAC -DVIMAGE -ffreestanding \
    -fno-common -fno-strict-aliasing -fwrapv -mgeneral-regs-only \
    -fno-omit-frame-pointer -fno-asynchronous-unwind-tables -fno-stack-protector -fno-addrsig";

/// Modules, each with its name in a guest, which is its release's number and its file's name.
pub type Modules = Vec<(String, PathBuf)>;

fn compile(tools: &Toolchain, release: Release, source: &Path) -> Result<PathBuf> {
    let directory = tools.work.join(release.major().to_string());
    fs::create_dir_all(&directory)?;
    let object = directory.join(source.file_name().unwrap_or_default()).with_extension("o");
    let mut clang = tools.clang(release);
    for headers in ["kmod/shim", "kmod/shim/stand-ins"] {
        clang.arg("-iquote").arg(tools.root.join(headers));
    }
    clang.args(KERNEL_FLAGS.split_whitespace()).args(tools.arch.kernel_flags().split(' '));
    // Concurrency Kit's headers are the host's.
    clang.args(["-fstack-size-section", "-idirafter", "/usr/include", "-c"]);
    run(clang.arg(source).arg("-o").arg(&object), CLANG_REMEDY)?;
    Ok(object)
}

fn shim_sources(tools: &Toolchain) -> Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    for directory in ["kmod/shim", &format!("kmod/shim/{}", tools.arch.name())] {
        for entry in fs::read_dir(tools.root.join(directory))? {
            sources.push(entry?.path());
        }
    }
    sources.retain(|path| path.extension() == Some("c".as_ref()));
    sources.sort();
    Ok(sources)
}

fn ld(flags: &str, objects: &[PathBuf], output: &Path) -> Result<()> {
    let mut ld = llvm("LLD", "ld.lld");
    ld.args(flags.split(' ')).arg("-o").arg(output).args(objects);
    run(&mut ld, "it needs Debian's lld-19 (or LLD set)").map(drop)
}

/// Links the objects into one, and makes a module of that if it passes `check`.
fn link(
    tools: &Toolchain,
    objects: &[PathBuf],
    module: PathBuf,
    check: impl FnOnce(&Path, &Path) -> Result<()>,
) -> Result<PathBuf> {
    let stem = tools.work.join(module.file_name().unwrap_or_default());
    let (whole, mut unchecked) = (stem.with_extension("kld"), stem.with_extension("kld"));
    ld("-r", objects, &whole)?;
    if tools.arch == Arch::Arm64 {
        unchecked.set_extension("so");
        let flags = "-shared -Bsymbolic --hash-style=sysv --no-relax -znorelro -zbti-report=error";
        ld(flags, std::slice::from_ref(&whole), &unchecked)?;
    }
    check(&whole, &unchecked)?;
    fs::create_dir_all(module.parent().unwrap_or(&tools.work))?;
    fs::rename(unchecked, &module)?;
    Ok(module)
}

/// Whose registers a build of the driver uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Registers {
    Real,
    /// For tests only.
    Model,
}

/// Builds `hwpmc.ko` or its test build for each release, and checks it. Only the shim differs.
pub fn build_driver(tools: &Toolchain, registers: Registers) -> Result<Modules> {
    let (name, features, directory) = match registers {
        Registers::Real => ("hwpmc", "--features=", &tools.out),
        Registers::Model => ("hwpmc-model", "--features=model", &tools.work),
    };
    let driver = tools.work.join(name).with_extension("o");
    let mut cargo = tools.cargo("cargo");
    cargo.args("rustc --package hwpmc-kmod --config kmod/kernel.toml --profile kernel --crate-type staticlib".split(' '));
    cargo.args(["--target", tools.arch.kernel_target()]);
    cargo.args([features, "--", "-Zemit-stack-sizes", &format!("--emit=obj={}", driver.display())]);
    run(&mut cargo, "it needs `rustup component add rust-src`")?;

    let build = |release: Release| {
        let mut objects = vec![driver.clone()];
        for source in shim_sources(tools)? {
            objects.push(compile(tools, release, &source)?);
        }
        let name = format!("{}/{name}.ko", release.major());
        let check =
            |whole: &_, module: &_| inspect::check(tools, whole, module, release, registers);
        Ok((name.clone(), link(tools, &objects, directory.join(name), check)?))
    };
    Release::ALL.into_iter().map(build).collect()
}

/// Builds the guest tests' own module for each release.
pub fn build_test_module(tools: &Toolchain) -> Result<Modules> {
    let build = |release: Release| {
        let object = compile(tools, release, &tools.root.join("tests/module/pmctest.c"))?;
        let name = format!("{}/pmctest.ko", release.major());
        Ok((name.clone(), link(tools, &[object], tools.work.join(name), |_, _| Ok(()))?))
    };
    Release::ALL.into_iter().map(build).collect()
}
