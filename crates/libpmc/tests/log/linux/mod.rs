//! The list of tests, and what each needs of the machine.

mod counting;
mod files;
mod parsed;
mod processes;
mod sampling;
mod spawning;
mod thread;
mod work;

use libpmc::{Flags, Pmc, Request, Source};
use libtest_mimic::{Arguments, Completion, Trial};

macro_rules! tests {
    ($($test:path),* $(,)?) => { [$((stringify!($test), $test as fn(&Pmc))),*] };
}

/// Mounts tracefs where only this process and its children see it, if that is allowed.
fn mount_tracefs() {
    let (none, private) = (std::ptr::null(), libc::MS_REC | libc::MS_PRIVATE);
    let (kind, place) = (c"tracefs".as_ptr(), c"/sys/kernel/tracing".as_ptr());
    // SAFETY: each pointer is null or to a C string.
    unsafe {
        if libc::unshare(libc::CLONE_NEWNS) == 0
            && libc::mount(none, c"/".as_ptr(), none, private, none.cast()) == 0
        {
            libc::mount(kind, place, kind, 0, none.cast());
        }
    }
}

pub fn main() {
    work::run_if_asked();
    let pmc = Pmc::open().unwrap();
    let faults = pmc.allocate(&Request::process("page-faults")).and_then(|counter| counter.read());
    let has_perf = faults.is_ok_and(|reading| reading.source != Source::ResourceUsage);
    let is_root = has_perf && nix::unistd::geteuid().is_root();
    if is_root {
        mount_tracefs();
    }
    let has_syscalls = pmc.allocate(&Request::process("syscalls:sys_enter_getppid")).is_ok();
    let has_msr = pmc.allocate(&Request::process("tsc")).is_ok();
    let has_tracefs = pmc.allocate(&Request::process("PAGE_FAULT.WRITE")).is_ok();
    let has_slices = pmc.allocate(&Request::process("faults").flags(Flags::LOG_PROCCSW)).is_ok();
    let setting = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    let can_be_confined = is_root && setting.is_ok_and(|setting| setting.trim() == "2");
    let can_migrate = has_perf && thread::allowed_cpus().len() > 1;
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
        counting::a_group_is_read_at_one_instant,
        counting::a_groups_counters_still_work_alone,
        counting::an_attach_finds_a_child_that_is_half_made,
        files::a_million_samples,
        files::short_command,
        files::stalled_reader,
        files::loss_at_the_very_end,
        files::failed_writes,
        files::refusals,
        spawning::failures_before_the_exec,
        spawning::a_child_that_forks_before_its_exec,
        spawning::from_several_threads,
        thread::leaves_out_what_it_creates,
        thread::counts_its_own_time,
        thread::takes_a_row,
        thread::a_hundred_threads_count_at_once,
        thread::stays_with_the_parent,
    ];
    let for_root =
        tests![spawning::a_failed_fork_says_why, sampling::whole_system, sampling::kernel_chains];
    let for_users = tests![sampling::ordinary_user, thread::marks_an_ordinary_users_figures];
    let mut trials = Vec::new();
    for (tests, can_run, need) in [
        (&for_anyone[..], has_perf, "perf_event_open"),
        (&for_root, is_root, "root"),
        (&for_users, can_be_confined, "root, and kernel.perf_event_paranoid at 2"),
        (&tests![sampling::tracepoints], has_tracefs, "a readable tracefs"),
        (
            &tests![counting::a_tracepoint_is_counted_and_sampled],
            has_syscalls,
            "syscall tracepoints",
        ),
        (&tests![counting::the_msr_pmu_counts_the_tsc], has_msr, "the msr PMU"),
        (&tests![processes::time_slices], has_slices, "Linux 6.12 and privilege"),
        (&tests![thread::exact_beside_others_and_under_migration], can_migrate, "two CPUs"),
    ] {
        trials.extend(tests.iter().map(|&(name, test)| {
            Trial::ignorable_test(name, move || match can_run {
                true => Ok(Pmc::open().map(|pmc| test(&pmc)).map(|()| Completion::Completed)?),
                false => Ok(Completion::ignored_with(format!("it needs {need}"))),
            })
        }));
    }
    trials.push(Trial::ignorable_test("sampling::throttling_is_marked", move || {
        Ok(match is_root && sampling::throttling_is_marked(&Pmc::open()?) {
            true => Completion::Completed,
            false => {
                Completion::ignored_with("it needs root, and a kernel that throttles a fast clock")
            }
        })
    }));
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, trials).exit();
}
