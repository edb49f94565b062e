//! Each format, as its real reader sees it.

use std::process::Command;

use pmc_tests::split::{self, callgraph};
use pmc_tests::tool::{Ran, run};
use pmc_tests::world::{Outcome, skip};

use super::{read, sample};

pmc_tests::tests![
    callgrind_annotate_reads_the_calltree,
    gprof_reads_the_gmon_files,
    pprof_reads_the_profile,
    annotations_have_each_sample_with_its_lines,
    no_name_breaks_out_of_any_format,
];

/// Has `reader` read what `options` write, and returns the number before each of `names`.
fn figures<const N: usize>(
    options: &str,
    reader: &str,
    column: usize,
    names: [&str; N],
) -> Outcome<[u64; N]> {
    let program = reader.split(' ').next().unwrap();
    if Command::new(program).arg("--version").output().is_err() {
        return skip(&format!("{program} is not installed"));
    }
    split::fetch();
    sample(options, "faults 1000");
    let text = run(reader).ok().out;
    Ok(names.map(|name| {
        let line = text
            .lines()
            .find(|line| line.split_whitespace().any(|word| word.ends_with(name)))
            .expect(&text);
        let figure = line.split_whitespace().nth(column).unwrap().replace(',', "");
        // To the nearest hundred.
        (figure.parse::<f64>().expect(&text) / 100.0).round() as u64 * 100
    }))
}

fn callgrind_annotate_reads_the_calltree() -> Outcome {
    let names = [":work@three", ":work@two", ":one", ":step"];
    let reader = "callgrind_annotate --inclusive=yes --auto=no tree";
    assert_eq!(figures("-F tree", reader, 0, names)?, [3000, 2000, 1000, 6000]);
    Ok(())
}

fn gprof_reads_the_gmon_files() -> Outcome {
    let reader = "gprof -b -p split page-faults/split.gmon";
    assert_eq!(figures("-g -M map", reader, 2, ["three", "one"])?, [3000, 1000]);
    assert!(read("map").contains("/libsplit.so\" => \"libsplit.so.gmon\" page-faults/200"));
    let graph = run("gprof -b -q split page-faults/split.gmon").ok().out;
    assert!(
        graph.lines().any(|line| line.contains(" 3000/3000 ") && line.contains("step")),
        "{graph}"
    );
    Ok(())
}

fn pprof_reads_the_profile() -> Outcome {
    let names = ["three", "two", "one", "step"];
    assert_eq!(
        figures("--pprof profile", "go tool pprof -top profile", 3, names)?,
        [3000, 2000, 1000, 6000]
    );
    Ok(())
}

fn annotations_have_each_sample_with_its_lines() {
    split::fetch();
    let graph = callgraph(&sample("-m sampled -a chains -G -", "faults 100").out);
    let total: u64 =
        graph.iter().filter(|(path, _)| !path.contains('<')).map(|(_, count)| count).sum();
    let (sampled, chains) = (read("sampled"), read("chains"));
    assert_eq!([sampled.lines().count(), chains.matches("\n--\n").count()], [total as usize; 2]);

    let symbols = run("nm -S split").ok().out;
    let symbol: Vec<_> =
        symbols.lines().find(|line| line.ends_with(" three")).unwrap().split(' ').collect();
    let [start, size] = [0, 1].map(|at| u64::from_str_radix(symbol[at], 16).unwrap());
    assert_eq!(
        sampled.matches(&format!(" three {start:#x} {:#x}\n", start + size)).count() as u64,
        graph["three"]
    );

    let line_of = |file, text| {
        let source = read(&format!("{}/split/{file}", env!("CARGO_MANIFEST_DIR")));
        format!("/{file}:{}\n", source.lines().position(|line| line.contains(text)).unwrap() + 1)
    };
    assert_eq!(chains.matches(&line_of("work.h", "] = 1")).count(), 600);
    assert!(chains.matches(&line_of("main.c", "step(one")).count() >= 100);
}

fn no_name_breaks_out_of_any_format() {
    split::fetch();
    let hostile = "<b>&;\n\x1b[2J 7";
    let rename = format!("--redefine-sym=three={hostile}");
    Ran::of(Command::new("objcopy").args([
        "--strip-debug",
        "-N",
        "one",
        &rename,
        "split",
        hostile,
    ]))
    .ok();
    let reports =
        "-G G -F F -m m -a a -g -M M -T -o T --folded folded --flamegraph svg --pprof pprof.gz";
    let mut pmcstat = pmc_tests::tool::command(&format!("pmcstat -n 1 -P page-faults {reports}"));
    let ran = Ran::of(pmcstat.args([&format!("./{hostile}"), "faults", "1000"])).ok();
    let spelled = "<b>&;\\x0a\\x1b[2J";
    let others = ["gzip -dc pprof.gz", "ls page-faults"].map(|line| run(line).ok().out);
    for text in ["G", "F", "m", "a", "M", "T"].map(read).iter().chain(&others) {
        assert!(text.contains(spelled) && !text.contains("\x1b[2J"), "{text}");
    }
    assert!(
        read("folded").contains(";step;<b>&\\x3b\\x0a\\x1b[2J\\x207 300"),
        "{}",
        read("folded")
    );
    assert!(read("svg").contains("<title>&lt;b&gt;&amp;\\x3b\\x0a\\x1b[2J\\x207 (3,00"));
    assert!(!read("svg").contains("<b>") && !ran.err.contains('\x1b'));
}
