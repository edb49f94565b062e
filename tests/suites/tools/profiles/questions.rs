//! Which line, which program, which thread, and what has changed.

use std::fs;

use pmc_tests::split::{self, ShortPeriods, samples_in, samples_through, shares};
use pmc_tests::tool::{Ran, command, run};
use pmc_tests::world::{Outcome, skip};
use serde_json::Value;

use super::{assert_split, read, rows, sample, sample_scene};
use crate::records::closing_line;

pmc_tests::tests![
    lines_split_three_two_one_in_c,
    lines_split_three_two_one_in_rust,
    without_source_a_function_shows_its_instructions,
    two_programs_split_one_to_two,
    two_named_threads_split_one_to_two,
    filters_apply_to_every_report,
    a_plain_log_is_a_profile_at_the_frequency_asked_for,
    a_log_keeps_its_names_after_a_rebuild,
    a_packed_log_reports_the_same_without_its_files,
    a_difference_lists_and_draws_what_has_changed,
];

/// The sum of a `figure` over the rows whose `key` ends with `value`.
fn sum(rows: &[Value], key: &str, value: &str, figure: &str) -> u64 {
    rows.iter()
        .filter(|row| row[key].as_str().unwrap().ends_with(value))
        .map(|row| row[figure].as_u64().unwrap())
        .sum()
}

/// Checks that the lines with three `texts` in those files have 3,000, 2,000 and 1,000 samples of `log`.
fn check_lines(texts: [(&str, &str, &str); 3]) {
    let (rows, annotated) = (rows("line"), run("pmcstat -R log --annotate lines").ok().out);
    for ((file, source, text), (samples, share)) in
        texts.into_iter().zip([(3000, "50.0%"), (2000, "33.3%"), (1000, "16.7%")])
    {
        let number = source.lines().position(|line| line.contains(text)).unwrap() + 1;
        assert_eq!(sum(&rows, "line", &format!("/{file}:{number}"), "self"), samples, "{rows:?}");
        let is_its =
            |line: &str| line.split_whitespace().take(3).eq([share, share, &number.to_string()]);
        let line = annotated.lines().find(|line| is_its(line)).expect(&annotated);
        // A guest has no sources.
        assert!(line.contains(text) || annotated.contains("(cannot be read)"), "{annotated}");
    }
}

fn lines_split_three_two_one_in_c() {
    split::fetch_frameless();
    sample_scene("--unwind dwarf -O log", "lines 1000");
    let (own, header) =
        (include_str!("../../../split/scenes.c"), include_str!("../../../split/work.h"));
    check_lines([
        ("scenes.c", own, "] = 3"),
        ("work.h", header, "] = 1"),
        ("scenes.c", own, "] = 'a'"),
    ]);
    let functions = rows("function,object");
    assert_eq!(sum(&functions, "function", "lines", "self"), 6000);
    assert!(functions.iter().any(|it| it["function"] == "main"
        && it["object"] == "scenes"
        && it["inclusive"].as_u64() >= Some(6000)));
    assert!(
        run("pmcstat -R log --csv --by function")
            .ok()
            .out
            .starts_with("function,self,inclusive,event\nlines,6000,6000,page-faults")
    );
    assert_eq!(
        run("pmcstat -R log --by Function")
            .ok()
            .out
            .lines()
            .nth(3)
            .unwrap()
            .split_whitespace()
            .nth(1),
        Some("6000")
    );
    run("pmcstat -R log --annotate nothing").fails(65, "--by function");
}

