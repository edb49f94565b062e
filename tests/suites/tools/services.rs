//! Targets that are less than a process, or more: threads, and cgroups or jails.

use std::io::{BufRead, BufReader, Write};

use nix::sys::signal::SIGINT;
use pmc_tests::harness::eventually;
use pmc_tests::service::{OPTION, Service};
use pmc_tests::split::{self, ShortPeriods, shares};
use pmc_tests::tool::{Ran, command, run, run_as_nobody, spawn};
use pmc_tests::world::Outcome;

use crate::running::{await_interval, round, send, spawn_paced, table};

pmc_tests::tests![
    two_services_count_their_own_faults_and_no_others,
    a_service_is_sampled_with_the_processes_that_start_later,
    a_services_name_stays_text,
    t_takes_threads_and_a_list,
    t_says_that_a_process_is_another_users,
];

fn two_services_count_their_own_faults_and_no_others() -> Outcome {
    let services = [Service::new("one")?, Service::new("two")?];
    let mut early = services[0]
        .enclose(command("workload paced 1000"))
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    round(&mut early);
    let watchers = [0, 1].map(|nth| {
        spawn(&format!(
            "pmcstat -o counts{nth} -w 0.05 -p page-faults {OPTION} {}",
            services[nth].name
        ))
    });
    ["counts0", "counts1"].into_iter().for_each(await_interval);
    let outside = spawn("workload faults 7000");
    round(&mut early);
    services[0].run(command("workload faults 1000 child 1000"));
    services[1].run(command("workload faults 3000 child 3000"));
    Ran::wait(outside).ok();
    for watcher in watchers {
        send(&watcher, SIGINT);
        Ran::wait(watcher).ok();
    }
    Ran::wait(early).ok();
    let [once, twice] = ["counts0", "counts1"].map(|file| table(file).total(0));
    assert!((3000..3400).contains(&once) && twice.abs_diff(once + 3000) <= 5, "{once} and {twice}");
    Ok(())
}

fn a_service_is_sampled_with_the_processes_that_start_later() -> Outcome {
    let (service, _periods) = (Service::new("sampled")?, ShortPeriods::allow());
    split::fetch_frameless();
    let pmcstat = spawn(&format!(
        "pmcstat -o counts -w 0.05 -p page-faults -n 1 -P page-faults --folded - {OPTION} {}",
        service.name
    ));
    await_interval("counts");
    service
        .run(command(&format!("{}/split faults 1000", std::env::current_dir().unwrap().display())));
    run("./split faults 500").ok();
    send(&pmcstat, SIGINT);
    let ran = Ran::wait(pmcstat).ok();
    assert_eq!(shares(&ran.out).map(|it| it / 10), [300, 200, 100], "{ran:?}");
    Ok(())
}

fn a_services_name_stays_text() -> Outcome {
    let service = Service::new("\"<b>\r\x1b[2J")?;
    let output = |format: &str| {
        Ran::of(command(&format!("pmcstat -l 0.01 {format} {OPTION}")).arg(&service.name)).ok().err
    };
    assert!(output("").contains("\"<b>\\r\\u{1b}[2J") && !output("--csv").contains('\x1b'));
    let total: serde_json::Value = serde_json::from_str(&output("--json")).unwrap();
    assert!(
        total["target"] == service.name && total["counters"][1]["scope"] == OPTION[2..],
        "{total}"
    );
    run(&format!("pmcstat {OPTION} no-such-service -l 1")).fails(65, "there is none of that name");
    run_as_nobody(&format!("./pmcstat -p page-faults -l 0.01 {OPTION} {}*", Service::prefix()))
        .says("root");
    Ok(())
}

fn t_takes_threads_and_a_list() {
    split::fetch_frameless();
    let mut target = spawn_paced("./scenes paced 1000");
    let mut lines = BufReader::new(target.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut threads = Vec::from_iter(lines.by_ref().take_while(|line| line != "done"));
    threads.sort();
    let [single, double] = [0, 1].map(|nth| &threads[nth][2..]);
    let mut work =
        || target.stdin.as_mut().unwrap().write_all(b"\n").map(|()| lines.next()).unwrap();
    work();
    let watchers =
        [("single", single.to_owned(), 1000), ("both", format!("{single},{double}"), 3000)].map(
            |(file, ids, faults)| {
                let watcher = spawn(&format!("pmcstat -o {file} -w 0.05 -p page-faults -t {ids}"));
                await_interval(file);
                (file, watcher, faults)
            },
        );
    work();
    Ran::wait(target).ok();
    for (file, mut watcher, faults) in watchers {
        eventually("it ends with the threads", || watcher.try_wait().unwrap().is_some());
        assert!(table(file).total(0).abs_diff(faults) <= 5, "{:?}", table(file));
    }
}

fn t_says_that_a_process_is_another_users() -> Outcome {
    crate::need_root()?;
    for events in ["-p page-faults", "-p cs", "--folded -", ""] {
        let ran = run_as_nobody(&format!("./pmcstat {events} -l 0.01 -t {}", std::process::id()));
        // FreeBSD has no event for context switches.
        assert!(ran.err.contains("another user's") || ran.err.contains("\"cs\""), "{ran:?}");
        assert!(!ran.err.contains("paranoid"), "{ran:?}");
    }
    Ok(())
}
