//! `pmcstat` samples and traces: what it logs, and what it says about that.

use pmc_tests::tool::{Ran, run, run_as_nobody};
use pmc_tests::world::Outcome;

use crate::need_root;
use crate::records::{closing_line, printed, records};

pmc_tests::tests![
    each_period_of_faults_gives_a_sample,
    a_clock_samples_about_each_millisecond,
    capital_s_samples_the_selected_cpus,
    periods_and_toggles_apply_to_later_events,
    counts_and_samples_go_together,
    without_a_log_the_records_are_text,
    no_samples_is_a_warning,
    an_ordinary_user_samples_and_sees_no_kernel_address,
    e_reports_every_exit,
    w_reports_each_switch,
];

fn cpu_count() -> u64 {
    libpmc::Pmc::open().unwrap().machine().cpu_count.into()
}

fn each_period_of_faults_gives_a_sample() {
    for (work, threads) in [("faults 40000", 1), ("threads 10000", 4)] {
        let ran = run(&format!("pmcstat -n 1000 -P page-faults -O log workload {work}")).ok();
        let samples = records(&printed("log"), "callchain").len() as u64;
        // Each thread can leave a period unfinished on each CPU.
        assert!(samples <= 41 && samples + threads * cpu_count() >= 40, "{samples}: {ran:?}");
        assert_eq!(closing_line(&ran), [samples, samples, 0]);
        ran.says("% of page-faults");
    }
}

fn a_clock_samples_about_each_millisecond() {
    let ran = run("pmcstat -P CLOCK.PROF -O log workload spin 2000").ok();
    let samples = records(&printed("log"), "callchain").len() as u64;
    assert!(samples >= 1000, "{ran:?}");
    let [taken, logged, lost] = closing_line(&ran);
    assert_eq!((logged, logged + lost), (samples, taken));
}

fn capital_s_samples_the_selected_cpus() -> Outcome {
    need_root()?;
    let work = "faults 10000 ".repeat(2 * cpu_count() as usize);
    run(&format!("pmcstat -n 1000 -S page-faults -O log workload {work}")).ok();
    let all = printed("log");
    assert_eq!(records(&all, "allocatedyn").len() as u64, cpu_count());
    let samples = records(&all, "callchain");
    assert!(samples.len() as u64 >= 19 * cpu_count(), "{all}");

    let cpu = samples[0][2];
    let on_cpu: Vec<_> = samples.iter().filter(|sample| sample[2] == cpu).cloned().collect();
    assert_eq!(records(&run(&format!("pmcstat -c {cpu} -R log")).ok().out, "callchain"), on_cpu);
    assert!(!run("pmcstat -c 5000 -R log").ok().out.contains("callchain"));
    run("pmcstat -c 0 -S page-faults -O log -l 0.05").ok();
    assert_eq!(records(&printed("log"), "allocatedyn").len(), 1);
    Ok(())
}

fn periods_and_toggles_apply_to_later_events() {
    run("pmcstat -O log -n 1000 -P page-faults -U -P faults -N -n 10000 -P PAGE_FAULT.ALL workload faults 50000").ok();
    let text = printed("log");
    let allocations = records(&text, "allocatedyn");
    let with_flags = |flags| allocations.iter().find(|fields| fields[2] == flags).expect(&text)[0];
    let depths = |id| -> Vec<&str> {
        records(&text, "callchain")
            .iter()
            .filter(|sample| sample[1] == id)
            .map(|sample| sample[3])
            .collect()
    };
    let [chains, user_chains, bare] = ["0x80", "0x180", "0x0"].map(with_flags).map(depths);
    assert!(chains.len() > 25 && user_chains.len() > 25, "{text}");
    assert!((1..=5).contains(&bare.len()) && bare.iter().all(|&depth| depth == "1"), "{text}");
}

fn counts_and_samples_go_together() {
    let ran = run("pmcstat -n 1000 -P faults -p page-faults -O log workload faults 20000 exit 3");
    assert_eq!((ran.status, ran.headings()), (Some(3), vec!["p/page-faults"]));
    assert!(ran.total(0) >= 20000 && closing_line(&ran)[1] > 0, "{ran:?}");
}

fn without_a_log_the_records_are_text() {
    let ran = run("pmcstat -n 1000 -P page-faults,usr workload faults 20000").ok();
    assert!(ran.out.is_empty() && ran.err.starts_with("initlog "), "{ran:?}");
    assert_eq!(records(&ran.err, "event")[0][1], "\"page-faults,usr\"");
    assert_eq!(records(&ran.err, "callchain").len() as u64, closing_line(&ran)[1]);

    let ran = run("pmcstat -q -o text -n 1000 -P page-faults workload faults 20000").ok();
    assert!(ran.err.is_empty(), "{ran:?}");
    assert!(!records(&std::fs::read_to_string("text").unwrap(), "callchain").is_empty());
}

fn an_ordinary_user_samples_and_sees_no_kernel_address() -> Outcome {
    need_root()?;
    let line =
        "./pmcstat -U -n 1000 -P page-faults -n 1 -P CLOCK.PROF -O log ./workload faults 20000";
    let ran = run_as_nobody(line).ok();
    let text = printed("log");
    assert!(closing_line(&ran)[1] >= 20 - cpu_count(), "{ran:?}");
    assert!(!text.contains(" 0xffff8") && !text.contains(" 0xffffffff"), "{text}");
    let is_confined = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .is_ok_and(|level| level.trim() == "2");
    let marks = [ran.err.contains("user mode only"), text.contains("\"CLOCK.PROF,usr\"")];
    assert_eq!(marks, [is_confined; 2], "{ran:?}");
    Ok(())
}

fn no_samples_is_a_warning() {
    let ran = run("pmcstat -n 1000000 -P page-faults -O log workload").ok();
    ran.says("no samples of page-faults").says("lower -n");
    assert_eq!(closing_line(&ran), [0, 0, 0]);
}

/// The values of the records with this label.
fn values(ran: &Ran, label: &str) -> Vec<u64> {
    records(&ran.err, label).iter().map(|fields| fields[2].parse().unwrap()).collect()
}

fn e_reports_every_exit() {
    let pages: Vec<u64> = (1..=50).map(|child| 40 * child).collect();
    let work: String = pages.iter().map(|pages| format!(" child {pages}")).collect();
    let ran = run(&format!("pmcstat -w 1000 -d -E -p page-faults workload{work}")).ok();
    let exits = values(&ran, "exitval");
    assert_eq!((exits.len(), exits.iter().sum()), (51, ran.total(0)), "{ran:?}");
    // Being forked costs each child about the same.
    let extra: Vec<u64> = exits.iter().zip(&pages).map(|(value, pages)| value - pages).collect();
    assert!(
        extra.iter().all(|&faults| faults < 100 && faults.abs_diff(extra[25]) <= 10),
        "{extra:?}"
    );
}

fn w_reports_each_switch() -> Outcome {
    let ran = run("pmcstat -w 1000 -W -p page-faults workload faults 2000 naps 20");
    if cfg!(target_os = "linux") && matches!(ran.status, Some(69 | 77)) {
        return pmc_tests::world::skip(
            "Linux logs switches only from 6.12, and only with privilege",
        );
    }
    let ran = ran.ok();
    let slices = values(&ran, "cswval");
    assert!(slices.len() >= 20, "{ran:?}");
    assert!((2000..=ran.total(0)).contains(&slices.iter().sum()), "{ran:?}");
    Ok(())
}
