//! `--fetch-events`, against a mirror on the loopback address. No test reaches a publisher.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use libtest_mimic::{Arguments, Completion, Trial};
use tempfile::TempDir;

/// A test fails by panicking. An error is the reason why it was skipped.
type Outcome<T = ()> = Result<T, String>;

const DOWNLOADER: &str = if cfg!(target_os = "freebsd") { "fetch" } else { "curl" };
const SAPPHIRE_RAPIDS: &str = "GenuineIntel-6-8F";

/// The URL of a server that answers each path with a body, or else with 404.
fn mirror(answer: impl Fn(&str) -> Option<Box<dyn Read>> + Send + 'static) -> Outcome<String> {
    Command::new(DOWNLOADER).output().map_err(|error| format!("it needs {DOWNLOADER}: {error}"))?;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let body = answer(&request[0].split(' ').nth(1).unwrap()[1..]);
            let status = if body.is_some() { "200 OK" } else { "404 Not Found" };
            _ = write!(stream, "HTTP/1.0 {status}\r\n\r\n");
            _ = body.map(|mut body| io::copy(&mut body, &mut stream));
        }
    });
    Ok(url)
}

/// Runs the tool with `home` as the user's data directory. Returns its status and all its output.
fn run(home: &Path, path: Option<&Path>, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pmccontrol"));
    // The environment is cleared of proxies too.
    command.args(arguments.split(' ')).env_clear().env("XDG_DATA_HOME", home);
    command.env("PATH", path.map_or_else(|| env::var_os("PATH").unwrap(), Into::into));
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

fn the_published_tables_are_stored_where_the_tools_look() -> Outcome {
    let root = env::var_os("PMC_TEST_TABLES").filter(|root| !root.is_empty());
    let root = PathBuf::from(root.ok_or("PMC_TEST_TABLES does not name the vendors' tables")?);
    let url = mirror(move |path| Some(Box::new(fs::File::open(root.join(path)).ok()?)))?;
    let home = TempDir::new().unwrap();
    let cases = [
        (SAPPHIRE_RAPIDS, "intel-perfmon", "MEM_LOAD_RETIRED.L3_MISS"),
        ("GenuineIntel-6-C6", "intel-perfmon/", "DTLB_LOAD_MISSES.STLB_HIT"),
        ("AuthenticAMD-25-11", "pmu-events", "fp_ret_sse_avx_ops.all"),
        ("0x410fd0c0", "pmu-events-arm64", "L1D_CACHE_REFILL_INNER"),
    ];
    for (cpu, layout, _) in cases {
        let arguments = format!("--fetch-events --cpuid {cpu} --from {url}/{layout}");
        let (status, text) = run(home.path(), None, &arguments);
        assert!(status == 0 && text.contains("/pmc/events, for this user"), "{text}");
    }
    // A later fetch keeps the earlier tables.
    for (cpu, _, event) in cases {
        let (status, text) = run(home.path(), None, &format!("-L --cpuid {cpu}"));
        assert!(status == 0 && text.contains(&format!("\t{event}\n")), "{text}");
    }
    assert!(home.path().join("pmc/events/ARL/events/arrowlake_skymont_core.json").is_file());
    Ok(())
}

fn what_is_not_the_pinned_table_is_not_stored() -> Outcome {
    let url = mirror(|path| match path.split('/').next()? {
        "changed" => Some(Box::new(&br#"[{"EventName": "A", "EventCode": "1"}]"#[..])),
        "endless" => Some(Box::new(io::repeat(b' '))),
        _ => None,
    })?;
    let home = TempDir::new().unwrap();
    for (directory, expected, words) in [
        ("changed", 65, "sapphirerapids_core.json: its SHA-256 is "),
        ("endless", 69, "16 MiB or more"),
        ("absent", 69, "--from names another server"),
    ] {
        let arguments =
            format!("--fetch-events --cpuid {SAPPHIRE_RAPIDS} --from {url}/{directory}");
        let (status, text) = run(home.path(), None, &arguments);
        assert!(status == expected && text.contains(words), "{text}");
    }
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
    Ok(())
}

/// The only downloader in `PATH` is a script that fails.
fn without_a_mirror_it_asks_for_a_pinned_version_and_only_when_told_to() -> Outcome {
    let home = TempDir::new().unwrap();
    let run = |arguments: &str| run(home.path(), Some(home.path()), arguments);
    let (status, text) = run("--fetch-events --cpuid GenuineIntel-6-8F");
    assert!(status == 69 && text.contains(&format!("cannot run {DOWNLOADER}")), "{text}");

    let script = home.path().join(DOWNLOADER);
    fs::write(&script, "#!/bin/sh\necho \"asked $*\" >&2\nexit 1\n").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    for (arguments, expected, words) in [
        (
            "--fetch-events --cpuid GenuineIntel-6-55-7",
            69,
            "a4507cd040/CLX/events/cascadelakex_core.json",
        ),
        (
            "--fetch-events --cpuid AuthenticAMD-23-1",
            69,
            "7ca96eb7/lib/libpmc/pmu-events/arch/x86/amdzen1/",
        ),
        (
            "--fetch-events --cpuid AuthenticAMD-26-02-0",
            69,
            "v6.12.122/tools/perf/pmu-events/arch/x86/amdzen5/",
        ),
        ("--fetch-events --cpuid AuthenticAMD-26-50", 69, "knows no table"),
        ("--fetch-events --cpuid skylake", 64, "not a CPU id"),
        ("--fetch-events --from mirror", 64, "takes a URL"),
        ("-L --from file:///mirror", 64, "--from"),
        ("-L --cpuid GenuineIntel-6-8F", 0, "INST_RETIRED.ANY"),
    ] {
        let (status, text) = run(arguments);
        assert!(status == expected && text.contains(words), "{arguments}: {text}");
        assert_eq!(text.contains("asked "), words.contains('/'), "{arguments}: {text}");
    }
    Ok(())
}

fn main() {
    macro_rules! trials {
        ($($test:path),* $(,)?) => {
            vec![$(Trial::ignorable_test(stringify!($test), || {
                Ok($test().err().map_or(Completion::Completed, Completion::ignored_with))
            })),*]
        };
    }
    let trials = trials![
        the_published_tables_are_stored_where_the_tools_look,
        what_is_not_the_pinned_table_is_not_stored,
        without_a_mirror_it_asks_for_a_pinned_version_and_only_when_told_to,
    ];
    // A script cannot be run while another thread's child still has it open for writing.
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    libtest_mimic::run(&arguments, trials).exit()
}
