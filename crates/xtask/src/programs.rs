//! The programs and the log that a guest is given.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::toolchain::{Toolchain, run};

/// Builds what `selection` names for FreeBSD, and returns each program's name and path.
pub fn build(tools: &Toolchain, selection: &str) -> Result<Vec<(String, PathBuf)>> {
    build_with(tools, &format!("--target {} -Zbuild-std {selection}", tools.target()))
}

/// The same for Linux, whose standard library comes from rustup.
pub fn build_for_linux(tools: &Toolchain, selection: &str) -> Result<Vec<(String, PathBuf)>> {
    let target = format!("{}-unknown-linux-gnu", tools.arch.cpu());
    build_with(tools, &format!("--target {target} {selection}"))
        .with_context(|| format!("it also needs `rustup target add {target}`"))
}

fn build_with(tools: &Toolchain, selection: &str) -> Result<Vec<(String, PathBuf)>> {
    let mut cargo = tools.cargo("cargo-zigbuild");
    cargo.args("zigbuild --message-format json-render-diagnostics".split(' '));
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
    for (name, path) in
        build(tools, "--release --package pmcstat --package pmccontrol --package pmc-exporter")?
    {
        fs::copy(path, tools.out.join(name))?;
    }
    Ok(())
}

pub fn build_tests(tools: &Toolchain) -> Result<Vec<(String, PathBuf)>> {
    build(tools, "--profile guest --package pmc-tests --tests")
}

/// Builds the C workloads whose profiles are known, with frame pointers and without, for the `system`
/// that Zig calls so.
pub fn build_split(tools: &Toolchain, system: &str) -> Result<Vec<(String, PathBuf)>> {
    const FRAMELESS: &str =
        "-O2 -fomit-frame-pointer -fno-optimize-sibling-calls -fasynchronous-unwind-tables";
    let mut files = Vec::new();
    for (home, flags, scenes) in
        [("", "-O0 -fno-omit-frame-pointer", None), ("frameless/", FRAMELESS, Some("scenes"))]
    {
        let compiler = format!(
            "python3 -m ziglang cc -target {}-{system} {flags} -fno-sanitize=undefined",
            tools.arch.cpu()
        );
        let (directory, mut build) = (tools.work.join(home), Command::new("sh"));
        fs::create_dir_all(&directory)?;
        build
            .current_dir(&directory)
            .arg(tools.root.join("tests/split/build.sh"))
            .env("SCENES", scenes.unwrap_or_default());
        run(build.args(compiler.split(' ')), "it needs `pip install ziglang==0.15.2`")?;
        let names =
            ["split", "libsplit.so", "libfirst.so", "libsecond.so"].into_iter().chain(scenes);
        files.extend(names.map(|name| (format!("{home}{name}"), directory.join(name))));
    }
    Ok(files)
}

/// Has the host's own `pmcstat` sample a busy shell, for the guest's readers.
pub fn log_on_this_machine(tools: &Toolchain) -> Result<PathBuf> {
    let log = tools.work.join("linux.log");
    let sample = |options: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(&tools.root).args("run --quiet --package pmcstat --".split(' '));
        cargo.args(options.split(' ')).arg("-O").arg(&log);
        cargo.args(["sh", "-c", "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"]);
        run(&mut cargo, "it needs perf_event_open(2)")
    };
    // Before Linux 6.12 there are no counts, and the test of those is skipped.
    sample("-P CLOCK.PROF --sample-counts -p page-faults").or_else(|_| sample("-P CLOCK.PROF"))?;
    Ok(log)
}
