//! Building kernel modules away from FreeBSD.

use std::path::PathBuf;

use anyhow::Result;

use crate::inspect;
use crate::toolchain::{CLANG_REMEDY, Toolchain, llvm, run};

/// What FreeBSD's own makefiles give a module that is built apart from a kernel.
const KERNEL_FLAGS: &str = "-O2 -D_KERNEL -DKLD_MODULE -DSMP -DMAC -DVIMAGE -ffreestanding -fno-pic \
    -fno-common -fno-strict-aliasing -fwrapv -mcmodel=kernel -mno-red-zone -mgeneral-regs-only \
    -fno-omit-frame-pointer -fno-asynchronous-unwind-tables -fno-stack-protector -fno-addrsig";

fn compile(tools: &Toolchain, source: &str) -> Result<PathBuf> {
    let object = tools.work.join(source.replace('/', "-")).with_extension("o");
    let mut clang = tools.clang();
    // The kernel's build generates this header. The shim uses nothing from it.
    std::fs::write(tools.work.join("vnode_if.h"), "")?;
    clang.arg("-iquote").arg(&tools.work);
    // Concurrency Kit's headers are the host's.
    clang.args(KERNEL_FLAGS.split_whitespace()).args([
        "-fstack-size-section",
        "-idirafter",
        "/usr/include",
        "-c",
    ]);
    run(clang.arg(tools.root.join(source)).arg("-o").arg(&object), CLANG_REMEDY)?;
    Ok(object)
}

fn link(objects: &[PathBuf], module: PathBuf) -> Result<PathBuf> {
    let remedy = "it needs Debian's lld-19 (or LLD set)";
    run(llvm("LLD", "ld.lld").args(["-r", "-o"]).arg(&module).args(objects), remedy)?;
    Ok(module)
}

/// Whose registers a build of the driver uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Registers {
    Real,
    /// For tests only.
    Model,
}

/// Builds `hwpmc.ko` or its test build, and checks it.
pub fn build_driver(tools: &Toolchain, registers: Registers) -> Result<PathBuf> {
    let (name, features, directory) = match registers {
        Registers::Real => ("hwpmc", "--features=", &tools.out),
        Registers::Model => ("hwpmc-model", "--features=model", &tools.work),
    };
    let driver = tools.work.join(name).with_extension("o");
    let mut cargo = tools.cargo("cargo");
    cargo.args("rustc --package hwpmc-kmod --config kmod/kernel.toml --profile kernel --crate-type staticlib".split(' '));
    cargo.args([features, "--", "-Zemit-stack-sizes", &format!("--emit=obj={}", driver.display())]);
    run(&mut cargo, "it needs `rustup component add rust-src`")?;

    let mut objects = vec![driver];
    for source in ["mappings", "module", "page", "process", "services", "stack", "store", "writer"]
    {
        objects.push(compile(tools, &format!("kmod/shim/{source}.c"))?);
    }
    let module = link(&objects, tools.work.join(name).with_extension("unchecked"))?;
    inspect::check(&module, &tools.root.join("kmod/kernel-symbols.txt"), registers)?;
    let checked = directory.join(name).with_extension("ko");
    std::fs::rename(module, &checked)?;
    Ok(checked)
}

/// Builds the guest tests' own module.
pub fn build_test_module(tools: &Toolchain) -> Result<PathBuf> {
    link(&[compile(tools, "tests/module/pmctest.c")?], tools.work.join("pmctest.ko"))
}
