//! Runs each test in a process of its own, in an empty directory, with a time limit.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use nix::sys::signal::{SIGHUP, SIGINT, SIGKILL, SIGQUIT, Signal, killpg};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, alarm, fork, setpgid};

use crate::os;
use crate::world::{Outcome, Skip};

const SECONDS_MAX: u32 = 300;
const SKIPPED: i32 = 77;

/// Lists tests with their names.
#[macro_export]
macro_rules! named {
    ($($(#[$only:meta])? $test:ident),* $(,)?) => {
        &[$($(#[$only])? (stringify!($test), || $crate::world::Returned::outcome($test()))),*]
    };
}

/// Declares such a list as the module's `TESTS`.
#[macro_export]
macro_rules! tests {
    ($($list:tt)*) => { pub const TESTS: $crate::harness::Tests = $crate::named![$($list)*]; };
}

/// A list of tests that need no world.
pub type Tests = &'static [(&'static str, fn() -> Outcome)];

/// Whether the module under test is FreeBSD's own.
#[must_use]
pub fn on_stock() -> bool {
    std::env::var_os("PMC_TEST_STOCK").is_some()
}

/// A test. If it has a fault among `stock_faults`, it may fail on stock's module, and says so.
pub fn trial(
    group: &str,
    name: &'static str,
    stock_faults: &[(&str, &'static str)],
    test: impl FnOnce() -> Outcome + Send + 'static,
) -> Trial {
    let fault =
        stock_faults.iter().find(|(test, _)| on_stock() && *test == name).map(|&(_, fault)| fault);
    Trial::ignorable_test(format!("{group}::{name}"), move || {
        match (isolated(test, fault.is_some()), fault) {
            (Err(_), Some(fault)) => {
                Ok(Completion::ignored_with(format!("fails on stock's module, which {fault}")))
            }
            (result, _) => result,
        }
    })
}

/// The tests of `groups`, each run by way of `around`, which is given its group.
pub fn trials(
    groups: &[(&'static str, Tests)],
    stock_faults: &[(&str, &'static str)],
    around: fn(&str, fn() -> Outcome) -> Outcome,
) -> Vec<Trial> {
    let tests = groups.iter().flat_map(|&(group, tests)| tests.iter().map(move |it| (group, it)));
    tests
        .map(|(group, &(name, test))| trial(group, name, stock_faults, move || around(group, test)))
        .collect()
}

/// Runs the tests that the command line selects, and exits.
pub fn main(trials: Vec<Trial>) -> ! {
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, trials).exit()
}

fn isolated(test: impl FnOnce() -> Outcome, may_fail: bool) -> Result<Completion, Failed> {
    let home = tempfile::Builder::new().prefix("pmc-test").tempdir()?;
    fs::set_permissions(home.path(), Permissions::from_mode(0o777))?;
    // SAFETY: the harness has one thread.
    let ForkResult::Parent { child } = unsafe { fork() }? else {
        let result = catch_unwind(AssertUnwindSafe(|| {
            setpgid(Pid::from_raw(0), Pid::from_raw(0)).unwrap();
            alarm::set(SECONDS_MAX);
            // A background job and nohup(1) ignore these, and so would each command under test.
            for signal in [SIGHUP, SIGINT, SIGQUIT] {
                set_action(signal, libc::SIG_DFL);
            }
            std::env::set_current_dir(home.path()).unwrap();
            // SAFETY: this process has one thread.
            unsafe { std::env::set_var("PMC_RUNTIME_DIR", home.path().join("run")) };
            if may_fail {
                std::panic::set_hook(Box::new(|panic| {
                    eprint!("[{}] ", panic.payload_as_str().unwrap_or_default().replace('\n', ""))
                }));
            }
            os::prepare();
            test().map_err(|Skip(reason)| fs::write(home.path().join("skipped"), reason))
        }));
        os::exit_now(result.map_or(1, |outcome| outcome.map_or(SKIPPED, |()| 0)))
    };
    let status = waitpid(child, None)?;
    // The test's actors are in its group, and may hold rows until they are gone.
    let deadline = Instant::now() + Duration::from_millis(200);
    while killpg(child, SIGKILL).is_ok() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
    match status {
        WaitStatus::Exited(_, 0) => Ok(Completion::Completed),
        WaitStatus::Exited(_, SKIPPED) => {
            Ok(Completion::ignored_with(fs::read_to_string(home.path().join("skipped"))?))
        }
        other => Err(format!("{other:?}; its message is above").into()),
    }
}

/// Gives this process and its children that action, which is `SIG_DFL` or `SIG_IGN`.
pub fn set_action(signal: Signal, action: libc::sighandler_t) {
    assert!([libc::SIG_DFL, libc::SIG_IGN].contains(&action));
    // SAFETY: neither action is a handler.
    assert_ne!(unsafe { libc::signal(signal as i32, action) }, libc::SIG_ERR);
}

/// Waits for something that another process is about to bring about.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
