//! The hardware counters of an emulated arm64 machine, under FreeBSD or Linux. The guest has one
//! CPU, and QEMU's `-icount` makes its count of instructions exact.

mod counting;
mod peers;
mod sampling;

use pmc_tests::harness::{self, trial};
use pmc_tests::module::Loaded;
use pmc_tests::world::skip;

/// Our module, if this is FreeBSD.
fn our_driver() -> Option<Loaded> {
    cfg!(target_os = "freebsd").then(|| Loaded::new("hwpmc"))
}

fn main() {
    if cfg!(not(target_arch = "aarch64")) || std::env::var_os("PMC_TEST_GUEST").is_none() {
        let why = "it needs a guest: run `cargo xtask vm --arch arm64`";
        harness::main(vec![trial("emulated", "all", &[], || skip(why))]);
    }
    pmc_tests::tool::locate(env!("CARGO_BIN_EXE_workload"));
    let groups =
        [("counting", counting::TESTS), ("sampling", sampling::TESTS), ("peers", peers::TESTS)];
    harness::main(harness::trials(&groups, &[], |group, test| {
        let _driver = (group != "peers").then(our_driver);
        test()
    }));
}
