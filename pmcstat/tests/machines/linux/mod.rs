//! This program is the tests, and also each tool and the workload, as its name says.

mod host;
mod machines;
mod perf_names;
mod short;
mod summaries;

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs};

use libtest_mimic::{Arguments, Completion, Trial};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::ClockId;
use nix::unistd::Pid;

use self::machines::Machine;

fn real_cpus() -> Option<[usize; 2]> {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let mut cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap());
    Some([cpus.next()?, cpus.next()?])
}

fn run_on(cpus: &[usize]) {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu).unwrap());
    sched_setaffinity(Pid::from_raw(0), &set).unwrap();
}

/// Takes page faults and 30 ms on each of the two CPUs, and prints its limit on open files.
#[inline(never)]
fn workload() {
    for cpu in real_cpus().unwrap() {
        run_on(&[cpu]);
        std::hint::black_box(vec![1u8; 4 << 20]).leak();
        let used = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
        let end = used() + Duration::from_millis(30);
        while used() < end {
            (0..10_000).for_each(|step| _ = std::hint::black_box(step));
        }
    }
    println!("{}", getrlimit(Resource::RLIMIT_NOFILE).unwrap().0);
}

/// A machine's files.
pub struct Presented(&'static Machine, tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
    /// The calls of `perf_event_open` for other events than software's, as the host describes them.
    pub calls: BTreeSet<String>,
}

impl Presented {
    pub fn new(machine: &'static Machine) -> Self {
        let root = tempfile::tempdir().unwrap();
        machine.write_sysfs(root.path());
        std::os::unix::fs::symlink(env::current_exe().unwrap(), root.path().join("work")).unwrap();
        Self(machine, root)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.1.path().join(path).parent().unwrap()).unwrap();
        fs::write(self.1.path().join(path), text).unwrap();
    }

    /// Runs a tool with no event table, and with a soft limit of 12 open files.
    pub fn try_run(&self, line: &str) -> Ran {
        let mut words = line.split(' ');
        let mut command = Command::new(env::current_exe().unwrap());
        command.arg0(words.next().unwrap()).args(words).current_dir(&self.1);
        command.env("MACHINE", self.0.name).env("PMC_RUNTIME_DIR", "run");
        let output = command.env("PMC_EVENTS_DIR", "none").env("PMC_LOG_BUFFER_KB", "256").output();
        let (output, text) = (output.unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        let calls = fs::read_to_string(self.1.path().join("calls")).unwrap();
        let (status, calls) =
            (output.status.code().unwrap(), calls.lines().map(Into::into).collect());
        Ran { status, out: text(output.stdout), err: text(output.stderr), calls }
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Ran {
        let ran = self.try_run(line);
        assert_eq!(ran.status, 0, "{line}: {}", ran.err);
        ran
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, status: i32, why: &str) {
        let ran = self.try_run(line);
        assert!(ran.status == status && ran.err.contains(why), "{line}: {ran:?}");
    }
}

fn as_tool(main: fn() -> ExitCode) -> ExitCode {
    let name = env::var("MACHINE").unwrap();
    let machine = machines::ALL.into_iter().find(|machine| machine.name == name).unwrap();
    let (real_cpus, calls) = (real_cpus().unwrap(), fs::File::create("calls").unwrap());
    run_on(&real_cpus);
    setrlimit(Resource::RLIMIT_NOFILE, 12, getrlimit(Resource::RLIMIT_NOFILE).unwrap().1).unwrap();
    libpmc::present(host::Host { machine, root: env::current_dir().unwrap(), calls, real_cpus });
    main()
}

pub type Test = (String, Box<dyn FnOnce() + Send>);

pub fn main() -> ExitCode {
    match &*env::args().next().unwrap() {
        "pmcstat" => return as_tool(pmcstat::main),
        "pmccontrol" => return as_tool(pmccontrol::main),
        "sample" => return as_tool(short::sample),
        "./work" => {
            workload();
            return ExitCode::SUCCESS;
        }
        _ => {}
    }
    let may_count_cpus = libpmc::Pmc::open().and_then(|pmc| {
        pmc.allocate(&libpmc::Request::system("faults", pmc.machine().active_cpus[0]))
    });
    let has_files = getrlimit(Resource::RLIMIT_NOFILE).unwrap().1 >= 16_384;
    let is_root = may_count_cpus.map(drop).is_ok() && nix::unistd::geteuid().is_root();
    let can_run = is_root && has_files && real_cpus().is_some();
    let needs = "it needs root, perf_event_open, two CPUs and a hard limit of 16,384 open files";
    let tests = [summaries::tests(), perf_names::tests(), short::tests()].into_iter().flatten();
    let mut trials = Vec::from_iter(tests.map(|(name, test)| {
        Trial::ignorable_test(name, move || {
            Ok(can_run
                .then(test)
                .map_or(Completion::ignored_with(needs), |()| Completion::Completed))
        })
    }));
    trials.push(Trial::ignorable_test("a throttled sampler is marked", move || {
        Ok(match can_run.then(short::a_throttled_sampler_is_marked) {
            Some(true) => Completion::Completed,
            Some(false) => {
                Completion::ignored_with("it needs a kernel that throttles a fast clock")
            }
            None => Completion::ignored_with(needs),
        })
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
