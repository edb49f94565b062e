//! `cargo xtask`: installs, cross-builds, tests and benchmarks the project.

mod abi;
mod arch;
mod bench;
mod beri;
mod c_library;
mod headers;
mod inspect;
mod install;
mod layers;
mod module;
mod package;
mod programs;
mod release;
mod toolchain;
mod vm;

use std::process::ExitCode;

use anyhow::Result;
use clap::Command;

use crate::arch::Arch;
use crate::module::Registers;
use crate::release::Release;
use crate::toolchain::Toolchain;

fn freebsd(tools: &Toolchain) -> Result<()> {
    abi::check(tools)?;
    headers::check(tools)?;
    module::build_driver(tools, Registers::Real)?;
    let oldest = tools.out.join(format!("{}/hwpmc.ko", Release::OLDEST.major()));
    std::fs::copy(oldest, tools.out.join("hwpmc.ko"))?;
    programs::build_tools(tools)?;
    c_library::build(tools)?;
    println!("built hwpmc.ko, pmcstat, pmccontrol and libpmc in {}", tools.out.display());
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("xtask: {error:#}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    let matches = Command::new("cargo xtask")
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(
            Command::new("freebsd")
                .about("Build and check hwpmc.ko, the tools and the C library, in target/freebsd")
                .arg(Arch::argument(
                    "The architecture of the programs. The module for arm64 is always built",
                )),
        )
        .subcommand(Command::new("package").about("Do the same, and pack it all for FreeBSD's pkg"))
        .subcommand(
            Command::new("beri")
                .about("Compile the driver for MIPS64, and check its RDHWR instructions"),
        )
        .subcommand(Command::new("layers").about("Check that no two modules import each other"))
        .subcommand(install::command())
        .subcommand(vm::command())
        .subcommand(bench::command())
        .get_matches();
    if let Some(matches) = matches.subcommand_matches("bench") {
        return bench::run(matches);
    }
    if let Some(matches) = matches.subcommand_matches("install") {
        return install::run_with(matches);
    }
    if matches.subcommand_name() == Some("layers") {
        return layers::check();
    }
    let chosen = matches.subcommand_matches("vm").or(matches.subcommand_matches("freebsd"));
    let guest = matches.subcommand_matches("vm").map(vm::Guest::from_matches).transpose()?;
    let tools = Toolchain::find(chosen.map_or(Arch::Amd64, Arch::from_matches))?;
    if matches.subcommand_name() == Some("beri") {
        return beri::check(&tools);
    }
    // An arm64 guest's programs are built with its tests.
    if guest.is_none() || tools.arch == Arch::Amd64 {
        freebsd(&tools)?;
    }
    match matches.subcommand_name() {
        Some("package") => package::build(&tools),
        Some("freebsd") if tools.arch == Arch::Amd64 => {
            let arm64 = Toolchain::find(Arch::Arm64)?;
            abi::check(&arm64)
                .and_then(|()| module::build_driver(&arm64, Registers::Real).map(drop))
        }
        _ => guest.map_or(Ok(()), |guest| guest.test(&tools)),
    }
}
