//! Runs the tests in a FreeBSD guest.

mod booter;
mod console;
mod qemu;
mod runs;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command};

pub use self::booter::Booter;
pub use self::qemu::{Cpus, System};
use self::runs::{AMD64, ARM64, LINUX_ARM64, Run};
use crate::arch::Arch;
use crate::release::Release;
use crate::toolchain::Toolchain;
use crate::{c_library, module, programs};

pub fn command() -> Command {
    let names: BTreeSet<_> = AMD64.iter().chain(ARM64).map(|run| run.name).collect();
    Command::new("vm")
        .about("Boot a FreeBSD under QEMU, and test our module and stock's in it")
        .args(System::arguments())
        .group(ArgGroup::new("system").args(["image", "kernel"]).required(true))
        .arg(
            Arg::new("only")
                .long("only")
                .action(ArgAction::Append)
                .value_parser(Vec::from_iter(names))
                .help("Do only this run"),
        )
        .arg(
            Arg::new("linux")
                .long("linux")
                .action(ArgAction::SetTrue)
                .requires("kernel")
                .help("The kernel is Linux for arm64, and the root has BusyBox and perf"),
        )
        .arg(
            Arg::new("la57")
                .long("la57")
                .action(ArgAction::SetTrue)
                .help("Give the CPUs five levels of paging, which FreeBSD uses from 15 on"),
        )
        .arg(
            Arg::new("shell")
                .long("shell")
                .value_name("COMMAND")
                .help("Run this in place of the tests, beside the built files, on the machine of each run that --only names"),
        )
}

pub struct Guest {
    system: System,
    runs: &'static [Run],
    only: Vec<String>,
    shell: Option<String>,
    la57: bool,
}

impl Guest {
    pub fn from_matches(matches: &ArgMatches) -> Result<Self> {
        let (mut system, arch) = (
            System::from_matches(matches)?.context("no guest was given")?,
            Arch::from_matches(matches),
        );
        let mut runs = if arch == Arch::Amd64 { AMD64 } else { ARM64 };
        if let (System::Direct { kernel, root }, true) = (&system, matches.get_flag("linux")) {
            ensure!(
                arch == Arch::Arm64,
                "--linux needs --arch arm64; `cargo test` tests this machine's"
            );
            (system, runs) =
                (System::Linux { kernel: kernel.clone(), root: root.clone() }, LINUX_ARM64);
        }
        let only: Vec<String> = matches.get_many("only").into_iter().flatten().cloned().collect();
        for name in &only {
            ensure!(runs.iter().any(|run| run.name == name), "this guest has no run called {name}");
        }
        Ok(Self {
            system,
            runs,
            only,
            shell: matches.get_one("shell").cloned(),
            la57: matches.get_flag("la57"),
        })
    }

    pub fn test(self, tools: &Toolchain) -> Result<()> {
        let is_linux = matches!(self.system, System::Linux { .. });
        let files = match tools.arch {
            Arch::Amd64 => payload(tools)?,
            Arch::Arm64 => arm64_payload(tools, is_linux)?,
        };
        let mut booter = Booter::new(tools, self.system, files)?;
        booter.la57 = self.la57;
        let session = |cpus, commands: &[&str], is_ours: bool| {
            let mut console = booter.boot(cpus, true)?;
            if !is_linux {
                console.shell("sysctl kern.version kern.elf64.aslr.enable=0; sysctl debug.witness.watch kern.features.invariants; :")?;
            }
            console.take_complaints();
            let failed: Vec<_> =
                commands.iter().filter_map(|command| console.shell(command).err()).collect();
            let complaints = console.take_complaints();
            ensure!(
                failed.is_empty(),
                "{}",
                failed.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
            );
            ensure!(complaints.is_empty() || !is_ours, "the kernel complained: {complaints:?}");
            Ok(())
        };
        if let Some(command) = self.shell.as_ref().filter(|_| self.only.is_empty()) {
            return session(Cpus::Two, &[command], true);
        }
        let runs = self
            .runs
            .iter()
            .filter(|run| self.only.is_empty() || self.only.iter().any(|name| name == run.name));
        let shell = self.shell.as_deref().map(|command| vec![command]);
        let session =
            |run: &Run| session(run.cpus, shell.as_deref().unwrap_or(run.commands), run.is_ours);
        let results: Vec<_> = runs.map(|run| (run.name, session(run))).collect();
        for (name, result) in &results {
            println!(
                "guest run {name}: {}",
                result.as_ref().map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into())
            );
        }
        ensure!(results.iter().all(|(_, result)| result.is_ok()), "a guest run failed");
        Ok(())
    }
}

/// Builds the tests, and lists all that the guest needs.
fn payload(tools: &Toolchain) -> Result<Vec<(String, PathBuf)>> {
    let mut files = programs::build_tests(tools)?;
    files.extend(c_library::build_tests(tools)?);
    files.extend(module::build_test_module(tools)?);
    files.extend(module::build_driver(tools, module::Registers::Model)?);
    files.extend(programs::build_split(tools, "freebsd")?);
    files.push(("linux.log".into(), programs::log_on_this_machine(tools)?));
    let modules = Release::ALL.map(|release| format!("{}/hwpmc.ko", release.major()));
    let built =
        modules.into_iter().chain(["pmcstat".into(), "pmccontrol".into(), "pmc_exporter".into()]);
    files.extend(built.map(|name| (name.clone(), tools.out.join(name))));
    Ok(files)
}

/// Builds all that an arm64 guest needs. The tools share the tests' profile, which spares a build.
fn arm64_payload(tools: &Toolchain, is_linux: bool) -> Result<Vec<(String, PathBuf)>> {
    let selection = "--profile guest -p pmc-tests -p pmcstat -p pmccontrol --bins --test emulated";
    if is_linux {
        let programs = programs::build_for_linux(tools, selection)?;
        return Ok([programs, programs::build_split(tools, "linux-gnu")?].concat());
    }
    let mut files = module::build_driver(tools, module::Registers::Real)?;
    files.extend(module::build_test_module(tools)?);
    files.extend(programs::build(tools, &format!("{selection} --test conformance --test guest"))?);
    files.extend(programs::build_split(tools, "freebsd")?);
    Ok(files)
}
