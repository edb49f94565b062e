//! `pmcstat -R` on the stored logs: whole, cut, changed, and naming files that must not be read.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use pmc_tests::tool::{Ran, run};
use pmclog::{Ending, Reader};

pmc_tests::tests![
    the_stored_extras_give_their_reports,
    a_cut_or_a_change_in_any_record_gives_the_reports_or_the_offset,
    a_path_that_names_no_program_is_not_read,
];

/// Together they hold every type of record.
const VERSION_1: &[u8] = include_bytes!("../../../crates/pmclog/tests/data/version-1.pmclog");
const PAYLOADS: &[u8] =
    include_bytes!("../../../crates/pmclog/tests/data/version-1-payloads.pmclog");

const FILES: [&str; 7] = ["-G", "-F", "-m", "-a", "--folded", "--flamegraph", "--pprof"];
const TABLES: &str = "--branches --sample-counts --energy --overflows-only";
const MEMORY_MAX: u64 = 256_000_000;

/// Limits the memory of all that the test runs, and makes a root with no files.
fn prepare() {
    setrlimit(Resource::RLIMIT_AS, MEMORY_MAX as _, MEMORY_MAX as _).unwrap();
    fs::create_dir_all("root/bin").unwrap();
}

/// Asks for every report of `log`. Each of [`FILES`] goes to `report` and its option.
fn report(log: &[u8]) -> Ran {
    fs::write("log", log).unwrap();
    let files = FILES.map(|option| format!("{option} report{option}")).join(" ");
    run(&format!("pmcstat -R log -r root -g -T {TABLES} {files}"))
}

fn the_stored_extras_give_their_reports() {
    prepare();
    fs::write("log", PAYLOADS).unwrap();
    let ran = run(&format!("pmcstat -R log -r root {TABLES}")).ok();
    let expected = include_str!("../../../crates/pmclog/tests/data/version-1-payloads.reports.txt");
    assert_eq!(ran.out, expected);
    ran.says("instruction that ran after").says("25.0%");
}

/// Where each record that can be read begins, and where the log goes wrong, if it does.
fn offsets(log: &[u8]) -> (Vec<usize>, Option<u64>) {
    let (mut reader, mut starts) = (Reader::new(log), Vec::new());
    loop {
        match reader.next_record().map(|next| next.map(|(offset, ..)| offset)) {
            Ok(Some(offset)) => starts.push(offset as usize),
            Ok(None) if reader.ending() != Some(Ending::Unfinished) => return (starts, None),
            Ok(None) => return (starts, Some(reader.offset())),
            Err(error) => return (starts, Some(error.offset)),
        }
    }
}

#[track_caller]
fn assert_ends(log: &[u8], offset: Option<u64>) {
    FILES.iter().for_each(|option| _ = fs::remove_file(format!("report{option}")));
    for ran in [report(log), run("pmcstat -R log")] {
        assert_eq!(ran.status, Some(offset.map_or(0, |_| 65)), "{ran:?} of {log:x?}");
        let last = ran.err.lines().last().unwrap_or_default();
        assert!(offset.is_none_or(|at| last.contains(&format!("(at byte {at})"))), "{ran:?}");
    }
    let is_written = |option| fs::exists(format!("report{option}")).unwrap();
    assert_eq!(FILES.map(is_written), [offset != Some(0); FILES.len()], "{log:x?}");
}

fn a_cut_or_a_change_in_any_record_gives_the_reports_or_the_offset() {
    prepare();
    for log in [VERSION_1, PAYLOADS] {
        // The last record only closes a log that is whole already.
        for pair in offsets(log).0.windows(2) {
            let (start, end) = (pair[0], pair[1]);
            let changed = |at: usize| [&log[..at], &[!log[at]], &log[at + 1..]].concat();
            // Its first record alone could be a log of FreeBSD's, which marks no end.
            assert_ends(&log[..start], Some(start as u64).filter(|&at| at != 112));
            assert_ends(&log[..end - 1], Some(start as u64));
            assert_ends(&changed(start + 3), Some(start as u64));
            let changed = changed(end - 1);
            assert_ends(&changed, offsets(&changed).1);
        }
    }
}

fn a_path_that_names_no_program_is_not_read() {
    const PATH: &str = "root/bin/work";
    prepare();
    let kinds: [fn(); 5] = [
        || mkfifo(PATH, Mode::S_IRWXU).unwrap(),
        || symlink("/dev/zero", PATH).unwrap(),
        || symlink(".", PATH).unwrap(),
        || symlink("work", PATH).unwrap(),
        || File::create(PATH).unwrap().set_len(2 * MEMORY_MAX).unwrap(),
    ];
    for make in kinds {
        make();
        let ran = report(PAYLOADS).ok();
        ran.says(&format!("cannot read \"{PATH}\""));
        let folded = fs::read_to_string("report--folded").unwrap();
        assert_eq!(folded, "work+0x6015;work+0x2008 1\nwork+0x6020 1\n");
        fs::remove_file(PATH).unwrap();
    }
}
