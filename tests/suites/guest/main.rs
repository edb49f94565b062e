//! What can be tested only in a FreeBSD guest: loading and unloading, and working with stock's tools.
//! Each test starts and ends with no driver loaded, except those of `on_stock`.

#[cfg(target_os = "freebsd")]
mod c_library;
#[cfg(target_os = "freebsd")]
mod features;
#[cfg(target_os = "freebsd")]
mod fixtures;
#[cfg(target_os = "freebsd")]
mod limits;
#[cfg(target_os = "freebsd")]
mod logs;
#[cfg(target_os = "freebsd")]
mod model;
#[cfg(target_os = "freebsd")]
mod module;
#[cfg(target_os = "freebsd")]
mod privilege;
#[cfg(target_os = "freebsd")]
mod profiles;
#[cfg(target_os = "freebsd")]
mod reports;
#[cfg(target_os = "freebsd")]
mod stock_tools;
#[cfg(target_os = "freebsd")]
mod stress;
#[cfg(all(target_os = "freebsd", target_arch = "x86_64"))]
mod thread;
#[cfg(all(target_os = "freebsd", target_arch = "x86_64"))]
mod tsc;
#[cfg(target_os = "freebsd")]
mod unloads;

use pmc_tests::harness::{self, trial};
use pmc_tests::world::skip;

fn main() {
    // These tests load modules, so they run only where the guest runner has asked for them.
    #[cfg(target_os = "freebsd")]
    if std::env::var_os("PMC_TEST_GUEST").is_some() {
        pmc_tests::tool::locate(env!("CARGO_BIN_EXE_workload"));
        stress::storm_if_asked();
        let groups = [
            ("module", module::TESTS),
            ("unloads", unloads::TESTS),
            ("stock_tools", stock_tools::TESTS),
            ("c_library", c_library::TESTS),
            ("model", model::TESTS),
            ("features", features::TESTS),
            #[cfg(target_arch = "x86_64")]
            ("thread", thread::TESTS),
            ("privilege", privilege::TESTS),
            ("limits", limits::TESTS),
            ("reports", reports::TESTS),
            ("logs", logs::TESTS),
            ("on_stock", logs::ON_STOCK),
            ("profiles", profiles::TESTS),
            ("on_stock", profiles::ON_STOCK),
            ("stress", stress::TESTS),
            #[cfg(target_arch = "x86_64")]
            ("icount", tsc::TESTS),
        ];
        harness::main(harness::trials(&groups, &[], |group, test| {
            let wants_driver = ["stock_tools", "privilege"].contains(&group);
            let _driver = wants_driver.then(|| pmc_tests::module::Loaded::new("hwpmc"));
            test()
        }));
    }
    harness::main(vec![trial("guest", "all", &[], || {
        skip("it needs a guest: run `cargo xtask vm`")
    })]);
}
