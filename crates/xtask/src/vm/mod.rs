//! Runs the tests in a FreeBSD guest.

mod booter;
mod console;
mod qemu;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command};

pub use self::booter::Booter;
pub use self::qemu::{Cpus, System};
use crate::release::Release;
use crate::toolchain::Toolchain;
use crate::{c_library, module, programs};

/// A boot of the guest, and the shell commands to run in it.
struct Run {
    name: &'static str,
    cpus: Cpus,
    commands: &'static [&'static str],
    /// Whether the kernel's complaints are ours to answer for.
    is_ours: bool,
}

const RUNS: &[Run] = &[
    Run {
        name: "module",
        cpus: Cpus::Two,
        commands: &[
            "kldload ./hwpmc.ko ./pmctest.ko",
            "./conformance kernel::",
            "./tools",
            "kldunload pmctest hwpmc",
            "./guest --skip icount:: --skip on_stock:: --skip stress::",
        ],
        is_ours: true,
    },
    Run {
        name: "model",
        cpus: Cpus::Two,
        commands: &[
            "kldload ./hwpmc-model.ko ./pmctest.ko",
            "PMC_TEST_MODEL=instructions ./conformance kernel::",
            "PMC_TEST_MODEL=branches ./conformance kernel::",
            "kldunload pmctest hwpmc-model",
        ],
        is_ours: true,
    },
    Run {
        name: "isolated",
        cpus: Cpus::TwoIsolated,
        commands: &["test $(sysctl -n vm.pmap.pti) = 1", "./guest features::"],
        is_ours: true,
    },
    Run { name: "stress", cpus: Cpus::Two, commands: &["./guest stress::"], is_ours: true },
    Run {
        name: "icount",
        cpus: Cpus::OneCountingInstructions,
        commands: &["./guest icount::"],
        is_ours: true,
    },
    Run {
        name: "stock",
        cpus: Cpus::Two,
        commands: &[
            "kldload hwpmc ./pmctest.ko",
            "export PMC_TEST_STOCK=1",
            "./conformance kernel::",
            "./tools",
            "./guest on_stock::",
        ],
        is_ours: false,
    },
];

pub fn command() -> Command {
    Command::new("vm")
        .about("Boot a FreeBSD under QEMU, and test our module and stock's in it")
        .args(System::arguments())
        .group(ArgGroup::new("system").args(["image", "kernel"]).required(true))
        .arg(
            Arg::new("only")
                .long("only")
                .action(ArgAction::Append)
                .value_parser(RUNS.iter().map(|run| run.name).collect::<Vec<_>>())
                .help("Do only this run"),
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
                .conflicts_with("only")
                .help("Run this in place of the tests, beside the built files"),
        )
}

pub struct Guest {
    system: System,
    only: Vec<String>,
    shell: Option<String>,
    la57: bool,
}

impl Guest {
    pub fn from_matches(matches: &ArgMatches) -> Result<Self> {
        let system = System::from_matches(matches)?.context("no guest was given")?;
        let only = matches.get_many("only").into_iter().flatten().cloned().collect();
        Ok(Self {
            system,
            only,
            shell: matches.get_one("shell").cloned(),
            la57: matches.get_flag("la57"),
        })
    }

    pub fn test(self, tools: &Toolchain) -> Result<()> {
        let mut booter = Booter::new(tools, self.system, payload(tools)?)?;
        booter.la57 = self.la57;
        let session = |cpus, commands: &[&str], is_ours: bool| {
            let mut console = booter.boot(cpus, true)?;
            console.shell("sysctl kern.version kern.elf64.aslr.enable=0; sysctl debug.witness.watch kern.features.invariants; :")?;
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
        if let Some(command) = &self.shell {
            return session(Cpus::Two, &[command], true);
        }
        let runs = RUNS
            .iter()
            .filter(|run| self.only.is_empty() || self.only.iter().any(|name| name == run.name));
        let results: Vec<_> =
            runs.map(|run| (run.name, session(run.cpus, run.commands, run.is_ours))).collect();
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
    files.extend(programs::build_split(tools)?);
    files.push(("linux.log".into(), programs::log_on_this_machine(tools)?));
    let modules = Release::ALL.map(|release| format!("{}/hwpmc.ko", release.major()));
    let built = modules.into_iter().chain(["pmcstat".into(), "pmccontrol".into()]);
    files.extend(built.map(|name| (name.clone(), tools.out.join(name))));
    Ok(files)
}
