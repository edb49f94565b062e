//! Children, and reading sysctls.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use nix::sys::signal::{SIGBUS, SIGSEGV, Signal};
use nix::sys::wait::{WaitStatus, waitpid};
use pmc_tests::harness::set_action;
use pmc_tests::os;
use pmc_tests::tool::{command_as_nobody, path, run};

/// FreeBSD's own tool.
pub const STOCK: &str = "/usr/sbin/pmcstat";

/// The signal that ends a child which runs `work`, if one does.
pub fn in_child(work: impl FnOnce()) -> Option<Signal> {
    let child = os::fork(|| {
        for fault in [SIGBUS, SIGSEGV] {
            set_action(fault, libc::SIG_DFL);
        }
        work();
    });
    match waitpid(child, None).unwrap() {
        WaitStatus::Signaled(_, signal, _) => Some(signal),
        WaitStatus::Exited(_, 0) => None,
        other => panic!("{other:?}"),
    }
}

/// Runs `work` in a child that has no privilege.
pub fn as_nobody(work: impl FnOnce()) {
    let signal = in_child(|| {
        os::become_nobody();
        work();
    });
    assert_eq!(signal, None);
}

/// Makes `./privileged`, a workload that is set-user-ID root.
pub fn install_privileged() {
    std::fs::copy(path("workload"), "privileged").unwrap();
    let mode = std::os::unix::fs::PermissionsExt::from_mode(0o4755);
    std::fs::set_permissions("privileged", mode).unwrap();
}

/// Another process, which takes page faults on request.
pub struct Subject(Child);

impl Subject {
    pub const FAULTS: u64 = 100;

    pub fn of_user(uid: u32) -> Self {
        let mut command = command_as_nobody(&format!("./workload paced {}", Self::FAULTS));
        let mut subject = Self(command.uid(uid).gid(uid).stdin(Stdio::piped()).spawn().unwrap());
        (0..2).for_each(|_| subject.work());
        subject
    }

    pub fn pid(&self) -> i32 {
        self.0.id().cast_signed()
    }

    pub fn work(&mut self) {
        self.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        self.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    }
}

pub fn sysctl(name: &str) -> String {
    run(&format!("sysctl -n {name}")).ok().out.trim().to_owned()
}
