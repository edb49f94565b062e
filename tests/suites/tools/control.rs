//! `pmccontrol`, and `pmcstat`'s look-ups.

use libpmc::{Mode, Pmc, Request};
use pmc_tests::tool::{Ran, command, run};
use pmc_tests::world::{Outcome, skip};

use crate::need_root;

pmc_tests::tests![
    events_are_listed_and_described,
    rows_are_listed_in_stocks_format,
    statistics_have_stocks_eight_lines,
    a_disabled_row_shows_and_is_not_allocated,
    the_last_word_on_a_row_wins,
    a_refused_command_changes_nothing,
    a_closed_pipe_ends_a_tool_quietly,
];

/// Each disabled row, as its CPU and number.
fn disabled() -> Vec<(u32, u32)> {
    let (listing, mut cpu, mut found) = (run("pmccontrol -l").ok().out, 0, Vec::new());
    for line in listing.lines() {
        if let Some(heading) = line.strip_prefix("#CPU ") {
            cpu = heading.trim_end_matches(':').parse().unwrap();
        } else if line.contains(" DISABLED STANDALONE") {
            found.push((cpu, line.split_whitespace().next().unwrap().parse().unwrap()));
        }
    }
    found
}

fn may_disable() -> Outcome {
    if Pmc::open().unwrap().machine().active_cpus.len() < 2 {
        return skip("it needs two CPUs");
    }
    if cfg!(target_os = "linux") { Ok(()) } else { need_root() }
}

fn events_are_listed_and_described() {
    let listing = run("pmccontrol -L").ok().out;
    assert!(
        listing.starts_with("SOFT\n\t") && listing.contains("\n\tPAGE_FAULT.ALL\n"),
        "{listing}"
    );
    assert_eq!(run("pmcstat -L").ok().out, listing);
    assert_eq!(run("pmcstat -u fault-all").ok().out, "PAGE_FAULT.ALL:\tPage faults\n");
    assert_eq!(run("pmcstat -u page-faults").ok().out, "PAGE_FAULT.ALL:\tPage faults\n");
    assert_eq!(
        run("pmcstat -u clock.").ok().out.lines().filter(|line| line.starts_with("CLOCK.")).count(),
        3
    );
}

fn rows_are_listed_in_stocks_format() {
    let pmc = Pmc::open().unwrap();
    let _counter = pmc.allocate(&Request::process("page-faults")).unwrap();
    let _sampler =
        pmc.allocate(&Request::new("page-faults", Mode::ProcessSampling).count(4096)).unwrap();
    let (machine, pid) = (pmc.machine(), std::process::id());
    let expected = [
        format!(
            "{} {} CPUs present, with {} PMCs per CPU",
            machine.cpu_count,
            machine.cpu_type,
            machine.row_count()
        ),
        "#CPU 0:".to_owned(),
        "#N  NAME             CLASS  STATE    ROW-DISP".to_owned(),
        format!(
            " 0  SOFT0            SOFT   ENABLED  THREAD     (pid {pid}) PAGE_FAULT.ALL                  "
        ),
        format!(
            " 1  SOFT1            SOFT   ENABLED  THREAD     (pid {pid}) PAGE_FAULT.ALL                   (reload count 4096)"
        ),
        " 2  SOFT2            SOFT   ENABLED  FREE      ".to_owned(),
    ];
    assert_eq!(run("pmccontrol -l").ok().out.lines().take(6).collect::<Vec<_>>(), expected);
}

fn statistics_have_stocks_eight_lines() {
    let calls = || {
        let out = run("pmccontrol -s").ok().out;
        let lines: Vec<_> = out.lines().map(|line| line.split_at(41)).collect();
        assert_eq!((lines.len(), lines[3].0.trim_end()), (8, "system calls:"));
        lines[3].1.parse::<u32>().unwrap()
    };
    let before = calls();
    run("pmcstat -p page-faults workload").ok();
    assert!(calls() >= before + 6, "allocate, attach, start, stop, read and release");
}

fn a_disabled_row_shows_and_is_not_allocated() -> Outcome {
    may_disable()?;
    run("pmccontrol -c 1 -d 0").ok();
    let (shown, counted) = (disabled(), run("pmcstat -v -p page-faults workload"));
    run("pmccontrol -d *").ok();
    let none_left = run("pmcstat -p page-faults workload");
    run("pmccontrol -e *").ok();

    assert_eq!(shown, [(1, 0)]);
    assert!(counted.ok().err.contains("of class SOFT, on row 1\n"));
    none_left.fails(71, "no row is free");
    assert_eq!(disabled(), []);
    Ok(())
}

fn the_last_word_on_a_row_wins() -> Outcome {
    may_disable()?;
    run("pmccontrol -c 0 -d 0xA -d 010 -d 3 -c * -e 3 -c 1 -d 2 -e 2 -d 2").ok();
    let shown = disabled();
    run("pmccontrol -e *").ok();
    assert_eq!(shown, [(0, 8), (0, 10), (1, 2)]);
    Ok(())
}

fn a_refused_command_changes_nothing() -> Outcome {
    may_disable()?;
    run("pmccontrol -c 99999 -d 0").fails(65, "bad CPU 99999");
    if Pmc::open().unwrap().machine().cpu_count <= 256 {
        run("pmccontrol -c 256 -d 0").fails(65, "bad CPU 256");
    }
    run("pmccontrol -d 0 -d 256").fails(65, "bad row 256");
    run("pmccontrol -d 0 -c 4294967296 -d 1").fails(65, "bad CPU");

    let pmc = Pmc::open().unwrap();
    let [first, _second] =
        [(); 2].map(|()| pmc.allocate(&Request::process("page-faults")).unwrap());
    drop(first);
    run("pmccontrol -d 0 -d 1").fails(71, "row 1 on CPU 0: the row is in use");
    assert_eq!(disabled(), []);
    Ok(())
}

fn a_closed_pipe_ends_a_tool_quietly() {
    for line in ["pmccontrol -l", "pmccontrol -L", "pmcstat -L", "pmcstat --help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Ran::of(command(line).stdout(writer)).ok().err, "", "{line}");
    }
}
