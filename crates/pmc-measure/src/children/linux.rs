//! On Linux a fork is among the last records that the library keeps of a counter's targets, and the
//! child is in `/proc` while it is its parent's.

use std::{fs, io};

use super::is_other;

pub struct Forks;

impl Forks {
    pub fn watch(_pids: &[i32]) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn add_command(&mut self, _pid: i32) {}

    pub fn are_known(&mut self, living: &[i32]) -> bool {
        libpmc::has_any_target_forked() || living.iter().any(has_child_now)
    }
}

fn has_child_now(pid: &i32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut lists = threads.flat_map(|it| fs::read_to_string(it.path().join("children")));
    lists.any(|list| list.split_whitespace().flat_map(str::parse).any(is_other))
}
