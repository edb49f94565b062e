//! Follows the names of a log's processes and threads.

use foldhash::HashMap;
use pmclog::Record;

use crate::samples::{Origin, Samples};
use crate::text;

/// Linux keeps this many bytes of a name.
pub(crate) const COMM_MAX: usize = 15;

#[derive(Clone, Debug, Default)]
struct Process {
    /// The name of its program's file, and the name under which that was run.
    file: Option<Vec<u8>>,
    command: Option<Vec<u8>>,
    /// What those come to, as an index into [`Samples::names`].
    program: Option<u32>,
    threads: HashMap<u32, u32>,
    first_sampled: Option<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Tasks {
    processes: HashMap<i32, Process>,
    /// Whether the log is ours, in which a process's name comes anew before each exec, if at all.
    renames_at_exec: bool,
}

impl Tasks {
    pub fn add(&mut self, record: &Record<'_>, samples: &mut Samples) {
        let process = match *record {
            Record::Format { .. } => return self.renames_at_exec = true,
            Record::ThreadCreate { tid, pid, name, .. } => {
                let name = samples.name(text(name));
                samples.last_names.entry((pid, tid)).and_modify(|last| *last = name);
                self.processes.entry(pid).or_default().threads.insert(tid, name);
                return;
            }
            Record::ProcFork { parent, child } => {
                let Process { file, command, program, .. } =
                    self.processes.get(&parent).cloned().unwrap_or_default();
                // Its first thread's name comes just before this, or else after.
                let threads =
                    self.processes.remove(&child).map(|it| it.threads).unwrap_or_default();
                self.processes.insert(
                    child,
                    Process { file, command, program, threads, first_sampled: None },
                );
                return;
            }
            Record::ProcCreate { pid, name, .. } => {
                let process = self.processes.entry(pid).or_default();
                process.command = Some(name.to_vec());
                process
            }
            Record::Attach { pid, path, .. } | Record::ProcExec { pid, path, .. } => {
                samples.programs.insert(path.to_vec());
                let process = self.processes.entry(pid).or_default();
                process.file = path
                    .rsplit(|&byte| byte == b'/')
                    .next()
                    .filter(|it| !it.is_empty())
                    .map(<[u8]>::to_vec);
                process.command.take_if(|_| !self.renames_at_exec);
                process
            }
            _ => return,
        };
        let name = match (&process.command, &process.file) {
            (Some(cut), Some(file)) if cut.len() == COMM_MAX && file.starts_with(cut) => Some(file),
            (command, file) => command.as_ref().or(file.as_ref()),
        };
        (process.program, process.first_sampled) =
            (name.map(|name| samples.name(text(name))), None);
    }

    pub fn forget(&mut self, pid: i32) {
        self.processes.remove(&pid);
    }

    /// Where a sample was taken.
    pub fn origin(&mut self, (pid, tid, cpu): (i32, u32, u32), samples: &mut Samples) -> Origin {
        let process = self.processes.entry(pid).or_default();
        let thread = process.threads.get(&tid).copied();
        let unknown = || samples.name(if pid == 0 { "[kernel]" } else { "[unknown]" }.into());
        // A process that ran before the log did is known on FreeBSD only by its first sampled thread.
        let program = *process.program.get_or_insert_with(|| thread.unwrap_or_else(unknown));
        if *process.first_sampled.get_or_insert(tid) != tid {
            samples.threaded.insert(program);
        }
        Origin { program, thread: thread.unwrap_or(program), pid, tid, cpu }
    }
}
