//! `pmcstat` and `pmccontrol`, as a user runs them, on this machine's kernel.

mod check;
mod control;
mod counting;
#[cfg(target_os = "linux")]
mod damage;
mod data;
mod descendants;
mod events;
mod exporter;
mod fields;
#[cfg(target_os = "linux")]
mod gaps;
mod gate;
#[cfg(target_os = "linux")]
mod linux;
mod logs;
mod metrics;
mod outputs;
mod payloads;
#[cfg(target_os = "linux")]
mod privilege;
mod profiles;
mod records;
mod refusals;
mod repeating;
mod running;
#[cfg(target_os = "linux")]
mod runtime;
mod sampling;
mod services;
mod signals;
mod summary;

use pmc_tests::cases::{NO_GROUPS, NO_OWNER, THREADS};
use pmc_tests::harness;
use pmc_tests::world::skip;

/// The tests that FreeBSD 14.2's own module can fail, and what it does wrong.
const STOCK_FAULTS: &[(&str, &str)] = &[
    ("a_commands_threads_count", THREADS),
    ("descendants_count_for_the_events_after_d", "misses a child's first run"),
    ("a_set_id_command_is_marked_as_not_counted", "lets a user count a set-group-ID program"),
    ("a_summary_covers_the_descendants", "leaves a summary to resource usage, which varies more"),
    (
        "a_list_counts_descendants_and_takes_perfs_qualifiers",
        "counts software events in both rings",
    ),
    ("too_many_events_need_multiplex", NO_GROUPS),
    ("rows_are_listed_in_stocks_format", NO_OWNER),
    ("each_period_of_faults_gives_a_sample", NO_TOTALS),
    ("a_clock_samples_about_each_millisecond", "raises a clock's period to 1,000 ticks"),
    ("periods_and_toggles_apply_to_later_events", PANICS),
    ("counts_and_samples_go_together", NO_TOTALS),
    ("without_a_log_the_records_are_text", "counts software events in both rings"),
    ("no_samples_is_a_warning", NO_TOTALS),
    ("a_log_goes_to_a_socket", NO_TOTALS),
    ("an_ordinary_user_samples_and_sees_no_kernel_address", PANICS),
    ("a_killed_run_leaves_a_log_that_is_cut_short", "does not mark a log's end"),
    ("our_reports_follow_descendants", "misses a child's first run"),
    ("t_waits_for_the_descendants_that_it_counts", "misses a child's first run"),
    ("no_row_gets_only_the_remedies_that_can_help", NO_GROUPS),
    ("a_closed_terminal_or_quit_still_gives_the_report", PANICS),
    ("a_metric_is_the_arithmetic_on_the_counts", "gives a stale value of a target that is running"),
    ("e_reports_every_exit", "logs wrong values at exits"),
];

const PANICS: &str = "is refused -U, on which it can panic";
const NO_TOTALS: &str = "does not say how many samples it took or lost";

fn main() {
    pmc_tests::tool::locate(env!("CARGO_BIN_EXE_workload"));
    let groups = [
        ("counting", counting::TESTS),
        ("running", running::TESTS),
        ("descendants", descendants::TESTS),
        ("outputs", outputs::TESTS),
        ("signals", signals::TESTS),
        ("summary", summary::TESTS),
        ("data", data::TESTS),
        ("fields", fields::TESTS),
        ("repeating", repeating::TESTS),
        ("sampling", sampling::TESTS),
        ("logs", logs::TESTS),
        #[cfg(target_os = "linux")]
        ("damage", damage::TESTS),
        #[cfg(target_os = "linux")]
        ("gaps", gaps::TESTS),
        ("payloads", payloads::TESTS),
        ("profiles", profiles::runs::TESTS),
        ("profiles", profiles::top::TESTS),
        ("profiles", profiles::stacks::TESTS),
        ("profiles", profiles::questions::TESTS),
        #[cfg(target_os = "linux")]
        ("profiles", profiles::names::TESTS),
        ("services", services::TESTS),
        ("gate", gate::TESTS),
        ("metrics", metrics::TESTS),
        ("exporter", exporter::TESTS),
        #[cfg(target_os = "linux")]
        ("profiles", profiles::binaries::TESTS),
        #[cfg(target_os = "linux")]
        ("profiles", profiles::formats::TESTS),
        #[cfg(target_os = "linux")]
        ("profiles", profiles::made_up::TESTS),
        ("control", control::TESTS),
        ("check", check::TESTS),
        ("events", events::TESTS),
        ("refusals", refusals::TESTS),
        #[cfg(target_os = "linux")]
        ("linux", linux::TESTS),
        #[cfg(target_os = "linux")]
        ("privilege", privilege::TESTS),
        #[cfg(target_os = "linux")]
        ("runtime", runtime::TESTS),
    ];
    harness::main(harness::trials(&groups, STOCK_FAULTS, |group, test| match group {
        "profiles" if harness::on_stock() => skip("stock's module loses samples at a period of 1"),
        "services" | "exporter" if harness::on_stock() => {
            skip("stock's module takes only whole processes as targets")
        }
        #[cfg(target_os = "linux")]
        "privilege" => privilege::need_confined_user().and_then(|()| test()),
        _ => test(),
    }));
}

fn need_root() -> pmc_tests::world::Outcome {
    pmc_tests::world::World::need_privilege(&pmc_tests::real::Real::default())
}
