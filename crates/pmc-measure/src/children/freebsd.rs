//! FreeBSD tells a kqueue of each fork.

use std::io;

use super::is_other;
use crate::kqueue::ProcessQueue;
use crate::processes;

pub struct Forks(Option<ProcessQueue>);

impl Forks {
    pub fn watch(pids: &[i32]) -> io::Result<Self> {
        let queue = ProcessQueue::new()?;
        // A command can fork before its pid is known here, so the kernel adds it at its birth.
        queue.add(std::process::id().cast_signed(), libc::NOTE_FORK | libc::NOTE_TRACK)?;
        // A process that has gone has no children.
        pids.iter().for_each(|&pid| _ = queue.add(pid, libc::NOTE_FORK));
        let has_some = !pids.is_empty()
            && processes::all()?.iter().any(|it| pids.contains(&it.parent) && is_other(it.pid));
        Ok(Self((!has_some).then_some(queue)))
    }

    /// Keeps the kernel from adding all the command's descendants too.
    pub fn add_command(&mut self, pid: i32) {
        // The notice of its birth has the same pid, and must be out of the way.
        if !self.are_known(&[]) {
            self.0.iter().for_each(|queue| _ = queue.add(pid, libc::NOTE_FORK));
            self.are_known(&[]);
        }
    }

    pub fn are_known(&mut self, _living: &[i32]) -> bool {
        let is_fork = |(pid, notes)| notes & libc::NOTE_FORK != 0 && is_other(pid);
        self.0.take_if(|queue| queue.events().any(is_fork));
        self.0.is_none()
    }
}
