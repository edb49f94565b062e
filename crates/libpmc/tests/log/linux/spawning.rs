//! The hand-over between a command's fork and its exec.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libpmc::{Counter, ErrorKind, Pmc, Request};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Uid, fork, setuid};

use super::work::{command, in_child};

fn faults(pmc: &Pmc) -> Counter {
    pmc.allocate(&Request::process("page-faults")).unwrap()
}

fn count(pmc: &Pmc, command: Command) -> u64 {
    let counter = faults(pmc);
    assert!(pmc.spawn(command, &[&counter]).unwrap().wait().unwrap().success());
    counter.read().unwrap().value
}

pub fn failures_before_the_exec(pmc: &Pmc) {
    let (unforked, mut misplaced) = (Command::new("tr\0ue"), Command::new("true"));
    misplaced.current_dir("/proc/none");
    for command in [unforked, misplaced] {
        let error = pmc.spawn(command, &[&faults(pmc)]).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Command, "{error}");
        // Nothing is left over for the next fork to run.
        in_child(|| ());
    }

    let (running, directory) = (faults(pmc), tempfile::tempdir().unwrap());
    running.start().unwrap();
    let mut touch = Command::new("touch");
    touch.arg(directory.path().join("ran"));
    assert_eq!(pmc.spawn(touch, &[&running]).err().unwrap().kind(), ErrorKind::Busy);
    assert!(!directory.path().join("ran").exists());
}

pub fn a_failed_fork_says_why(pmc: &Pmc) {
    in_child(|| {
        setrlimit(Resource::RLIMIT_NPROC, 0, 0).unwrap();
        setuid(Uid::from_raw(65534)).unwrap();
        let error = pmc.spawn(Command::new("true"), &[&faults(pmc)]).err().unwrap();
        assert_eq!((error.kind(), error.errno()), (ErrorKind::Command, libc::EAGAIN));
    });
}

pub fn a_child_that_forks_before_its_exec(pmc: &Pmc) {
    let mut forking = command("threads", 1000);
    // SAFETY: this process has one thread, so its child may do anything.
    unsafe {
        forking.pre_exec(|| match fork()? {
            ForkResult::Parent { child } => waitpid(child, None).map(drop).map_err(io::Error::from),
            ForkResult::Child => libc::_exit(0),
        });
    }
    assert!((1000..2000).contains(&count(pmc, forking)));
}

pub fn from_several_threads(pmc: &Pmc) {
    std::thread::scope(|scope| {
        for size in [0, 1000, 2000] {
            scope.spawn(move || {
                let running = faults(pmc);
                running.start().unwrap();
                for _ in 0..5 {
                    assert!(pmc.spawn(Command::new("true"), &[&running]).is_err());
                    let counted = count(pmc, command("threads", size)) as usize;
                    assert!((size + 1..size + 1000).contains(&counted), "{counted} for {size}");
                }
            });
        }
    });
}
