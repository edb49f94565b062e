//! C programs, compiled against our headers and library. The guest's tests run them on FreeBSD.

#![cfg(target_os = "linux")]

mod logs;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// Where the libraries are. Cargo does not build those for a test by itself.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    output(cargo.args(["build", "--quiet", "-p", "libpmc-c", "--target-dir"]).arg(target));
    target.join("debug")
});

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{errors}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

fn compiler(name: &str) -> Command {
    let mut cc = Command::new(name);
    cc.args(["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I", &format!("{CRATE}/include")]);
    cc
}

/// A program, in a directory of its own.
struct Program(TempDir);

impl Program {
    fn new(name: &str, library: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut cc = compiler("cc");
        cc.arg(format!("{CRATE}/tests/c/{name}.c")).arg(BUILT.join(library));
        output(cc.args(["-pthread", "-lm", "-ldl", "-s", "-o"]).arg(home.path().join("program")));
        fs::copy(BUILT.join("libpmc.so"), home.path().join("libpmc.so.5")).unwrap();
        Self(home)
    }

    fn command(&self) -> Command {
        // A period is counted on each CPU apart, so the number of samples is known only on one.
        let cpu = nix::sched::sched_getcpu().unwrap().to_string();
        let mut command = self.on_any_cpu("taskset");
        command.args(["-c", &cpu, "./program"]);
        command
    }

    fn on_any_cpu(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env("LD_LIBRARY_PATH", ".").env("PMC_RUNTIME_DIR", "run");
        command
    }
}

fn may_sample() -> bool {
    let request = libpmc::Request::new("page-faults", libpmc::Mode::ProcessSampling);
    let allocated = libpmc::Pmc::open().unwrap().allocate(&request);
    allocated.inspect_err(|error| eprintln!("SKIPPED: {error}")).is_ok()
}

#[test]
fn a_program_from_the_manual_prints_exact_counts() {
    for library in ["libpmc.so", "libpmc.a"].into_iter().filter(|_| may_sample()) {
        let program = Program::new("manual", library);
        assert_eq!(output(&mut program.command()), include_str!("manual.txt"), "{library}");
    }
}

#[test]
fn calls_have_freebsds_answers_and_errors_and_can_say_why() {
    if may_sample() {
        let program = Program::new("calls", "libpmc.so");
        let quiet = program.command().output().unwrap();
        assert!(quiet.status.success() && quiet.stderr.is_empty(), "{quiet:?}");
        let told = program.command().env("PMC_DEBUG", "1").output().unwrap();
        assert!(told.status.success() && told.stderr.starts_with(b"libpmc: pmc_init() has not"));
    }
}

#[test]
fn an_ordinary_users_count_is_marked() {
    let setting = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let program = Program::new("quality", "libpmc.so");
    let mut command = program.command();
    if nix::unistd::geteuid().is_root() {
        output(Command::new("chmod").args(["-R", "a+rwX"]).arg(program.0.path()));
        command.uid(65534).gid(65534);
    }
    let marks = output(&mut command);
    let is_limited = setting.trim().parse::<i32>().unwrap() >= 2;
    assert!(["user only\n", "resource usage\n"].contains(&&*marks) || !is_limited, "{marks}");
}

#[test]
fn threads_forks_and_cancellations_do_no_harm() {
    output(&mut Program::new("threads", "libpmc.so").on_any_cpu("./program"));
}

#[test]
fn the_library_exports_what_the_headers_declare() {
    let is_ours = |word: &&str| word.starts_with("pmc");
    let symbols =
        output(Command::new("nm").args(["-D", "--defined-only"]).arg(BUILT.join("libpmc.so")));
    let exported: BTreeSet<_> = symbols.lines().filter_map(|line| line.split(' ').nth(2)).collect();
    let text = output(compiler("cc").args(["-E", &format!("{CRATE}/include/pmclog.h")]));
    let words = text.split_inclusive('(').filter_map(|part| part.rsplit([' ', '*']).next());
    let declared = words.filter_map(|word| word.strip_suffix('(')).filter(is_ours).collect();
    assert_eq!(exported, declared);
    // FreeBSD 14.2's, and `pmc_quality`.
    assert_eq!(exported.len(), 46 + 1);
}

#[test]
fn the_api_keeps_its_prototypes_numbers_and_layouts() {
    for library in ["libpmc.so", "libpmc.a"] {
        output(&mut Program::new("api", library).on_any_cpu("./program"));
    }
    let words = |text: &str| -> BTreeSet<String> {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned).collect()
    };
    let mut cc = compiler("cc");
    let declared = output(cc.args(["-E", "-P", "-dD", &format!("{CRATE}/include/pmclog.h")]));
    let is_ours =
        |word: &&String| ["pmc", "PMC", "pm_", "pl_"].iter().any(|it| word.starts_with(it));
    let (declared, pinned) = (words(&declared), words(include_str!("api.c")));
    assert_eq!(Vec::from_iter(declared.difference(&pinned).filter(is_ours)), [""; 0]);
}

#[test]
fn the_tables_are_printed_in_four_forms() {
    let cpu = libpmc::Raw(&libpmc::Pmc::open().unwrap()).cpu();
    let tables = cpu.map(|cpu| libpmc::CpuEvents::new(&cpu.to_string()).unwrap());
    let classes =
        tables.iter().flat_map(|it| it.classes().into_iter().map(|class| it.events(class)));
    let all: Vec<_> = classes.flatten().collect();
    let Some(event) = all.last() else { return eprintln!("SKIPPED: this CPU has no table") };
    let program = Program::new("tables", "libpmc.so");
    let forms = |part: &[&str]| {
        let text = output(program.on_any_cpu("./program").args(part));
        Vec::from_iter(text.split("====\n").map(str::to_owned))
    };
    let libpmc::EventInfo { name, description, selector, .. } = event;
    let expected = [
        format!("\t{name}\n"),
        format!("{name}:\t{description}\n"),
        format!("{name}:\n{description}\n"),
        format!("name: {name}\ndesc: {description}\nevent: config={:#x}\n", selector.unwrap()),
    ];
    let (some, whole) = (forms(&[&name[1..].to_lowercase()]), forms(&[]));
    for (index, text) in expected.iter().enumerate() {
        assert!(some[index].contains(text) && whole[index].contains(text), "{}", some[index]);
    }
    assert!(some[0].len() < whole[0].len() && whole[0].lines().count() == all.len());
    assert_eq!(forms(&["%s no such event"]), [""; 4]);
}

#[test]
fn the_headers_suit_c99_and_cxx() {
    for (language, standard) in [("c", "-std=gnu99"), ("c++", "-std=c++11")] {
        for header in ["pmc.h", "pmclog.h"] {
            let mut cc = compiler("cc");
            output(cc.args([
                "-fsyntax-only",
                standard,
                "-include",
                header,
                "-x",
                language,
                "/dev/null",
            ]));
        }
    }
}