fn lines_split_three_two_one_in_rust() -> Outcome {
    if command("rustc --version").output().is_err() {
        return skip("it needs rustc");
    }
    let other =
        "#[inline(always)]\npub unsafe fn touch(page: *mut u8) {\n    unsafe { *page = 2 };\n}\n";
    let own = "mod other;
        #[inline(never)]
        unsafe fn lines(pages: *mut u8) { unsafe {
            for at in 0..30 { *std::hint::black_box(pages.add(at << 12)) = 3; }
            for at in 30..50 { other::touch(std::hint::black_box(pages.add(at << 12))); }
            for at in 50..60 { *std::hint::black_box(pages.add(at << 12)) = 1; }
        } }
        fn main() { for _ in 0..100 { unsafe { lines(std::hint::black_box(vec![0u8; 40 << 20]).as_mut_ptr().add(4096)) } } }";
    fs::write("own.rs", own).and(fs::write("other.rs", other)).unwrap();
    run("rustc -O -g --edition 2024 own.rs").ok();
    // Large pages would take a batch in one fault.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_thp_disable(true).unwrap();
    run("pmcstat -n 1 -P page-faults -O log ./own").ok();
    check_lines([("own.rs", own, "= 3"), ("other.rs", other, "= 2"), ("own.rs", own, "= 1")]);
    Ok(())
}

fn without_source_a_function_shows_its_instructions() -> Outcome {
    if command("objdump --version").output().is_err() {
        return skip("it needs objdump");
    }
    split::fetch_frameless();
    run("strip --strip-debug scenes").ok();
    let text = sample_scene("--annotate lines", "lines 1000").out;
    for share in ["50.0%", "33.3%", "16.7%"] {
        let line = text.lines().find(|line| line.trim_start().starts_with(share)).expect(&text);
        assert!(line.contains(" mov") || line.contains(" strb"), "{text}");
    }
    Ok(())
}

/// Samples `./single`, and then `./double` with twice the faults, into `log`.
fn sample_two_programs() {
    split::fetch();
    ["single", "double"].iter().for_each(|name| _ = fs::copy("split", name).unwrap());
    let (_periods, script) =
        (ShortPeriods::allow(), "./single faults 500; sleep 1; ./double faults 1000");
    Ran::of(command("pmcstat -d -n 1 -P page-faults -O log /bin/sh -c").arg(script)).ok();
}

fn two_programs_split_one_to_two() {
    sample_two_programs();
    for key in ["program", "process"] {
        let rows = rows(key);
        let [single, double] = ["single", "double"].map(|name| sum(&rows, key, name, "self"));
        assert!((3000..3300).contains(&single) && double.abs_diff(single + 3000) <= 5, "{rows:?}");
    }
    let folded = run("pmcstat -R log --folded -").ok().out;
    let of = |root| Vec::from_iter(folded.lines().filter(|line| line.starts_with(root))).join("\n");
    assert_split(&of("double;"));
    assert_eq!(shares(&of("single;"))[2] / 10, 50, "{folded}");
}

fn two_named_threads_split_one_to_two() {
    split::fetch_frameless();
    let folded = sample_scene("-O log --folded -", "threads 1000").out;
    assert_eq!(
        ["single;", "double;"].map(|root| samples_through(&folded, &[root, "faults;work"])),
        [1000, 2000],
        "{folded}"
    );
    let rows = rows("thread --filter function=work");
    assert_eq!(
        ["single", "double"].map(|name| sum(&rows, "thread", name, "self")),
        [1000, 2000],
        "{rows:?}"
    );
    run("pmcstat --per-thread -p page-faults ./scenes threads 1000")
        .ok()
        .says("\n# scenes: single\n")
        .says("\n# scenes: double\n");
}

