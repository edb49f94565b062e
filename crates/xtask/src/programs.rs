//! Cross-building programs for FreeBSD.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use crate::toolchain::{Toolchain, run};

/// Builds what `selection` names, and returns each program's name and path.
fn build(tools: &Toolchain, selection: &str) -> Result<Vec<(String, PathBuf)>> {
    let mut cargo = tools.cargo("cargo-zigbuild");
    cargo.args("zigbuild --target x86_64-unknown-freebsd -Zbuild-std --message-format json-render-diagnostics".split(' '));
    let messages = run(cargo.args(selection.split(' ')), "it needs `pip install cargo-zigbuild`")?;
    let program = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        Some((
            message["target"]["name"].as_str()?.to_owned(),
            message["executable"].as_str()?.into(),
        ))
    };
    Ok(messages.lines().filter_map(program).collect())
}

pub fn build_tools(tools: &Toolchain) -> Result<()> {
    for (name, path) in build(tools, "--release --package pmcstat --package pmccontrol")? {
        fs::copy(path, tools.out.join(name))?;
    }
    Ok(())
}

pub fn build_tests(tools: &Toolchain) -> Result<Vec<(String, PathBuf)>> {
    build(tools, "--profile guest --package pmc-tests --tests")
}
