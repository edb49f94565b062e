//! The hardware counters of an emulated arm64 machine, under FreeBSD or Linux. The guest has one
//! CPU, and QEMU's `-icount` makes its count of instructions exact.

mod counting;
mod peers;
mod sampling;

use pmc_tests::harness::{self, trial};
use pmc_tests::tool::run;
use pmc_tests::world::skip;

/// On FreeBSD, a module that stays loaded until this is dropped.
struct Driver;

impl Driver {
    fn ours() -> Self {
        Self::load("hwpmc.ko")
    }

    fn load(module: &str) -> Self {
        if cfg!(target_os = "freebsd") {
            run(&format!("kldload {module}")).ok();
        }
        Self
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if cfg!(target_os = "freebsd") {
            let unloaded = run("kldunload hwpmc");
            assert!(unloaded.status == Some(0) || std::thread::panicking(), "{unloaded:?}");
        }
    }
}

fn main() {
    if cfg!(not(target_arch = "aarch64")) || std::env::var_os("PMC_TEST_GUEST").is_none() {
        let why = "it needs a guest: run `cargo xtask vm --arch arm64`";
        harness::main(vec![trial("emulated", "all", &[], || skip(why))]);
    }
    pmc_tests::tool::locate(env!("CARGO_BIN_EXE_workload"));
    let groups =
        [("counting", counting::TESTS), ("sampling", sampling::TESTS), ("peers", peers::TESTS)];
    let trials = groups.iter().flat_map(|(group, tests)| {
        tests.iter().map(move |&(name, test)| trial(group, name, &[], test))
    });
    harness::main(trials.collect());
}
