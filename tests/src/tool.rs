//! Running the tools, and reading what they print.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::OnceLock;

use crate::os::NOBODY;

const PROGRAMS: [&str; 4] = ["pmcstat", "pmccontrol", "pmc_exporter", "workload"];

static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();

/// Finds the programs: in `PMC_TEST_BIN`, or else beside `workload`, where it builds the tools.
pub fn locate(workload: &str) {
    DIRECTORY.get_or_init(|| {
        std::env::var_os("PMC_TEST_BIN").map(PathBuf::from).unwrap_or_else(|| {
            let directory = Path::new(workload).parent().unwrap();
            let profile =
                directory.file_name().filter(|&name| name != "debug").unwrap_or("dev".as_ref());
            let mut cargo = Command::new(env!("CARGO"));
            cargo.args([
                "build",
                "--quiet",
                "-p",
                "pmcstat",
                "-p",
                "pmccontrol",
                "-p",
                "pmc-exporter",
                "--profile",
            ]);
            cargo.arg(profile).arg("--target-dir").arg(directory.parent().unwrap());
            assert!(cargo.status().unwrap().success());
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
    let is_ours = |word: &str| PROGRAMS.contains(&word) || word.ends_with(".ko");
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
    for name in PROGRAMS.into_iter().filter(|name| {
        !Path::new(name).exists() && (*name != "pmc_exporter" || line.contains(name))
    }) {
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

/// Runs it as a user with no privilege.
#[must_use]
pub fn run_as_nobody(line: &str) -> Ran {
    Ran::of(&mut command_as_nobody(line))
}

/// Starts a command line.
#[must_use]
pub fn spawn(line: &str) -> Child {
    command(line).spawn().unwrap()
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
        self.exits(0)
    }

    /// Checks its exit status.
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:?}");
        self
    }

    /// Checks that its error output has `words`.
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.err.contains(words), "no {words:?} in {self:?}");
        self
    }

    /// Checks that its output has `words`.
    #[track_caller]
    pub fn prints(&self, words: &str) -> &Self {
        assert!(self.out.contains(words), "no {words:?} in {self:?}");
        self
    }

    /// Checks that it failed with one line, `tool: what failed: why`, that has `words`.
    #[track_caller]
    pub fn fails(&self, status: i32, words: &str) {
        self.says(words);
        assert!(self.status == Some(status) && self.out.is_empty(), "{self:?}");
        assert!(self.err.lines().count() == 1 && self.err.starts_with("pmc"), "{self:?}");
        assert!(self.err.matches(": ").count() >= 2, "{self:?}");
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

    /// The figures in the line of `function`, in a report that has a line for each.
    #[track_caller]
    pub fn row(&self, function: &str) -> Vec<&str> {
        let mut rows = self.out.lines().map(|line| line.split_whitespace());
        let Some(row) = rows.find(|row| row.clone().any(|word| word == function)) else {
            panic!("no line has {function}: {self:?}")
        };
        let mut words: Vec<_> = row.take_while(|&word| word != function).collect();
        // A sum is in no file.
        words.pop_if(|_| !function.starts_with('['));
        words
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

/// The same for the first column that the command `line` prints.
#[track_caller]
pub fn assert_total_scales(factor: u64, line: impl Fn(u64) -> String) {
    assert_scales(factor, |n| run(&line(n)).ok().total(0));
}
