//! The C library for FreeBSD, and the C programs that test it in a guest.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::toolchain::{Toolchain, run};

pub const SONAME: &str = "libpmc.so.5";
pub const HEADERS: [&str; 3] = ["pmc.h", "pmclog.h", "pmc_types.h"];

/// Puts the libraries and their headers beside the tools.
pub fn build(tools: &Toolchain) -> Result<()> {
    let mut cargo = tools.cargo("cargo-zigbuild");
    cargo.args(["zigbuild", "--target", &tools.target()]);
    cargo.args("-Zbuild-std --release --package libpmc-c".split(' '));
    run(&mut cargo, "it needs `pip install cargo-zigbuild`")?;
    let built = tools.builds.join(tools.target()).join("release");
    fs::copy(built.join("libpmc.so"), tools.out.join(SONAME))?;
    fs::copy(built.join("libpmc.a"), tools.out.join("libpmc.a"))?;
    for name in HEADERS {
        fs::copy(tools.root.join("crates/libpmc-c/include").join(name), tools.out.join(name))?;
    }
    Ok(())
}

/// The shared library, and the programs as `c-NAME`. They take whichever library the guest gives them.
pub fn build_tests(tools: &Toolchain) -> Result<Vec<(String, PathBuf)>> {
    let mut files = vec![(SONAME.to_owned(), tools.out.join(SONAME))];
    for name in ["calls", "manual", "threads"] {
        let program = tools.work.join(format!("c-{name}"));
        let mut cc = Command::new("python3");
        cc.args("-m ziglang cc -target x86_64-freebsd -O1 -pthread -I".split(' ')).arg(&tools.out);
        cc.arg(tools.root.join(format!("crates/libpmc-c/tests/c/{name}.c")));
        run(cc.arg(tools.out.join(SONAME)).arg("-o").arg(&program), "it needs ziglang")?;
        files.push((format!("c-{name}"), program));
    }
    Ok(files)
}