fn filters_apply_to_every_report() {
    sample_two_programs();
    let folded =
        |filters: &str| run(&format!("pmcstat -R log --folded - --filter {filters}")).ok().out;
    assert_split(&folded("program=double"));
    assert_eq!(
        shares(&folded("Object=libsplit.so --filter program=single")).map(|it| it / 10),
        [0, 100, 0]
    );
    assert_eq!(
        shares(&folded("function=three --filter function=one")).map(|it| it / 10),
        [450, 0, 150]
    );
    assert_eq!(samples_in(&folded("line=work.h"), "") / 10, 900);
    let by_cpu = rows("cpu");
    assert_eq!(samples_in(&folded(&format!("cpu={}", by_cpu[0]["cpu"])), ""), by_cpu[0]["self"]);
    // Some moment lies between the two programs.
    let moment = (1..100)
        .map(|tenths| f64::from(tenths) * 0.4)
        .find(|it| shares(&folded(&format!("time=-{it}")))[0] >= 1500)
        .unwrap();
    assert_split(&folded(&format!("time={moment}-")));
    assert!(
        !run("pmcstat -R log -G - -m chains --filter function=two").ok().out.contains("three")
            && !read("chains").contains("three")
    );
    run("pmcstat -R log --by cpu --filter program=none").ok().says("the report is empty");
    for options in
        ["--by colour", "--by cpu --filter time=3-2", "--filter cpu=1", "--by cpu --json -T"]
    {
        run(&format!("pmcstat -R log {options}")).exits(64);
    }
}

fn a_plain_log_is_a_profile_at_the_frequency_asked_for() {
    split::fetch_frameless();
    let [usual, rare] = ["", "--frequency 250"].map(|option| {
        closing_line(&run(&format!("pmcstat {option} -O log ./split fork spin 1000")).ok())[1]
    });
    // An emulated guest misses ticks.
    assert!((100..=300).contains(&rare) && usual > 2 * rare, "{usual} and {rare}");
    assert!(shares(&run("pmcstat -R log --folded -").ok().out).iter().sum::<u64>() > rare / 2);
    run("pmcstat --frequency 99 -P page-faults -O log true").fails(69, "-n");
    run("pmcstat -F 999 true").ok().says("--frequency 999");
    assert!(read("999").starts_with("version: 1"));
}

fn a_log_keeps_its_names_after_a_rebuild() {
    split::fetch();
    let before = sample("-O log --folded -", "faults 1000").out;
    fs::rename("libfirst.so", "libsplit.so").and(fs::remove_file("split")).unwrap();
    let after = run("pmcstat -R log --folded -").ok();
    assert_eq!((after.out, &*after.err), (before, ""));
}

fn a_packed_log_reports_the_same_without_its_files() {
    split::fetch_frameless();
    run("pmcstat -O log ./split faults 3000 spin 200").ok();
    let reports = |options: &str| {
        ["--folded -", "-G -", "-a -", "-F -", "--by line,object"]
            .map(|report| run(&format!("pmcstat -R {options} {report}")).ok().out)
    };
    let before = reports("log");
    assert!(
        run("pmcstat -R log --pack packed").ok().out.is_empty()
            && before[0].contains(";three;work")
    );
    ["split", "libsplit.so"].iter().for_each(|name| fs::remove_file(name).unwrap());
    assert_eq!(reports("packed"), before);
    // Nor does it need the C library or the kernel.
    fs::create_dir("empty").unwrap();
    assert_eq!(run("pmcstat -R packed -r empty --folded -").ok().out, before[0]);
    run("pmcstat -R log --pack log").fails(64, "name another");
}

fn a_difference_lists_and_draws_what_has_changed() {
    split::fetch();
    sample("-O old", "faults 500");
    sample("-O new", "faults 500 open ./libfirst.so first");
    let table = run("pmcstat -R new --diff old --flamegraph svg").ok().out;
    let first = Vec::from_iter(table.lines().nth(3).unwrap().split_whitespace());
    assert!(
        first[0] == "0"
            && first[2].starts_with("+100")
            && first[3..] == ["new", "first"]
            && !table.contains("three"),
        "{table}"
    );
    let picture = read("svg");
    let grown = picture
        .split("<title>work (1,00")
        .any(|rest| rest.split('<').next().unwrap().contains("; +"));
    assert!(grown, "{picture}");
    run("pmcstat -O clock ./split spin 50").ok();
    run("pmcstat -q -R new --diff clock").fails(65, "record both in the same way");
    run("pmcstat -R new --diff old --folded old").fails(64, "name another");
}
