//! The list of tests, and what each needs of the machine.

mod files;
mod parsed;
mod processes;
mod sampling;
mod spawning;
mod thread;
mod work;

use libpmc::{Pmc, Request, Source};
use libtest_mimic::{Arguments, Trial};

macro_rules! tests {
    ($($test:path),* $(,)?) => { [$((stringify!($test), $test as fn(&Pmc))),*] };
}

pub fn main() {
    work::run_if_asked();
    let pmc = Pmc::open().unwrap();
    let faults = pmc.allocate(&Request::process("page-faults")).and_then(|counter| counter.read());
    let has_perf = faults.is_ok_and(|reading| reading.source != Source::ResourceUsage);
    let is_root = has_perf && nix::unistd::geteuid().is_root();
    let has_tracefs = pmc.allocate(&Request::process("PAGE_FAULT.WRITE")).is_ok();
    let for_anyone = tests![
        sampling::one_sample_per_period,
        sampling::start_stop_and_period,
        sampling::log_opened_late,
        sampling::clock_keeps_its_rate,
        sampling::logs_thread_is_not_counted,
        sampling::call_chains,
        processes::detach_and_dropped_log,
        processes::mappings_come_once_and_first,
        processes::running_target,
        processes::exits_add_up,
        processes::parallel_exits_add_up,
        files::a_million_samples,
        files::short_command,
        files::stalled_reader,
        files::loss_at_the_very_end,
        files::failed_writes,
        files::refusals,
        spawning::failures_before_the_exec,
        spawning::a_child_that_forks_before_its_exec,
        spawning::from_several_threads,
        thread::exact_beside_other_threads_and_under_migration,
        thread::leaves_out_what_it_creates,
        thread::counts_its_own_time,
        thread::takes_a_row,
        thread::stays_with_the_parent,
    ];
    let for_root = tests![
        spawning::a_failed_fork_says_why,
        sampling::whole_system,
        sampling::kernel_chains,
        sampling::ordinary_user,
        processes::time_slices,
        thread::marks_an_ordinary_users_figures,
    ];
    let mut trials = Vec::new();
    for (tests, can_run, need) in [
        (&for_anyone[..], has_perf, "perf_event_open"),
        (&for_root[..], is_root, "root"),
        (&tests![sampling::tracepoints][..], has_tracefs, "a readable tracefs"),
    ] {
        for &(name, test) in tests {
            if !can_run {
                eprintln!("skipped {name}: it needs {need}");
            }
            let run = move || {
                test(&Pmc::open()?);
                Ok(())
            };
            trials.push(Trial::test(name, run).with_ignored_flag(!can_run));
        }
    }
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, trials).exit();
}
