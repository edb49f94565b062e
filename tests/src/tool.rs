//! Running the tools, and reading what they print.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::OnceLock;

use crate::os::NOBODY;

static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();

/// Finds the programs: in `PMC_TEST_BIN`, or else beside `workload`, where it builds the tools.
pub fn locate(workload: &str) {
    DIRECTORY.get_or_init(|| {
        std::env::var_os("PMC_TEST_BIN").map(PathBuf::from).unwrap_or_else(|| {
            let directory = Path::new(workload).parent().unwrap();
            let profile =
                directory.file_name().filter(|&name| name != "debug").unwrap_or("dev".as_ref());
            let mut cargo = Command::new(env!("CARGO"));
            cargo
                .args(["build", "--quiet", "-p", "pmcstat", "-p", "pmccontrol", "--profile"])
                .arg(profile);
            assert!(
                cargo
                    .arg("--target-dir")
                    .arg(directory.parent().unwrap())
                    .status()
                    .unwrap()
                    .success()
            );
            directory.to_owned()
        })
    });
}

/// Where one of our programs or modules is.
#[must_use]
pub fn path(name: &str) -> String {
    DIRECTORY.get().expect("the programs have been located").join(name).to_str().unwrap().to_owned()
}

/// A command line that is split at spaces, in which the names of our programs stand for their paths.
#[must_use]
pub fn command(line: &str) -> Command {
    let is_ours =
        |word: &str| ["pmcstat", "pmccontrol", "workload"].contains(&word) || word.ends_with(".ko");
    let mut words = line
        .split_whitespace()
        .map(|word| if is_ours(word) { path(word) } else { word.to_owned() });
    let mut command = Command::new(words.next().unwrap());
    command.args(words).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// The same for a user with no privilege, who gets copies of the programs as `./pmcstat` and so on.
#[must_use]
pub fn command_as_nobody(line: &str) -> Command {
    for name in
        ["pmcstat", "pmccontrol", "workload"].into_iter().filter(|name| !Path::new(name).exists())
    {
        std::fs::copy(path(name), name).unwrap();
    }
    let mut command = command(line);
    if nix::unistd::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// Runs a command line to its end.
#[must_use]
pub fn run(line: &str) -> Ran {
    Ran::of(&mut command(line))
}

/// What a program did.
#[derive(Debug)]
pub struct Ran {
    /// Its exit status, unless a signal ended it.
    pub status: Option<i32>,
    /// Its output.
    pub out: String,
    /// Its error output.
    pub err: String,
}

impl Ran {
    /// Runs a command to its end.
    pub fn of(command: &mut Command) -> Self {
        Self::wait(command.spawn().unwrap())
    }

    /// Waits for a program that is running.
    #[must_use]
    pub fn wait(child: Child) -> Self {
        let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
        Self {
            status: status.code(),
            // Stock's `pmcstat -R` prints a period's bytes in place of an event's name.
            out: String::from_utf8_lossy(&stdout).into_owned(),
            err: String::from_utf8(stderr).unwrap(),
        }
    }

    /// Checks that it succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, Some(0), "{self:?}");
        self
    }

    /// Checks that it failed with one line, `tool: what failed: why`, that has `words`.
    #[track_caller]
    pub fn fails(&self, status: i32, words: &str) {
        let is_one_line = self.err.lines().count() == 1
            && self.err.starts_with("pmc")
            && self.err.matches(": ").count() >= 2;
        assert!(
            self.status == Some(status)
                && is_one_line
                && self.err.contains(words)
                && self.out.is_empty(),
            "{self:?}"
        );
    }

    /// The headings of its table.
    #[must_use]
    pub fn headings(&self) -> Vec<&str> {
        self.err
            .lines()
            .find_map(|line| line.strip_prefix('#'))
            .expect("a heading")
            .split_whitespace()
            .collect()
    }

    /// The lines of counts in its table.
    #[must_use]
    pub fn counts(&self) -> Vec<Vec<u64>> {
        let lines = self.err.lines().filter(|line| line.starts_with(' '));
        lines
            .map(|line| line.split_whitespace().map(|word| word.parse().expect(line)).collect())
            .collect()
    }

    /// The sum of a column.
    #[must_use]
    #[track_caller]
    pub fn total(&self, column: usize) -> u64 {
        assert!(!self.counts().is_empty(), "{self:?}");
        self.counts().iter().map(|line| line[column]).sum()
    }
}

/// Checks that `count`, whose start-up adds a little of its own, rises by `factor` times as much as
/// its argument does, give or take 5.
#[track_caller]
pub fn assert_scales(factor: u64, count: impl Fn(u64) -> u64) {
    const N: u64 = 1000;
    count(N);
    let (once, twice) = (count(N), count(2 * N));
    assert!(
        twice.abs_diff(once + factor * N) <= 5,
        "{once} for {N} and {twice} for twice that, at {factor} each"
    );
}
