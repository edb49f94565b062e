//! The options by task, with their help and examples.

use std::ffi::OsString;

use clap::{Arg, ArgAction, value_parser};
use pmc_cli::{Grammar, Task, flag, path, repeated, valued};

const SYNOPSIS: &str = "\
Counts and samples what a program or a whole system does, on FreeBSD and Linux.

Usage: pmcstat [OPTION]... COMMAND [ARGUMENT]...
       pmcstat [OPTION]... -t PID | -s EVENT | --system | -R LOG | -L";

/// With the synopsis, it must fit in 24 lines of 80 columns.
const OVERVIEW: &str = "  \
  pmcstat make                         Summarise a command and all it starts
  pmcstat --events A,B,C ./prog        Count a list of events, as perf stat -e
  pmcstat -p EVENT -t PID              Count an event in a running process
  pmcstat -s EVENT -w 1 -l 10          Count on each CPU, each second, for 10 s
  pmcstat --topdown ./prog             Say why it is slow; see also --metrics
  pmcstat --json ./prog                Print the counts as JSON, or with --csv
  pmcstat --compare ./old ./new        Say how they differ; --repeat 10 for one
  pmcstat --flamegraph out.svg ./prog  Draw where the CPU time goes
  pmcstat -T --system                  Show the busiest functions, live
  pmcstat -O log ./prog                Record a profile into a log
  pmcstat -R log --by function         List its hottest functions, or lines
  pmcstat -L                           List the events; -u TEXT describes some

-c, -n and toggles such as -d apply to the events that follow them.
Counts go to standard error, or to the file of -o.
--help lists every option by task, and pmcstat(8) is the manual.";

/// The only options that another refers to.
pub const NOT_WITH_CSV: [&str; 3] = ["json", "L", "u"];

/// An option that takes no value, and whose every place on the line is kept.
fn toggle(letter: &'static str, help: &'static str) -> Arg {
    flag(letter, help).num_args(0).default_missing_value("").action(ArgAction::Append)
}

/// A path in a report's option, which must not look like another option.
fn file(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    path(name, value, help).allow_negative_numbers(false)
}

