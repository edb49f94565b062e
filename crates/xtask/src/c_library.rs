//! The C library for FreeBSD, and the C programs that test it in a guest.

use std::fs;

use anyhow::Result;

use crate::toolchain::{Toolchain, run};

pub const SONAME: &str = "libpmc.so.5";
pub const HEADERS: [&str; 3] = ["pmc.h", "pmclog.h", "pmc_types.h"];

/// Puts the libraries and their headers beside the tools.
pub fn build(tools: &Toolchain) -> Result<()> {
    let mut cargo = tools.cargo("cargo-zigbuild");
    cargo.args(
        "zigbuild --target x86_64-unknown-freebsd -Zbuild-std --release --package libpmc-c"
            .split(' '),
    );
    run(&mut cargo, "it needs `pip install cargo-zigbuild`")?;
    let built = tools.work.join("x86_64-unknown-freebsd/release");
    fs::copy(built.join("libpmc.so"), tools.out.join(SONAME))?;
    fs::copy(built.join("libpmc.a"), tools.out.join("libpmc.a"))?;
    for name in HEADERS {
        fs::copy(tools.root.join("crates/libpmc-c/include").join(name), tools.out.join(name))?;
    }
    Ok(())
}
