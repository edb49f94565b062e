//! Programs as different linkers, flags and packagers leave them.

use std::fs;

use pmc_tests::split::{self, WITH_FRAMES, callgraph, shares};
use pmc_tests::tool::run;
use pmc_tests::world::{Outcome, skip};
use pmclog::Record;

use super::{assert_split, read, sample};

pmc_tests::tests![
    gnu_lds_layouts,
    llds_layouts,
    a_stripped_program_gives_one_warning_until_its_debug_file_is_found,
    a_stripped_function_does_not_get_its_neighbours_name,
    without_a_build_id_a_newer_file_gets_a_warning,
    stacks_without_frame_pointers_get_a_warning,
    the_c_librarys_assembly_gets_no_advice_to_rebuild_it,
];

/// Rewrites our log as stock's kernel would have written it: with no additions, and with no
/// MAP_IN for what an exec maps.
fn make_stocks() {
    super::leave_out(|record| match *record {
        Record::MapIn { path, .. } => Some(String::from_utf8_lossy(path))
            .is_some_and(|it| !it.contains("/lib") || it.contains("/ld-")),
        _ => matches!(
            record,
            Record::Format { .. }
                | Record::MappingDetail { .. }
                | Record::Names { .. }
                | Record::End
        ),
    });
}

fn check_layouts(linker: &str) {
    for program in ["-fPIE -pie", "-no-pie"] {
        split::build(&format!("{WITH_FRAMES} {linker}"), program);
        let folded = sample("-O log --folded - -G graph", "faults 1000").out;
        assert_split(&folded);
        make_stocks();
        let in_user_mode = |report: &str| {
            callgraph(report)
                .into_iter()
                .filter(|(path, _)| path.contains("<main") || path.starts_with("_dl"))
        };
        assert!(
            in_user_mode(&run("pmcstat -R log -G -").ok().out).eq(in_user_mode(&read("graph")))
        );
    }
}

fn gnu_lds_layouts() {
    check_layouts("-fuse-ld=bfd");
}

fn llds_layouts() -> Outcome {
    if !fs::exists("/usr/lib/llvm-19/bin/ld.lld").unwrap() {
        return skip("it needs Debian's lld-19");
    }
    check_layouts("-fuse-ld=lld -B/usr/lib/llvm-19/bin");
    Ok(())
}

fn a_stripped_program_gives_one_warning_until_its_debug_file_is_found() {
    split::fetch();
    run("objcopy --only-keep-debug --compress-debug-sections split split.debug").ok();
    run("objcopy --strip-all --add-gnu-debuglink split.debug split").ok();
    assert_split(&sample("-O log --folded -", "faults 1000").out);

    // Another build's debug file is no help.
    fs::rename("split.debug", "kept").unwrap();
    fs::copy("libfirst.so", "split.debug").unwrap();
    let ran = run("pmcstat -R log --folded -").ok();
    assert!(ran.err.lines().count() == 1 && ran.err.contains("/split\" is stripped"), "{ran:?}");
    assert!(ran.out.contains(";split+0x") && ran.out.contains(";two;work "), "{ran:?}");

    let notes = run("readelf -n split").ok().out;
    let (first, rest) =
        notes.split("Build ID: ").nth(1).unwrap().lines().next().unwrap().split_at(2);
    fs::create_dir_all(format!("root/usr/lib/debug/.build-id/{first}")).unwrap();
    fs::rename("kept", format!("root/usr/lib/debug/.build-id/{first}/{rest}.debug")).unwrap();
    run(&format!(
        "cp --parents {0}/split {0}/libsplit.so root",
        std::env::current_dir().unwrap().display()
    ))
    .ok();
    assert_split(&run("pmcstat -R log -r root --folded -").ok().out);
}

fn a_stripped_function_does_not_get_its_neighbours_name() {
    split::fetch();
    // Before `three` comes a function of the C runtime that has no size.
    run("strip --strip-debug -N three -N one split").ok();
    let graph = callgraph(&sample("-G -", "faults 1000").out);
    let busy: Vec<_> = graph
        .iter()
        .filter(|(path, n)| !path.contains('<') && **n >= 1000)
        .map(|(path, _)| &path[..3])
        .collect();
    assert_eq!(busy, ["spl", "spl", "two"], "{graph:?}");
    assert!(!graph.contains_key("split"));
}

fn without_a_build_id_a_newer_file_gets_a_warning() {
    split::fetch();
    sample("-O log", "faults 1000");
    make_stocks();
    run("touch -d tomorrow split").ok();
    let ran = run("pmcstat -R log --folded -").ok();
    assert!(ran.err.lines().count() == 1 && ran.err.contains("/split\" is newer"), "{ran:?}");
    assert!(shares(&ran.out)[0] >= 3000);
}

fn stacks_without_frame_pointers_get_a_warning() -> Outcome {
    if !cfg!(target_arch = "x86_64") {
        return skip("frames are checked on x86-64 only");
    }
    for (flags, words) in [
        ("-O1 -fomit-frame-pointer", "cut short for want of frame pointers"),
        ("-O1 -fno-omit-frame-pointer -momit-leaf-frame-pointer", "skip the caller"),
    ] {
        split::build(flags, "-fPIE -pie");
        sample("-G graph", "faults 1000").says(words).says("-fno-omit-frame-pointer");
    }
    assert!(
        !run("pmcstat -N -n 1 -P page-faults -G graph ./split faults 1000")
            .ok()
            .err
            .contains("stacks")
    );
    Ok(())
}

fn the_c_librarys_assembly_gets_no_advice_to_rebuild_it() {
    let source = "#include <stdlib.h>\n#include <string.h>\n\
        void fill(void) { for (int i = 0; i < 20; i++) memset(malloc(1 << 20), 1, 1 << 20); }\n\
        int main(void) { fill(); }";
    fs::write("fill.c", source).unwrap();
    run("cc -O0 -fno-builtin fill.c -o fill").ok();
    let ran = run("pmcstat -n 1 -P page-faults -G graph ./fill").ok();
    assert!(ran.err.contains("skip the caller") && !ran.err.contains("build it with"), "{ran:?}");
}
