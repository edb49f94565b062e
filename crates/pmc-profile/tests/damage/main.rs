//! A log that is cut at any byte, or has any byte changed, gives every report, in 256 MB.

mod reports;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use nix::sys::resource::{Resource, setrlimit};
use pmc_profile::Symbols;
use pmclog::Problem;
use tempfile::TempDir;

/// Together they hold every type of record. Each has two samples, or a sample and a wait.
const LOGS: [&[u8]; 4] = [
    include_bytes!("../../../pmclog/tests/data/version-1.pmclog"),
    include_bytes!("../../../pmclog/tests/data/version-1-payloads.pmclog"),
    include_bytes!("../../../pmclog/tests/data/pmc-record.pmclog"),
    include_bytes!("../../../pmclog/tests/data/version-1-names.pmclog"),
];
const MEMORY_MAX: u64 = 256_000_000;

/// Limits this process's memory, and makes a root with the logs' files.
fn root() -> TempDir {
    setrlimit(Resource::RLIMIT_DATA, MEMORY_MAX as _, MEMORY_MAX as _).unwrap();
    let root = TempDir::new().unwrap();
    let [program, others @ ..] =
        ["bin/work", "lib/libc.so.7", "boot/kernel/kernel"].map(|name| root.path().join(name));
    for path in others.iter().chain([&program]) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
    }
    let flags = ["-g", "-shared", "-nostdlib", "-Wl,--build-id=0x0100ab", "tests/damage/work.c"];
    assert!(Command::new("cc").args(flags).arg("-o").arg(&program).status().unwrap().success());
    others.iter().for_each(|path| fs::hard_link(&program, path).unwrap());
    root
}

fn symbols(root: &TempDir) -> Symbols {
    Symbols::new(Some(root.path().to_owned()))
}

#[test]
fn a_log_cut_at_any_byte_gives_the_reports_of_its_whole_samples() {
    let root = root();
    for (log, most) in LOGS.into_iter().zip([2, 2, 2, 1]) {
        let mut samples = Vec::new();
        for len in 1..=log.len() {
            let outcome = reports::check(&log[..len], &mut symbols(&root), len);
            assert!(outcome.error.is_none_or(|it| matches!(it.problem, Problem::Cut)), "{len}");
            samples.push(outcome.samples);
        }
        samples.dedup();
        assert_eq!(samples, Vec::from_iter(0..=most));
    }
    // The damage must reach the code that reads symbols and lines.
    let text = reports::check(LOGS[1], &mut symbols(&root), 0).text;
    assert!(text.contains("\nouter;inner 1\n") && text.contains("work.c:2\n"), "{text}");
    // The registers of IBS hold addresses in the program too, and are no callers.
    let text = reports::check(LOGS[2], &mut symbols(&root), 0).text;
    assert!(text.contains("\nIBS.FETCH;outer;inner 1\nIBS.OP;outer 1\n"), "{text}");
    // A log's own names serve where its files are missing.
    let text = reports::check(LOGS[3], &mut symbols(&root), 0).text;
    assert!(text.contains("\npacked;jitted 1\n") && text.contains("gone.c:7"), "{text}");
}

#[test]
fn a_log_with_any_byte_changed_gives_its_reports() {
    let (root, mut random) = (root(), fastrand::Rng::with_seed(1));
    for (number, log) in LOGS.into_iter().enumerate() {
        for (at, &old) in log.iter().enumerate() {
            for new in [0, 0xFF, old ^ 1, random.u8(..)].into_iter().filter(|&new| new != old) {
                let (mut changed, view) = (log.to_vec(), random.usize(..));
                changed[at] = new;
                let check = || reports::check(&changed, &mut symbols(&root), view);
                let outcome = catch_unwind(AssertUnwindSafe(check));
                assert!(outcome.is_ok(), "log {number} with {new:#x} at byte {at}");
            }
        }
    }
}

#[test]
fn a_runtimes_file_with_any_byte_changed_or_cut_gives_a_name_or_none() {
    let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()));
    // A jitdump's header, and one function of four bytes at 0x1000.
    let header = words(&[0x4A69_5444, 1, 40, 62, 0, 7, 0, 0, 0, 0]);
    let load = words(&[0, 64, 0, 0, 7, 7, 0x1000, 0, 0x1000, 0, 4, 0, 1, 0]);
    for file in
        [[&header, &load, &b"hot\0code"[..]].concat(), b"fff 1 cold\r\n\n0x1000  4 hot \n".to_vec()]
    {
        assert_eq!(pmc_profile::generated_name(&file, 0x1003).as_deref(), Some(&b"hot"[..]));
        for (at, new) in (0..file.len()).flat_map(|at| [0, 0x7F, 0xFF].map(|new| (at, new))) {
            let changed = [&file[..at], &[new], &file[at + 1..]].concat();
            for bytes in [&changed, &file[..at]] {
                assert!(
                    pmc_profile::generated_name(bytes, 0x1003).is_none_or(|name| !name.is_empty())
                );
            }
        }
    }
}
