//! `pmcstat` on a command.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};

use pmc_tests::tool::{Ran, assert_scales, assert_total_scales, command, path, run, run_as_nobody};
use pmc_tests::world::Outcome;

use crate::need_root;
use crate::running::{spawn_paced, table};

pmc_tests::tests![
    a_commands_faults_are_exact,
    a_commands_threads_count,
    descendants_count_for_the_events_after_d,
    counting_starts_at_the_exec,
    the_table_has_stocks_layout,
    the_command_keeps_its_input_output_and_status,
    counts_go_to_a_file_that_a_failed_start_leaves_alone,
    an_ordinary_user_counts_a_command,
    a_set_id_command_is_marked_as_not_counted,
    pmcstat_counts_pmcstat,
];

fn a_commands_faults_are_exact() {
    assert_total_scales(1, |n| format!("pmcstat -p PAGE_FAULT.ALL workload faults {n}"));
}

fn a_commands_threads_count() {
    assert_total_scales(4, |n| format!("pmcstat -p page-faults workload threads {n}"));
}

fn descendants_count_for_the_events_after_d() {
    for (column, factor) in [(0, 1), (1, 2), (2, 1)] {
        let line = |n| {
            format!("pmcstat -p faults -d -p faults -d -p faults workload faults {n} child {n}")
        };
        assert_scales(factor, |n| run(&line(n)).ok().total(column));
    }
}

/// A search of a long PATH is work of the launcher's, with page faults of its own.
fn counting_starts_at_the_exec() {
    std::os::unix::fs::symlink(path("workload"), "job").unwrap();
    let count = |variable, other| {
        let long = format!("{}.", "/no/such/directory:".repeat(4000));
        let mut pmcstat = command("pmcstat -p page-faults job");
        Ran::of(pmcstat.env(variable, long).env(other, ".")).ok().total(0)
    };
    count("PATH", "HTAP");
    let (searched, found_at_once) = (count("PATH", "HTAP"), count("HTAP", "PATH"));
    assert!(searched.abs_diff(found_at_once) <= 5, "{searched} and {found_at_once}");
}

fn the_table_has_stocks_layout() -> Outcome {
    need_root()?;
    let ran = run("pmcstat -p Page-Faults, -c 0 -s PAGE_FAULT.ALL workload").ok();
    let lines: Vec<&str> = ran.err.lines().collect();
    assert_eq!(lines[0], "#        p/Page-Faults  s/00/PAGE_FAULT.ALL");
    // On stock's module, a mark follows.
    let length = 2 + usize::from(pmc_tests::harness::on_stock());
    assert!(
        lines.len() == length && lines[1].len() == lines[0].len() && ran.out.is_empty(),
        "{ran:?}"
    );
    assert!(lines[1].chars().all(|c| c == ' ' || c.is_ascii_digit()));
    Ok(())
}

fn the_command_keeps_its_input_output_and_status() {
    let mut pmcstat = spawn_paced("pmcstat -p page-faults workload paced 1 exit 3");
    pmcstat.stdin.take().unwrap().write_all(b"hello\n").unwrap();
    let ran = Ran::wait(pmcstat);
    assert_eq!((ran.status, ran.out.as_str()), (Some(3), "hello\n"));

    // Options end at the command, and it gets no signal blocked.
    let killed =
        Ran::of(command("pmcstat -p page-faults /bin/sh -c").arg("kill -TERM $$; sleep 9"));
    assert!(killed.status == Some(128 + libc::SIGTERM) && killed.total(0) > 0, "{killed:?}");
}

fn counts_go_to_a_file_that_a_failed_start_leaves_alone() {
    let earlier = "an earlier run\n".repeat(50);
    fs::write("counts", &earlier).unwrap();
    run("pmcstat -o counts -p page-faults ./absent").fails(127, "absent");
    assert_eq!(fs::read_to_string("counts").unwrap(), earlier);

    let ran = run("pmcstat -o counts -p page-faults workload faults 5000").ok();
    let file = table("counts");
    assert!(ran.err.is_empty() && file.err.starts_with('#') && file.total(0) > 5000, "{file:?}");
}

fn an_ordinary_user_counts_a_command() {
    let line = |n| format!("./pmcstat -p PAGE_FAULT.ALL ./workload faults {n}");
    assert_scales(1, |n| run_as_nobody(&line(n)).ok().total(0));
}

fn a_set_id_command_is_marked_as_not_counted() -> Outcome {
    need_root()?;
    fs::copy(path("workload"), "privileged").unwrap();
    chown("privileged", Some(0), Some(5)).unwrap();
    fs::set_permissions("privileged", fs::Permissions::from_mode(0o2755)).unwrap();
    let ran = run_as_nobody("./pmcstat -p page-faults ./privileged faults 3000").ok();
    if ran.err.contains("resource usage") {
        return pmc_tests::world::skip("this user gets resource usage, which an exec does not end");
    }
    assert!(ran.total(0) < 3000 && ran.err.contains("\n# p/page-faults: incomplete"), "{ran:?}");
    Ok(())
}

fn pmcstat_counts_pmcstat() {
    assert_total_scales(1, |n| {
        format!("pmcstat -d -p page-faults -o outer pmcstat -p page-faults workload faults {n}")
    });
}