#[rustfmt::skip]
pub fn grammar() -> Grammar {
    let tasks = vec![
        Task("Choose what to measure", vec![
            Arg::new("COMMAND").help("Run this command, with its arguments, and measure it")
                .num_args(1..).trailing_var_arg(true).value_parser(value_parser!(OsString)),
            repeated("t", "IDS|PATTERN", "Measure running processes or threads, or by a regex for the name"),
            repeated("cgroup", "PATH", "On Linux, measure all that runs in this cgroup"),
            repeated("jail", "NAME", "On FreeBSD, measure all that runs in this jail"),
            flag("system", "Measure the whole system, in all but -p, -P, -s and -S"),
            repeated("c", "CPUS", "Select CPUs for -s, -S and -R, as in 0,2-3 (default: *, all)"),
            toggle("d", "Toggle measuring descendants in -p and -P (default: off)"),
            valued("l", "SECONDS", "Stop measuring after this long"),
        ], &[
            ("With no event named, summarise a command and all that it starts", "pmcstat make"),
            ("Summarise the whole system for ten seconds", "pmcstat --system -l 10"),
        ]),
        Task("Count events", vec![
            repeated("events", "A,B,C", "Count these, with descendants; qualifiers follow a colon"),
            repeated("p", "EVENT", "Count EVENT in the command or the -t processes"),
            repeated("s", "EVENT", "Count EVENT on each CPU, whatever runs there"),
            flag("multiplex", "Allow more events than counters; their counts are estimates"),
            valued("rotate-on", "EVENT", "As --multiplex, but switch after each period (-n) of EVENT"),
        ], &[
            ("Count faults in user mode, and context switches", "pmcstat --events page-faults:u,cs ./prog"),
            ("Count an event in a running process until it exits", "pmcstat -p page-faults -t 1234"),
        ]),
        Task("Work out metrics", vec![
            repeated("metrics", "A,B,C", "Work out these metrics or groups; NAME=FORMULA defines one"),
            valued("topdown", "LEVEL", "Show where the slots went; --topdown=2 goes a level deeper")
                .num_args(0..=1).require_equals(true).default_missing_value("1").value_parser(value_parser!(u32).range(1..=6)),
        ], &[
            ("Say why a program is slow", "pmcstat --topdown ./prog"),
            ("Define a metric", "pmcstat --metrics 'faults_per_s=page-faults/duration_time' ./prog"),
        ]),
        Task("Print the counts", vec![
            valued("w", "SECONDS", "Print the counts at this interval (default: 5)"),
            toggle("C", "Toggle cumulative counts (default: each interval's own)"),
            flag("total", "Sum each event over the CPUs"),
            flag("per-thread", "Print each thread's counts at the end"),
            flag("timestamps", "Print the time at each interval"),
            flag("json", "Print JSON, one object per line"),
            flag("csv", "Print the counts, or the table of --by, as CSV").conflicts_with_all(NOT_WITH_CSV),
            path("o", "FILE", "Write counts and other text to FILE or -, not standard error"),
            flag("q", "Leave out hints and warnings"),
            flag("v", "Say which event and row each column has"),
        ], &[("Print the system's page faults every second", "pmcstat -s page-faults --total -w 1")]),
        Task("Repeat and compare", vec![
            valued("repeat", "N", "Run N times, and give each event's mean, spread and range")
                .value_parser(value_parser!(u32).range(1..=1_000_000)).allow_negative_numbers(true),
            repeated("compare", "CMD", "Run each quoted command, and give its change from the first").num_args(0..),
            valued("warmup", "N", "Run each command N times before it is measured")
                .value_parser(value_parser!(u32).range(..=1_000_000)).allow_negative_numbers(true),
            valued("prepare", "CMD", "Run this shell command before each run, unmeasured"),
            flag("ignore-failure", "Use the runs that exit with a status other than 0 too"),
            file("save", "FILE", "Store the runs as a baseline"),
            file("baseline", "FILE", "Give each event's change from a stored baseline"),
            repeated("max-increase", "E=P", "Exit 1 if event E has risen by over P percent, beyond noise"),
        ], &[
            ("Say how two programs differ", "pmcstat --compare './old data' './new data'"),
            ("Fail on 2% more faults", "pmcstat --baseline old.json --max-increase page-faults=2 ./prog"),
        ]),
        Task("Sample and keep a log", vec![
            repeated("P", "EVENT", "Sample EVENT in the command or the -t processes"),
            repeated("S", "EVENT", "Sample EVENT on each CPU, whatever runs there"),
            repeated("n", "PERIOD", "Events per sample (default: the event's; 1 kHz for a clock)"),
            valued("frequency", "HZ", "Sample a clock this many times a second, as perf record -F")
                .value_parser(value_parser!(u64).range(1..=100_000)).allow_negative_numbers(true),
            valued("unwind", "HOW", "Find callers by fp or dwarf, or auto (default for a profile)")
                .value_parser(["auto", "fp", "dwarf"]).ignore_case(true),
            flag("off-cpu", "Add the time that threads wait, under the stack that waited"),
            toggle("N", "Toggle call chains in samples (default: on)"),
            toggle("U", "Toggle user call chains in kernel samples (default: off)"),
            toggle("E", "Toggle logging each process's count at exit (default: off)"),
            toggle("W", "Toggle logging counts at each context switch (default: off)"),
            path("O", "LOG", "Write the log to a file, to - or to HOST:PORT, not as text"),
            path("R", "LOG", "Print or report on a log: a file, - or HOST:PORT to listen on"),
            file("pack", "OUT", "Copy the log of -R, with all the names that its samples need"),
            // Stock takes this one and ignores it.
            valued("k", "k", "").allow_negative_numbers(false).hide(true),
        ], &[
            ("Record where a program's CPU time goes", "pmcstat -O log ./prog"),
            ("Log every thousandth page fault", "pmcstat -n 1000 -P page-faults -O log ./prog"),
            ("Print that log's records", "pmcstat -R log"),
        ]),
        Task("Write a profile of a run or of a log", vec![
            file("flamegraph", "FILE", "Write a flame graph, as SVG"),
            file("folded", "FILE", "Write folded stacks, as in main;frame;parse 12"),
            file("pprof", "FILE", "Write a profile for pprof"),
            file("firefox", "FILE", "Write a profile with a time line, for the Firefox Profiler"),
            repeated("by", "KEYS", "List by function, line, object, program, process, thread, cpu"),
            repeated("annotate", "NAME", "Show a function's source with each line's share"),
            file("diff", "OLD", "List the changes since an older log; --flamegraph colours them"),
            flag("T", "Show the functions with the most samples, live on a terminal"),
            file("G", "FILE", "Write each sampled function with the tree of its callers"),
            file("F", "FILE", "Write a call tree for KCachegrind or callgrind_annotate"),
            file("m", "FILE", "Write each sample's address and function, for pmcannotate"),
            file("a", "FILE", "Write each sample's call chain, with source lines"),
            flag("g", "Write EVENT/PROGRAM.gmon for gprof"),
            file("D", "DIR", "Put the files of -g under DIR"),
            file("M", "FILE", "Write which program each file of -g is for"),
            flag("e", "Give the files of -g 64-bit counts"),
        ], &[
            ("Draw where a program's CPU time goes", "pmcstat --flamegraph out.svg ./prog"),
            ("List a log's hottest lines in one program", "pmcstat -R log --by line --filter program=cc1"),
            ("Print a log's sampled functions and their callers", "pmcstat -R log -G -"),
        ]),
        Task("Adjust a profile", vec![
            file("r", "ROOT", "Find the sampled files under ROOT"),
            valued("z", "DEPTH", "Frames per stack (default: 16 in -G, -F, -g and -T, else all)"),
            repeated("filter", "K=V", "Use only samples with this value of a key of --by, or time=1-2"),
            valued("i", "THREAD", "Use only this thread's samples"),
            flag("A", "Show a sample's address in place of its function"),
            flag("I", "Show a sample's offset in its function"),
            repeated("f", "SETTING", "threshold=PERCENT in tables (default: 0.5); skiplink=1 in -T"),
        ], &[("Report on another machine's log, four frames deep", "pmcstat -R log -r /mnt -z 4 -G -")]),
        Task("Tabulate branches, IPC, energy or overflows (or log them with -O)", vec![
            flag("branches", "Sample the last branches: the hottest and most mispredicted"),
            flag("sample-counts", "Read the -p or -s counts at each sample: IPC by function"),
            flag("energy", "Read the energy at each sample: joules by function and in all"),
            flag("overflows-only", "Take no samples: count each -P or -S event's overflows by CPU"),
        ], &[("Give each function's IPC", "pmcstat --sample-counts ./prog")]),
        Task("Look up events", vec![
            flag("L", "List the events that can be counted here"),
            valued("u", "TEXT", "Describe each event whose name contains TEXT"),
            valued("cpuid", "ID", "Look at another CPU: GenuineIntel-6-5E, AuthenticAMD-25-11, beri"),
        ], &[("Describe a Skylake's branch events", "pmcstat -u branch --cpuid GenuineIntel-6-5E")]),
    ];
    Grammar { name: crate::message::TOOL, synopsis: SYNOPSIS, overview: OVERVIEW, tasks, groups: vec![] }
}
