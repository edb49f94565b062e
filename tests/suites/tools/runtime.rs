//! Linux's runtime directory, when it or a file in it is not what it should be.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};

use nix::sys::stat::Mode;
use pmc_tests::harness::eventually;
use pmc_tests::os::NOBODY;
use pmc_tests::tool::{Ran, command, run, run_as_nobody, spawn};
use pmc_tests::world::Outcome;

use crate::need_root;

pmc_tests::tests![
    a_killed_owner_leaves_no_file,
    a_link_or_an_open_directory_is_not_used,
    another_users_directory_is_not_used,
    a_link_or_an_odd_file_inside_is_not_used,
    another_users_file_inside_is_not_used,
    a_directory_that_stays_locked_is_given_up,
    a_careless_umask_exposes_nothing,
    a_set_id_program_takes_no_directory_from_its_caller,
];

/// As `disabled` it disables row 0 of CPU 0, and as `calls` it tells of a million failed calls.
const BAIT: &str = "0 1000001\n";
const FILES: [&str; 3] = ["calls", "disabled", "owner-1"];

fn chmod(path: &str, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn baited(directory: &str, mode: u32) {
    fs::create_dir(directory).unwrap();
    for name in FILES {
        fs::write(format!("{directory}/{name}"), BAIT).unwrap();
        chmod(&format!("{directory}/{name}"), 0o644);
    }
    chmod(directory, mode);
}

#[track_caller]
fn assert_untouched(directory: &str) {
    let texts = fs::read_dir(directory).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap());
    assert_eq!(Vec::from_iter(texts), [BAIT.as_bytes(); FILES.len()], "{directory}");
}

fn takes_the_bait(run: &dyn Fn(&str) -> Ran) -> [bool; 2] {
    [("pmccontrol -l", "DISABLED"), ("pmccontrol -s", "100000")]
        .map(|(line, sign)| run(line).ok().out.contains(sign))
}

/// Checks that all works without the directory but enabling and disabling, which say `why`.
#[track_caller]
fn assert_unused(directory: &str, why: &str) {
    let run = |line: &str| Ran::of(command(line).env("PMC_RUNTIME_DIR", directory));
    assert!(run("pmcstat -p page-faults workload faults 500").ok().total(0) > 500);
    assert_eq!(takes_the_bait(&run), [false; 2], "{directory}");
    for line in ["pmccontrol -d 1", "pmccontrol -e 0"] {
        [why, "set PMC_RUNTIME_DIR"].iter().for_each(|words| run(line).fails(71, words));
    }
}

fn a_killed_owner_leaves_no_file() {
    let mut pmcstat = spawn("pmcstat -p page-faults workload naps 20000");
    let file = format!("run/owner-{}", pmcstat.id());
    eventually("pmcstat has a row", || {
        run("pmccontrol -l").out.contains(&format!("(pid {})", pmcstat.id()))
    });
    assert!(fs::exists(&file).unwrap());
    pmcstat.kill().and_then(|()| pmcstat.wait()).unwrap();
    eventually("the row is free", || !run("pmccontrol -l").ok().out.contains("THREAD"));
    assert!(!fs::exists(&file).unwrap());
}

fn a_link_or_an_open_directory_is_not_used() {
    baited("run", 0o755);
    symlink("run", "link").and_then(|()| symlink("nothing", "dangling")).unwrap();
    for link in ["link", "link/", "link/.", "dangling"] {
        assert_unused(link, "it is a symbolic link");
    }
    assert!(!fs::exists("nothing").unwrap());
    assert_unused("run/calls", "Not a directory");
    assert_unused("/proc/none", "No such file");
    for mode in [0o770, 0o707, 0o1777] {
        chmod("run", mode);
        assert_unused("run", "others may write to it");
    }
    assert_untouched("run");
    chmod("run", 0o755);
    assert_eq!(takes_the_bait(&run), [true; 2]);
}

fn another_users_directory_is_not_used() -> Outcome {
    need_root()?;
    baited("theirs", 0o755);
    chown("theirs", Some(NOBODY), None).unwrap();
    assert_unused("theirs", "it belongs to another user (uid 65534)");
    assert_untouched("theirs");

    baited("run", 0o700);
    run_as_nobody("./pmcstat -p page-faults ./workload").ok();
    run_as_nobody("./pmccontrol -d 0").fails(71, "another user (uid 0)");
    assert_untouched("run");
    Ok(())
}

/// Has `make` put something in the place of each file, given a file of that name elsewhere.
fn assert_files_unused(why: &str, make: impl Fn(&str, &str)) {
    baited("elsewhere", 0o700);
    fs::create_dir("run").unwrap();
    chmod("run", 0o755);
    FILES.iter().for_each(|name| make(&format!("elsewhere/{name}"), &format!("run/{name}")));
    assert_unused("run", &format!("run/disabled: {why}; remove it"));
    assert_untouched("elsewhere");
    if fs::metadata("run/calls").unwrap().is_file() {
        assert_untouched("run");
    }
    fs::remove_dir_all("run").and_then(|()| fs::remove_dir_all("elsewhere")).unwrap();
}

fn a_link_or_an_odd_file_inside_is_not_used() {
    assert_files_unused("it is a symbolic link", |from, to| {
        symlink(format!("../{from}"), to).unwrap()
    });
    assert_files_unused("it is a hard link", |from, to| fs::hard_link(from, to).unwrap());
    assert_files_unused("it is not a regular file", |_, to| {
        nix::unistd::mkfifo(to, Mode::S_IRWXU).unwrap()
    });
    assert_files_unused("Is a directory", |_, to| fs::create_dir(to).unwrap());
    assert_files_unused("others may write to it", |from, to| {
        fs::copy(from, to).map(|_| chmod(to, 0o646)).unwrap()
    });
}

fn another_users_file_inside_is_not_used() -> Outcome {
    need_root()?;
    assert_files_unused("it belongs to another user (uid 65534)", |from, to| {
        fs::copy(from, to).and_then(|_| chown(to, Some(NOBODY), None)).unwrap()
    });
    Ok(())
}

fn a_directory_that_stays_locked_is_given_up() {
    baited("run", 0o755);
    let holder = File::open("run").unwrap();
    holder.lock().unwrap();
    let counting = spawn("pmcstat -p page-faults workload faults 500");
    run("pmccontrol -d 0").fails(71, "another program keeps it locked");
    assert!(Ran::wait(counting).ok().total(0) > 500);
    assert_untouched("run");
}

fn a_careless_umask_exposes_nothing() {
    nix::sys::stat::umask(Mode::empty());
    run("pmccontrol -d 0").ok();
    run("pmcstat -p page-faults workload").ok();
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(["run", "run/disabled", "run/calls"].map(mode), [0o700, 0o600, 0o600]);
}

fn a_set_id_program_takes_no_directory_from_its_caller() -> Outcome {
    need_root()?;
    fs::copy(pmc_tests::tool::path("pmccontrol"), "set-id").unwrap();
    chown("set-id", None, Some(NOBODY)).unwrap();
    chmod("set-id", 0o2710);
    pmc_tests::os::need_set_id()?;
    baited("run", 0o700);
    // The directory that it takes instead is then the test's own too.
    pmc_tests::os::mount_privately("tmpfs", "/tmp", Some("tmpfs"))?;
    let run = |line: &str| {
        Ran::of(command(&line.replace("pmccontrol", "./set-id")).env("PMC_RUNTIME_DIR", "run"))
    };
    assert_eq!(takes_the_bait(&run), [false; 2]);
    assert!(fs::exists("/tmp/pmc-0/calls").unwrap());
    assert_untouched("run");
    Ok(())
}
