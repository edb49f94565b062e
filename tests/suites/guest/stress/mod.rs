//! Random calls from processes and threads that come and go, while control counters must stay exact.
//! Then unloads under the same load. `PMC_TEST_STRESS` sets the seconds for each module.

mod control;
mod storm;

use std::time::{Duration, Instant};

use libpmc::Pmc;
use pmc_tests::harness::eventually;
use pmc_tests::module::{Loaded, Setting};
use pmc_tests::os::set_sysctl;
use pmc_tests::tool::run;
use pmc_tests::world::Outcome;

use self::control::Control;
use self::storm::Storm;
pub use self::storm::storm_if_asked;
use crate::fixtures::{install_privileged, sysctl};
use crate::module::{allocations, allocations_of};

pmc_tests::tests![
    the_release_module_survives,
    #[cfg(target_arch = "x86_64")]
    the_modelled_module_survives
];

const UNLOADS: u32 = 20;
/// The driver keeps its table of pids and its lists' room, and the kernel has other things to do.
const ALLOCATIONS_KEPT: u64 = 40;

/// Loads a module with small logs and short periods, so that logs fill up.
fn load(module: &'static str) -> (Loaded, Pmc) {
    let driver = Loaded::new(module);
    for (name, value) in [(c"kern.hwpmc.nbuffers_pcpu", 1), (c"kern.hwpmc.mincount", 1)] {
        set_sysctl(name, value).unwrap();
    }
    (driver, Pmc::open().unwrap())
}

/// Whether a program can cause the events of one of its hardware classes.
fn has_hardware(module: &str) -> bool {
    module != "hwpmc" || cfg!(target_arch = "aarch64")
}

/// How many there are of the things in the kernel that the driver allocates or holds.
fn kernel_objects() -> Vec<u64> {
    let mut counts =
        ["hwpmc", "cred", "plimit", "temp"].map(|it| allocations_of(it).unwrap()).to_vec();
    counts.extend(
        ["kern.openfiles", "vm.uma.VM_OBJECT.stats.current", "vm.uma.VMSPACE.stats.current"]
            .map(|name| sysctl(name).parse::<u64>().unwrap()),
    );
    counts
}

/// Keeps three storms going on one load of the module, and replaces one of them twice a second.
fn endure(module: &'static str, seconds: u32) {
    let ((_driver, pmc), has_model) = (load(module), has_hardware(module));
    let (before, began) = (kernel_objects(), Instant::now());
    let mut control = Control::start(&pmc, has_model);
    let bystander = control.pid();
    let mut storms = [0, 1, 2].map(|seed| Storm::start(seed, bystander, has_model));
    let (mut seed, mut minutes, mut count) = (3, 0, 0);
    while began.elapsed().as_secs() < seconds.into() {
        for _ in 0..5 {
            count = control.check();
            std::thread::sleep(Duration::from_millis(100));
        }
        storms.iter_mut().for_each(Storm::assert_raging);
        storms[seed as usize % 3] = Storm::start(seed, bystander, has_model);
        seed += 1;
        // The runner takes a long silence for a hang.
        if began.elapsed().as_secs() / 60 > minutes {
            minutes += 1;
            eprint!("{minutes} ");
        }
    }
    drop((storms, control));

    let statistics = pmc.statistics().unwrap();
    let (calls, refused) = (statistics.syscalls, statistics.syscall_errors);
    eprint!("[{seed} storms, {calls} calls, {refused} refused, control {count}] ");
    assert!(calls - refused > 100 && refused > 100 && count > 0);
    eventually("every row and log has been given back", || {
        (0..2).all(|cpu| pmc.rows(cpu).unwrap().iter().all(|row| row.user.is_none()))
            && !run("ps -axo command").ok().out.contains("[hwpmc log")
    });
    let after = kernel_objects();
    eprint!("[kernel objects {before:?}, then {after:?}] ");
    assert!(before.iter().zip(after).all(|(before, after)| after <= before + ALLOCATIONS_KEPT));
}

/// What an unload leaks goes to the console, where the runner looks.
fn unload_in_a_storm(module: &'static str, round: u32) {
    let (driver, pmc) = load(module);
    let mut storms =
        [0, 1, 2].map(|it| Storm::start(1 << 20 | (3 * round + it), 1, has_hardware(module)));
    eventually("the storms rage", || pmc.statistics().unwrap().syscalls > 2000);
    storms.iter_mut().for_each(Storm::assert_raging);
    std::mem::forget(driver);
    // It is busy while a new log lists the kernel's modules.
    eventually("the module has gone", || run(&format!("kldunload {module}")).status == Some(0));
    assert_eq!(allocations(), None);
}

fn survive(module: &'static str) -> Outcome {
    let seconds = std::env::var("PMC_TEST_STRESS").map_or(6, |text| text.parse().unwrap());
    nix::unistd::alarm::set(seconds + 300);
    install_privileged();
    // Each pid is then used again and again.
    let _few_pids = Setting::new("kern.pid_max", 1000);
    endure(module, seconds);
    (0..UNLOADS).for_each(|round| unload_in_a_storm(module, round));
    Ok(())
}

fn the_release_module_survives() -> Outcome {
    survive("hwpmc")
}

#[cfg(target_arch = "x86_64")]
fn the_modelled_module_survives() -> Outcome {
    survive("hwpmc-model")
}
