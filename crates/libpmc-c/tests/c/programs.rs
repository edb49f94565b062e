//! The programs, and how they are compiled.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use libtest_mimic::{Arguments, Completion, Trial};
use tempfile::TempDir;

use crate::logs;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// Where the libraries are. Cargo does not build those for a test by itself.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    output(cargo.args(["build", "--quiet", "-p", "libpmc-c", "--target-dir"]).arg(target));
    target.join("debug")
});

#[track_caller]
pub fn output(command: &mut Command) -> String {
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
pub struct Program(pub TempDir);

impl Program {
    pub fn new(name: &str, library: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut cc = compiler("cc");
        cc.arg(format!("{CRATE}/tests/c/{name}.c")).arg(BUILT.join(library));
        output(cc.args(["-pthread", "-lm", "-ldl", "-s", "-o"]).arg(home.path().join("program")));
        fs::copy(BUILT.join("libpmc.so"), home.path().join("libpmc.so.5")).unwrap();
        Self(home)
    }

    pub fn command(&self) -> Command {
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

macro_rules! tests {
    ($($test:path),*) => { [$((stringify!($test), $test as fn())),*] };
}

pub fn main() {
    let request = libpmc::Request::new("page-faults", libpmc::Mode::ProcessSampling);
    let may_sample = libpmc::Pmc::open().unwrap().allocate(&request).is_ok();
    let setting = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let limits_users = setting.trim().parse::<i32>().unwrap() >= 2;
    let anywhere = tests![
        threads_forks_and_cancellations_do_no_harm,
        the_library_exports_what_the_headers_declare,
        the_api_keeps_its_prototypes_numbers_and_layouts,
        the_headers_suit_c99_and_cxx,
        logs::every_field_arrives_in_pieces_of_any_size_and_damage_is_an_error
    ];
    let sampling = tests![the_manuals_program_prints_exact_counts, calls_answer_as_on_freebsd];
    let trials = [
        (&anywhere[..], true, ""),
        (&sampling, may_sample, "perf_event_open"),
        (&tests![an_ordinary_users_count_is_marked], limits_users, "perf_event_paranoid at 2"),
        (&tests![the_tables_are_printed_in_four_forms], !cpu_events().is_empty(), "a known CPU"),
    ];
    let trials = trials.into_iter().flat_map(|(tests, can_run, need)| {
        tests.iter().map(move |&(name, test)| {
            let skipped = Completion::ignored_with(format!("it needs {need}"));
            Trial::ignorable_test(name, move || {
                Ok(can_run.then(test).map_or(skipped, |()| Completion::Completed))
            })
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

fn cpu_events() -> Vec<libpmc::EventInfo> {
    let Some(cpu) = libpmc::Raw(&libpmc::Pmc::open().unwrap()).cpu() else { return Vec::new() };
    let tables = libpmc::CpuEvents::new(&cpu.to_string()).unwrap();
    tables.classes().into_iter().flat_map(|class| tables.events(class)).collect()
}

fn the_manuals_program_prints_exact_counts() {
    for library in ["libpmc.so", "libpmc.a"] {
        let program = Program::new("manual", library);
        assert_eq!(output(&mut program.command()), include_str!("manual.txt"), "{library}");
    }
}

fn calls_answer_as_on_freebsd() {
    let program = Program::new("calls", "libpmc.so");
    let quiet = program.command().output().unwrap();
    assert!(quiet.status.success() && quiet.stderr.is_empty(), "{quiet:?}");
    let told = program.command().env("PMC_DEBUG", "1").output().unwrap();
    assert!(told.status.success() && told.stderr.starts_with(b"libpmc: pmc_init() has not"));
}

fn an_ordinary_users_count_is_marked() {
    let program = Program::new("quality", "libpmc.so");
    let mut command = program.command();
    if nix::unistd::geteuid().is_root() {
        output(Command::new("chmod").args(["-R", "a+rwX"]).arg(program.0.path()));
        command.uid(65534).gid(65534);
    }
    let marks = output(&mut command);
    assert!(["user only\n", "resource usage\n"].contains(&&*marks), "{marks}");
}

fn threads_forks_and_cancellations_do_no_harm() {
    output(&mut Program::new("threads", "libpmc.so").on_any_cpu("./program"));
}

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

fn the_tables_are_printed_in_four_forms() {
    let (all, program) = (cpu_events(), Program::new("tables", "libpmc.so"));
    let forms = |part: &[&str]| {
        let text = output(program.on_any_cpu("./program").args(part));
        Vec::from_iter(text.split("====\n").map(str::to_owned))
    };
    let libpmc::EventInfo { name, description, selector, .. } = all.last().unwrap();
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

fn the_headers_suit_c99_and_cxx() {
    for (language, standard) in [("c", "-std=gnu99"), ("c++", "-std=c++11")] {
        for header in ["pmc.h", "pmclog.h"] {
            let mut cc = compiler("cc");
            cc.args(["-fsyntax-only", standard, "-include", header, "-x", language, "/dev/null"]);
            output(&mut cc);
        }
    }
}
